"""How much input is too much. Each limit is far above what ordinary data needs."""

from driftcr.errors import InputError, quote

MAX_EVENT_BYTES = 8 * 1024 * 1024
# Arrays and objects inside one another, anywhere in an event.
MAX_NESTING = 500
# Events in one record, under --unwrap or from a user's decoder.
MAX_BATCH_EVENTS = 20_000
# A spreadsheet, unpacked. Its library holds all of its text in memory.
MAX_SHEET_BYTES = 512 * 1024 * 1024
# A file of any size may unpack to this, and a larger one to so many times its size.
MAX_SMALL_FILE_BYTES = 32 * 1024 * 1024
MAX_EXPANSION = 1_000
# Even an empty row takes as long to read as so many bytes, and counts as that.
ROW_BYTES = 100
# Parts of a dotted field name.
MAX_PATH_DEPTH = 32
MAX_FIELDS = 10_000
# A labelled file has its label and time as well.
MAX_COLUMNS = MAX_FIELDS + 2
# Numbers in an encoded event: one for each number, vector element and category.
MAX_WIDTH = 20_000
# The check of the fit needs fewer classes than its block has features.
MAX_CLASSES = 200
MAX_CLASS_CHARS = 1_000
MAX_SEGMENT_CHARS = 1_000
# Rarer categories share the "other" bucket, so this one refuses nothing.
MAX_LEVELS = 100


class Expansion:
    """Counts what a file unpacks to, and refuses it before that is read."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, size: int, *, rows: int = 0, file_bytes: int) -> None:
        self._bytes += size + ROW_BYTES * rows
        if self._bytes > max(MAX_SMALL_FILE_BYTES, MAX_EXPANSION * file_bytes):
            raise InputError(
                f"it unpacks to over the limit of {MAX_EXPANSION:,} times its size; "
                "if it is sound, save it as text without compression"
            )


def too_many_fields(parent: str = "") -> InputError:
    """`parent` is the object in which the limit was passed, if it was in one."""
    hint = f" If the keys of {quote(parent)} are not fields, leave it out with --ignore."
    return InputError(
        f"There are more fields than the limit of {MAX_FIELDS:,}.{hint if parent else ''}"
    )

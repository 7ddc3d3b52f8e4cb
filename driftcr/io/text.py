"""Bytes to text, for files and payloads whose encoding nobody states."""

import math
from pathlib import Path

from driftcr.errors import InputError

# Given more to choose from, or left to rank these, the library misreads ordinary files.
_LIKELY = ["utf_32", "utf_16", "utf_8", "cp1252"]
_MAX_SMALL_BYTES = 1 << 20


def encoding_of(data: bytes) -> str:
    """The first of the likely encodings that fits. UTF-16 and UTF-32 need a byte order mark.

    >>> encoding_of("é".encode()), encoding_of("é".encode("cp1252"))
    ('utf_8', 'cp1252')
    """
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=_LIKELY, threshold=math.inf, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=_LIKELY.index, default=_LIKELY[-1])


def decode_text(data: bytes, encoding: str | None = None) -> str:
    return data.decode(encoding or encoding_of(data), "replace").removeprefix("\ufeff")


def read_small_text(file: str | Path, what: str) -> str:
    """A file such as a config or a password, as any common editor saves it."""
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(_MAX_SMALL_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {what} {file}: {error.strerror}.") from error
    if len(data) > _MAX_SMALL_BYTES:
        raise InputError(f"{file} is larger than 1 MiB, too large to be {what}.")
    return decode_text(data)

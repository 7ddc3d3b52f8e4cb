"""Telling a file's format from its first bytes."""

import re
from collections.abc import Collection

from driftcr.data.limits import MAX_EVENT_BYTES
from driftcr.errors import InputError
from driftcr.io.files.csv_layout import find_layout
from driftcr.io.files.csv_rows import CsvRows
from driftcr.io.files.splitters import JsonObjects, Lines, Splitter, whole_lines

# A CSV header may start with the same letters, but not go on with a control character.
_PARQUET = b"PAR1\x15"
_OTHER_FORMATS = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a zip archive or a spreadsheet; save it as CSV",
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "compressed, but not by gzip; unpack it",
    (b"Obj\x01", b"ARROW1", b"\x80\x04", b"\x80\x05", b"\x93NUMPY"): "not CSV, JSON or Parquet",
    (_PARQUET,): "Parquet, which cannot be read from a pipe or through gzip",
}
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.|$)", re.I)
_JSON_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*$)")
_JSON_BARE_ROWS = re.compile(rb"\s*\[\s*\[[^\]]*\]\s*,\s*\[")
_JSON_SPREAD = re.compile(rb'\s*\{\s*?[\r\n]\s*"|\s*\{.*[,{\[]\r?\n[ \t]+["{]')
_JSON_LINE = re.compile(rb'^\s*\{\s*["}]')


def is_parquet(head: bytes) -> bool:
    return head.startswith(_PARQUET)


def choose_splitter(
    head: bytes, last: bool, name: str, expected: Collection[str]
) -> tuple[Splitter | None, int]:
    """None until `head` shows the format; and the number of lines before the first record."""
    for magic, what in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise InputError(f"it is {what}")
    if _JSON_BARE_ROWS.match(head):
        raise InputError("its rows are JSON arrays, which have no names; write them as objects")
    if _JSON_ARRAY.match(head) or _JSON_SPREAD.match(head):
        return JsonObjects(), 0
    lines = head[: whole_lines(head, last)].splitlines(keepends=True)
    filled = [line.strip(b"\0 \t\r\n") for line in lines[:200] if line.strip()]
    if not last and len(head) <= MAX_EVENT_BYTES and filled in ([], [b"["], [b"{"]):
        return None, 0
    objects = sum(bool(_JSON_LINE.match(line)) for line in filled)
    if _JSON_LINE.match(head) or objects > len(filled) / 3 or not filled:
        return Lines(), 0
    if _JSON_NAME.search(name.rpartition("/")[2]):
        return Lines(), 0
    if b"\0" in filled[0]:
        raise InputError("it is not CSV, JSON or Parquet")
    layout = find_layout(lines, last, expected)
    return (CsvRows(layout), layout.header_lines) if layout else (None, 0)

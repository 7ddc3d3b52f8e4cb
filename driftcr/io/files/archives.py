"""The text inside a zip archive, and a spreadsheet's sheet as CSV."""

import csv
import warnings
import zipfile
from collections.abc import Collection, Iterator
from io import StringIO
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from driftcr.data.limits import MAX_COLUMNS, MAX_EVENT_BYTES, MAX_SHEET_BYTES, too_many_fields
from driftcr.data.table import fold
from driftcr.errors import InputError, printable, quote
from driftcr.io.files.streams import BLOCK_BYTES, RawFile

_SHEET_ROWS = 1_048_576
_TITLE_ROWS = 20
# Sheets pack to about a tenth of their size. Only one value over and over packs much further.
_MAX_PACKING = 100


def unpack(raw: RawFile, expected: Collection[str], notices: list[str]) -> Iterator[bytes]:
    """Blocks of text. `expected` are folded names of columns, which choose among sheets."""
    try:
        with zipfile.ZipFile(raw.handle) as archive:
            if "xl/workbook.xml" in archive.namelist():
                _check_size(archive.infolist())
                yield from _sheet(raw, expected, notices)
            else:
                with archive.open(_only_file(archive)) as file:
                    yield from iter(lambda: file.read(BLOCK_BYTES), b"")
    except Exception as error:
        # A damaged file may fail anywhere in the zip, XML or spreadsheet library.
        why = f"it is a damaged zip archive or spreadsheet ({printable(str(error)[:200])})"
        raise InputError(
            str(error).rstrip(".") if isinstance(error, InputError) else why
        ) from error


def _only_file(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    if {"mimetype", "[Content_Types].xml"} & set(archive.namelist()):
        raise InputError("it is a document such as .ods or .xlsb; save it as .xlsx or CSV")
    files = [
        info
        for info in archive.infolist()
        if not (info.is_dir() or PurePosixPath(info.filename).name.startswith((".", "_")))
    ]
    if len(files) != 1:
        raise InputError(f"it is a zip archive of {len(files)} files; unpack it into a folder")
    # zipfile bounds what it unpacks at a time for these alone.
    if files[0].compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("it is a zip archive with an unusual compression; unpack it")
    if files[0].flag_bits & 1:
        raise InputError("it is a zip archive with a password; unpack it")
    return files[0]


def _check_size(parts: list[zipfile.ZipInfo]) -> None:
    """zipfile stops at the size that an archive states, so that can be trusted."""
    size, packed = sum(p.file_size for p in parts), sum(p.compress_size for p in parts)
    if size > min(MAX_SHEET_BYTES, max(MAX_EVENT_BYTES, _MAX_PACKING * packed)):
        raise InputError(
            f"it unpacks to {size:,} bytes, and a spreadsheet's limit is {MAX_SHEET_BYTES:,} or "
            f"{_MAX_PACKING} times its size; save it as CSV"
        )
    if any(p.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for p in parts):
        raise InputError("it is a spreadsheet with an unusual compression; save it as CSV")


def _sheet(raw: RawFile, expected: Collection[str], notices: list[str]) -> Iterator[bytes]:
    """The sheet that has the most expected names, or else the first. Its rows are the lines."""
    import openpyxl

    def known(sheet: Any) -> int:
        rows = sheet.iter_rows(max_row=_TITLE_ROWS, values_only=True)
        return len({fold(str(cell)) for row in rows for cell in row}.intersection(expected))

    # It warns of styles and extensions, which are not read anyway.
    warnings.filterwarnings("ignore", module="openpyxl")
    book = openpyxl.load_workbook(raw.handle, read_only=True, data_only=True, keep_links=False)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        # Many writers state the size wrongly.
        sheet.reset_dimensions()
    sheet = max(sheets, key=known)
    if len(sheets) > 1:
        notices.append(f"Of the sheets of {raw.name!r}, only {quote(sheet.title)} is read.")
    text, width = StringIO(), 0
    text.write("\ufeff")
    writer = csv.writer(text, delimiter="\t")
    for row in islice(sheet.iter_rows(values_only=True), _SHEET_ROWS):
        cells = list(map(_cell_text, row))
        while cells and cells[-1] == "":
            cells.pop()
        if (width := max(width, len(cells))) > MAX_COLUMNS:
            raise too_many_fields()
        writer.writerow(cells and cells + [""] * (width - len(cells)))
        if text.tell() > BLOCK_BYTES:
            yield text.getvalue().encode(errors="replace")
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode(errors="replace")


def _cell_text(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    # A CSV file's 1.234 may be a thousand, and a sheet's cannot.
    if type(cell) is float and text[-4:-3] == "." and "e" not in text:
        return f"{text}0"
    return text.lower() if type(cell) is bool else text

"""The rows of a CSV file below its header."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import repeat
from operator import iadd

from driftcr.data.limits import MAX_EVENT_BYTES
from driftcr.data.names import distinct_names
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.errors import quote
from driftcr.io.files.csv_layout import Layout, parse_rows
from driftcr.io.files.decimals import decimal_marks, respell
from driftcr.io.files.splitters import Cut, whole_lines
from driftcr.io.text import decode_text

_BLANK = " \t\0\x1a\u00a0"


class CsvRows:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._names = distinct_names(layout.header)
        self._marks: list[str | None] = [None] * len(self._names)
        self._renamed = [
            f"The header has {quote(given)} more than once; the repeat is called {quote(name)}."
            for given, name in zip(layout.header, self._names, strict=True)
            if given and given != name
        ]
        self._first_short_line: int | None = None

    @property
    def notices(self) -> list[str]:
        if self._first_short_line is None:
            return self._renamed
        short = (
            f"Line {self._first_short_line:,} has fewer cells than the header. "
            "The last columns of such rows are read as missing."
        )
        return [*self._renamed, short]

    def cut(self, data: bytes, line: int, final: bool) -> Cut:
        data = data[: whole_lines(data, final)]
        if (columns := self._split_plain(data)) is not None:
            count = len(columns[0])
            table = self._table(columns, (), has_commas=self._layout.delimiter != ",")
            return Cut(table, range(line, line + count), len(data), count)
        raw = data.splitlines(keepends=True)
        rows, places, used = self._parse(list(map(decode_text, raw)), line, final)
        rows, places, rejects = self._even_out(rows, places)
        if max(map(len, raw), default=0) > MAX_EVENT_BYTES:
            detail = f"it is over the limit of {MAX_EVENT_BYTES:,} bytes"
            large = [at for at, n in enumerate(places) if len(raw[n - line]) > MAX_EVENT_BYTES]
            rejects = [r for r in rejects if r.position not in large]
            rejects += [Reject(at, "too_large", detail) for at in large]
        cells: list[str] = reduce(iadd, rows, [])
        columns = [cells[at :: len(self._names)] for at in range(len(self._names))]
        table = self._table(columns, rejects, has_commas=True)
        return Cut(table, places, sum(map(len, raw[:used])), used)

    def _split_plain(self, data: bytes) -> list[list[str]] | None:
        """The columns, twice as fast, if each line is a full row with nothing to unquote."""
        delimiter, header = self._layout.delimiter, self._layout.header
        if b'"' in data or len(data) > MAX_EVENT_BYTES or not data.endswith(b"\n"):
            return None
        text = decode_text(data.replace(b"\r\n", b"\n") if b"\r" in data else data)
        if "\r" in text or (" " in text and (text[0] == " " or _spaced(text, delimiter))):
            return None
        # Each line's end becomes a cell, which shows whether the rows are even.
        marked = text.replace("\n", f"{delimiter}\n{delimiter}")
        count, step = (len(marked) - len(text)) // 2, len(header) + 1
        cells = marked.split(delimiter)
        if len(cells) != count * step + 1 or cells[step - 1 :: step].count("\n") != count:
            return None
        columns = [cells[at:-1:step] for at in range(len(header))]
        if header[-1] in map(str.strip, columns[-1]) or _has_blank_row(columns):
            return None
        return columns

    def _table(
        self, columns: list[list[str]], rejects: Sequence[Reject], *, has_commas: bool
    ) -> Table:
        if has_commas and not any(self._marks):
            self._marks = decimal_marks(columns, self._layout.delimiter)
        plain = [
            respell(cells, mark) if has_commas or mark == "," else cells
            for cells, mark in zip(columns, self._marks, strict=True)
        ]
        return Table(
            dict(zip(self._names, plain, strict=True)),
            len(columns[0]),
            rejects=rejects,
            written=dict(zip(self._names, columns, strict=True)),
        )

    def _parse(
        self, lines: list[str], line: int, final: bool
    ) -> tuple[Sequence[list[str] | None], Sequence[int], int]:
        """The rows, the line that each starts on, and the number of lines used."""
        delimiter = self._layout.delimiter
        with suppress(csv.Error):
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
            if len(rows) == len(lines):
                return rows, range(line, line + len(lines)), len(lines)
        parsed = list(parse_rows(lines, delimiter, final))
        used = parsed[-1].end if parsed else 0
        return [row.cells for row in parsed], [line + row.start for row in parsed], used

    def _even_out(
        self, rows: Sequence[list[str] | None], places: Sequence[int]
    ) -> tuple[list[list[str]], list[int], list[Reject]]:
        """Drop blank rows and repeats of the header, and give each other row the full width."""
        width, header = len(self._names), self._layout.header
        even: list[list[str]] = []
        kept, rejects = [], []
        for cells, place in zip(rows, places, strict=True):
            if cells is not None and (_is_blank(cells) or _repeats(cells, header)):
                continue
            if cells is None or len(cells) != width:
                if detail := _misfit(cells, width):
                    rejects.append(Reject(len(even), "malformed", detail))
                    cells = None
                elif cells and any(header[len(cells) :]):
                    self._first_short_line = self._first_short_line or place
                cells = ((cells or []) + [""] * width)[:width]
            even.append(cells)
            kept.append(place)
        return even, kept, rejects


def _spaced(text: str, delimiter: str) -> bool:
    return f"{delimiter} " in text or "\n " in text


def _has_blank_row(columns: list[list[str]]) -> bool:
    if all(map(str.strip, columns[0], repeat(_BLANK))):
        return False
    return any(map(_is_blank, zip(*columns, strict=True)))


def _is_blank(cells: Sequence[str]) -> bool:
    return not cells or not (cells[0].strip(_BLANK) or "".join(cells).strip(_BLANK))


def _repeats(cells: list[str], header: list[str]) -> bool:
    """Whether this is the header again, as when files are joined."""
    if cells[-1].strip() != header[-1]:
        return False
    return [cell.strip().lstrip("\ufeff") for cell in cells] == header


def _misfit(cells: list[str] | None, width: int) -> str | None:
    """Some tools leave off empty cells at the end, or add some. Anything else is a fault."""
    if cells is None:
        return "it has a quote that is never closed"
    if len(cells) <= width / 2 or "".join(cells[width:]).strip():
        return f"the header has {width} cells, and it has {len(cells)}"
    return None

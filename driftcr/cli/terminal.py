"""Printing for people. Users' text is never read as markup or as control codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from driftcr.errors import printable


def say(line: str = "") -> None:
    print(_encodable(printable(line)))


def say_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def warn(line: str) -> None:
    print(f"Warning: {printable(line)}", file=sys.stderr)


def say_table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest, figures, right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if i < text_columns else gap + cell
            for i, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        print(_encodable("  " + "  ".join(cells).rstrip()))


def percent(share: float) -> str:
    """With a second decimal for the rare classes, where it matters."""
    return f"{share:.2%}" if 0 < share < 0.02 else f"{share:.1%}"


def points(share: float) -> str:
    return percent(share).removesuffix("%")


def _encodable(line: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)

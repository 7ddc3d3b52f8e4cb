"""Printing for people. Users' text is never read as markup or as control codes."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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


@contextmanager
def progress_bar(doing: str, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the fraction done. The bar shows only on a terminal.

    It waits for the first call, since a download may have a bar of its own to show.
    """
    if not (shown and sys.stderr.isatty()):
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = progress.add_task(doing, total=1.0)

    def show(fraction: float) -> None:
        progress.start()
        progress.update(task, completed=fraction)

    try:
        yield show
    finally:
        progress.stop()


def _encodable(line: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)

"""Showing how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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

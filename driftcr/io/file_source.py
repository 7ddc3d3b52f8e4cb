"""Finished files, or a pipe, as a source of events."""

import glob
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from driftcr.data.table import natural_key
from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.io.files.reader import FileOptions, in_pieces, open_reader
from driftcr.io.files.streams import RawFile
from driftcr.io.source import Chunk, OnePartition, SourceStatus

_MAX_NOTICES = 10
# What warehouses leave beside their parts, such as _SUCCESS and checksums.
_NOT_DATA = re.compile(r"[._].*|(.*\W)?manifest(\.json)?|.*\.crc|~\$.*", re.I)


class FileSource(OnePartition):
    """Reads files, globs and folders from start to end, each by itself. "-" is standard input.

    A pipe is cut into the same chunks as a file, so that sums round the same way, unless it is
    `live`. There is no position to resume from: for that, see `follow`.
    """

    def __init__(self, *paths: str | Path, live: bool = False, **options: Any) -> None:
        parts = find_parts(paths)
        self._waiting = deque(parts.items())
        self._options, self._live = FileOptions(**options), live
        self._sizes = [_size(path) for path in parts]
        self._notices: list[str] = []
        self._caught_up = False
        self._open_next()
        self.name = self._raw.name if len(parts) == 1 else str(paths[0])
        if len(parts) > 1 and len(paths) > 1:
            self.name += f" and {len(paths) - 1:,} more"

    @property
    def fraction_read(self) -> float:
        *done, size = self._sizes[: len(self._sizes) - len(self._waiting)]
        return (sum(done) + size * self._reader.fraction_read) / sum(self._sizes)

    @property
    def notices(self) -> list[str]:
        notices = list(dict.fromkeys(self._notices + self._reader.notices))
        more = len(notices) - _MAX_NOTICES
        return notices[:_MAX_NOTICES] + [f"{more:,} more such warnings are not shown."] * (more > 0)

    def seek(self, position: State | None) -> None:
        """What a pipe brings is always new."""

    def poll(self, timeout_s: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout_s
        while (chunk := self._reader.read(final=True)) is None and not self._ended:
            if self._reader.ended:
                self._notices += self._reader.notices
                self.close()
                self._open_next()
            elif not self._raw.wait(max(0, deadline - time.monotonic())):
                break
        self._caught_up = chunk is None
        file = self._raw.name if len(self._sizes) > 1 else None
        return [replace(c, file=file, folder_fields=self._fields) for c in in_pieces(chunk)]

    def chunks(self) -> Iterator[Chunk]:
        while not self._ended:
            yield from self.poll(1.0)

    @property
    def _ended(self) -> bool:
        return self._reader.ended and not self._waiting

    def _open_next(self) -> None:
        path, self._fields = self._waiting.popleft()
        self._raw = RawFile(path, whole_blocks=not self._live)
        self._reader = open_reader(self._raw, self._options)

    def position(self) -> State:
        return {"kind": "pipe"}

    def status(self) -> SourceStatus:
        caught_up = frozenset({0} if self._caught_up else ())
        problem = f"Nothing writes to the pipe {self.name!r}." if self._raw.lacks_writer else None
        return SourceStatus(not problem, caught_up=caught_up, ended=self._ended, problem=problem)

    def close(self) -> None:
        self._raw.handle.close()


def find_parts(paths: Sequence[str | Path]) -> dict[str | Path, dict[str, str]]:
    """Each file once, in order, with the fields that its folders give, as in region=eu/."""
    parts: dict[str | Path, tuple[str | Path, dict[str, str]]] = {}
    for given in paths:
        for path in _matches(given):
            for file in _files_in(Path(path)) if Path(path).is_dir() else [path]:
                folders = (name.partition("=") for name in Path(file).parent.parts)
                fields = {key: unquote(value) for key, equals, value in folders if equals}
                parts.setdefault(os.path.realpath(file), (file, fields))
    return dict(parts.values())


@contextmanager
def rereadable(paths: Sequence[str]) -> Iterator[list[str]]:
    """The same data, where it can be read twice: a pipe is copied."""
    with TemporaryDirectory(prefix="driftcr-") as folder:
        again = list(paths)
        for at, path in enumerate(paths):
            if path == "-" or Path(path).is_fifo():
                again[at] = f"{folder}/input-{at + 1}"
                with open(0 if path == "-" else path, "rb") as pipe, open(again[at], "wb") as copy:  # noqa: PTH123
                    shutil.copyfileobj(pipe, copy)
        yield again


def _matches(path: str | Path) -> Sequence[str | Path]:
    if Path(path).exists() or not any(sign in str(path) for sign in "*?["):
        return [path]
    found = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path.glob refuses absolute patterns)
    if not (found := [name for name in found if not _NOT_DATA.fullmatch(Path(name).name)]):
        raise InputError(f"No file matches {str(path)!r}.")
    return sorted(found, key=natural_key)


def _files_in(folder: Path) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{str(folder)!r} is a Delta table, whose files hold deleted rows too. Export it."
        )
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(_NOT_DATA.fullmatch, path.relative_to(folder).parts))
    ]
    if not files:
        raise InputError(f"There are no data files in the folder {str(folder)!r}.")
    return sorted(files, key=lambda path: natural_key(str(path)))


def _size(path: str | Path) -> int:
    """Refuses a missing file now, and not after the others have been read."""
    try:
        return 1 if path == "-" else max(1, Path(path).stat().st_size)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(path)!r}: {why}.") from error

"""A folder into which whole files are dropped, as a source."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from driftcr.data.table import Table
from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.io.source import Chunk, Source, SourceStatus

_log = logging.getLogger(__name__)
_LIST_EVERY_S = 1.0
# A file that changed more recently than this may still be being copied.
_SETTLE_S = 2.0
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".crc")


class DropFolder:
    """Reads each file once, oldest first. `open_file` gives a source of one file's records.

    A file that is written anew is read anew. Hidden files, those that begin with an underscore and
    those named as unfinished are left alone. With `to_end`, the files that are there are the end.
    """

    def __init__(self, path: Path, open_file: Callable[[Path], Source], *, to_end: bool) -> None:
        self.name = str(path)
        self._path, self._open_file, self._to_end = path, open_file, to_end
        # Of each file that was begun: its size and time, its records read, and if those are all.
        self._files: dict[str, State] = {}
        self._queue: list[tuple[str, list[int]]] = []
        self._current: tuple[str, Source] | None = None
        self._to_skip = 0
        self._listed_s = -_LIST_EVERY_S
        self._unsettled = self._caught_up = False
        self._problem: str | None = None
        self._incidents: Counter[str] = Counter()

    def seek(self, position: State | None) -> None:
        if position and position.get("kind") == "folder":
            self._files = {name: dict(file) for name, file in position["files"].items()}

    def poll(self, timeout_s: float) -> list[Chunk]:
        while self._current or self._queue or self._list():
            name = self._current[0] if self._current else self._queue[0][0]
            try:
                chunks = self._read()
            except (InputError, OSError) as error:
                self._incidents["file_refused"] += 1
                _log.error("Leaving the rest of %s unread: %s", self._path / name, error)
                self._finish(name)
            else:
                self._caught_up = False
                return chunks
        self._caught_up = not (self._unsettled or self._problem)
        return []

    def position(self) -> State:
        return {"kind": "folder", "files": {name: dict(f) for name, f in self._files.items()}}

    def hold_back(self, partitions: Collection[int]) -> None:
        """The only partition cannot be ahead of another."""

    def commit(self, position: State) -> None:
        """There is nobody to tell."""

    def status(self) -> SourceStatus:
        return SourceStatus(
            up=self._problem is None,
            caught_up=frozenset({0} if self._caught_up else ()),
            ended=self._to_end and self._caught_up,
            incidents=dict(self._incidents),
            problem=self._problem,
        )

    def close(self) -> None:
        if self._current:
            self._current[1].close()
        self._current = None

    def _list(self) -> bool:
        """Queue the files that are new, and say whether there are any."""
        if time.monotonic() - self._listed_s < _LIST_EVERY_S:
            return False
        self._listed_s = time.monotonic()
        try:
            found = self._stamps(self._path)
        except OSError as error:
            self._problem = f"Cannot read {error.filename!r}: {error.strerror}."
            return False
        self._problem = None
        self._files = {name: file for name, file in self._files.items() if name in found}
        new = [(name, stamp) for name, stamp in found.items() if not self._is_read(name, stamp)]
        now_ns = time.time_ns()
        ready = [f for f in new if self._to_end or abs(now_ns - f[1][0]) >= _SETTLE_S * 1e9]
        self._unsettled = len(ready) < len(new)
        self._queue = sorted(ready, key=lambda file: (file[1][0], file[0]))
        return bool(self._queue)

    def _stamps(self, folder: Path) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for path in folder.iterdir():
            if path.name.startswith((".", "_", "~$")) or path.name.endswith(_UNFINISHED):
                continue
            if path.is_dir() and not path.is_symlink():
                found |= self._stamps(path)
            elif path.is_file() and (status := path.stat()).st_size:
                found[str(path.relative_to(self._path))] = [status.st_mtime_ns, status.st_size]
        return found

    def _is_read(self, name: str, stamp: list[int]) -> bool:
        file = self._files.get(name)
        return file is not None and file["stamp"] == stamp and file["done"]

    def _read(self) -> list[Chunk]:
        if self._current is None:
            name, stamp = self._queue.pop(0)
            if self._files.get(name, {}).get("stamp") != stamp:
                self._files[name] = {"stamp": stamp, "records": 0, "done": False}
            self._to_skip = self._files[name]["records"]
            self._current = name, self._open_file(self._path / name)
        name, source = self._current
        chunks = []
        for chunk in source.poll(0.0):
            skipped = min(self._to_skip, len(chunk.places))
            self._to_skip -= skipped
            if skipped < len(chunk.places):
                chunks.append(replace(_without_first(chunk, skipped), file=str(self._path / name)))
                self._files[name]["records"] += len(chunk.places) - skipped
        if source.status().ended:
            self._finish(name)
        return chunks

    def _finish(self, name: str) -> None:
        self._files[name]["done"] = True
        self.close()


def _without_first(chunk: Chunk, count: int) -> Chunk:
    if not count:
        return chunk
    records = chunk.records
    records = records.take(slice(count, None)) if isinstance(records, Table) else records[count:]
    return replace(chunk, records=records, places=chunk.places[count:])

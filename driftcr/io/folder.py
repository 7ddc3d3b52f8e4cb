"""A folder into which whole files are dropped, as a source."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.io.source import Chunk, OnePartition, Source, SourceStatus

log = logging.getLogger(__name__)
_LIST_EVERY_S = 1.0
# A file that changed more recently than this may still be being copied.
_SETTLE_S = 2.0
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".crc")


class _File(NamedTuple):
    """One version of a file. They sort oldest first."""

    modified_ns: int
    name: str
    size: int


class DropFolder(OnePartition):
    """Reads each file once, oldest first. `open_file` gives a source of one file's records.

    A file that is written anew is read anew. Hidden files, those that begin with an underscore and
    those named as unfinished are left alone. With `to_end`, the files that are there are the end.
    """

    def __init__(self, path: Path, open_file: Callable[[Path], Source], *, to_end: bool) -> None:
        self.name = str(path)
        self._path, self._open_file, self._to_end = path, open_file, to_end
        # Of each file that was begun: its size and time, its records read, and if those are all.
        self._files: dict[str, State] = {}
        self._queue: list[_File] = []
        # The file that is being read, and its records once it is open.
        self._name = ""
        self._source: Source | None = None
        self._to_skip = 0
        self._listed_s = -_LIST_EVERY_S
        self._unsettled = self._caught_up = False
        self._problem: str | None = None
        self._incidents: Counter[str] = Counter()

    def seek(self, position: State | None) -> None:
        if position and position.get("kind") == "folder":
            self._files = {name: dict(file) for name, file in position["files"].items()}

    def poll(self, timeout_s: float) -> list[Chunk]:
        while self._source or self._queue or self._list():
            try:
                chunks = self._read()
            except (InputError, OSError) as error:
                self._incidents["file_refused"] += 1
                log.error("Leaving the rest of %s unread: %s", self._path / self._name, error)
                self._finish()
            else:
                self._caught_up = False
                return chunks
        self._caught_up = not (self._unsettled or self._problem)
        return []

    def position(self) -> State:
        return {"kind": "folder", "files": {name: dict(f) for name, f in self._files.items()}}

    def status(self) -> SourceStatus:
        return SourceStatus(
            up=self._problem is None,
            caught_up=frozenset({0} if self._caught_up else ()),
            ended=self._to_end and self._caught_up,
            incidents=dict(self._incidents),
            problem=self._problem,
        )

    def close(self) -> None:
        if self._source:
            self._source.close()
        self._source = None

    def _list(self) -> bool:
        """Queue the files that are new, and say whether there are any."""
        if time.monotonic() - self._listed_s < _LIST_EVERY_S:
            return False
        self._listed_s = time.monotonic()
        try:
            found = self._files_in(self._path)
        except OSError as error:
            self._problem = f"Cannot read {error.filename!r}: {error.strerror}."
            return False
        self._problem = None
        names = {file.name for file in found}
        self._files = {name: begun for name, begun in self._files.items() if name in names}
        new = [file for file in found if not self._progress(file)["done"]]
        now_ns = time.time_ns()
        self._queue = sorted(
            file
            for file in new
            if self._to_end or abs(now_ns - file.modified_ns) >= _SETTLE_S * 1e9
        )
        self._unsettled = len(self._queue) < len(new)
        return bool(self._queue)

    def _files_in(self, folder: Path) -> list[_File]:
        found = []
        for path in folder.iterdir():
            if path.name.startswith((".", "_", "~$")) or path.name.endswith(_UNFINISHED):
                continue
            if path.is_dir() and not path.is_symlink():
                found += self._files_in(path)
            elif path.is_file() and (status := path.stat()).st_size:
                name = str(path.relative_to(self._path))
                found.append(_File(status.st_mtime_ns, name, status.st_size))
        return found

    def _progress(self, file: _File) -> State:
        """How far this version of the file has been read."""
        stamp = [file.modified_ns, file.size]
        begun = self._files.get(file.name)
        if begun is not None and begun["stamp"] == stamp:
            return begun
        return {"stamp": stamp, "records": 0, "done": False}

    def _read(self) -> list[Chunk]:
        if self._source is None:
            file = self._queue.pop(0)
            self._name, self._files[file.name] = file.name, self._progress(file)
            self._to_skip = self._files[file.name]["records"]
            self._source = self._open_file(self._path / file.name)
        chunks = []
        for chunk in self._source.poll(0.0):
            skipped = min(self._to_skip, len(chunk.places))
            self._to_skip -= skipped
            if skipped < len(chunk.places):
                rest = chunk.take(slice(skipped, None)) if skipped else chunk
                chunks.append(replace(rest, file=str(self._path / self._name)))
                self._files[self._name]["records"] += len(rest.places)
        if self._source.status().ended:
            self._finish()
        return chunks

    def _finish(self) -> None:
        self._files[self._name]["done"] = True
        self.close()

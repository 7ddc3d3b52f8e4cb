"""Following a file as it grows, through rotation, truncation and restarts."""

import logging
import os
import re
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.io.file_source import FileSource
from driftcr.io.files.reader import FileOptions, in_pieces, open_reader
from driftcr.io.files.streams import RawFile
from driftcr.io.source import Chunk, OnePartition, Source, SourceStatus

log = logging.getLogger(__name__)
_NAP_S = 0.05
# A writer may add to the old file for a moment after another has started the new one.
_ROTATION_GRACE_S = 1.0
_MARK_BYTES = 1024


class _Place(NamedTuple):
    offset: int
    line: int
    header: list[str] | None


class Mark(NamedTuple):
    """Knows a file by its content, since inodes are reused, and change with a copy or a mount."""

    size: int
    checksum: int

    @classmethod
    def of(cls, raw: RawFile, size: int) -> "Mark":
        span = min(size, _MARK_BYTES)
        return cls(size, zlib.crc32(raw.read_at(0, span) + raw.read_at(size - span, span)))

    def fits(self, raw: RawFile) -> bool:
        return raw.size >= self.size and self == self.of(raw, self.size)


def follow(path: str | Path, *, to_end: bool = False, **options: Any) -> Source:
    """A growing file, or "-" for standard input. With `to_end`, its present end is the end."""
    if path == "-" or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())):
        return FileSource(path, live=True, **options)
    return FollowedFile(Path(path), FileOptions(**options), to_end=to_end)


class FollowedFile(OnePartition):
    """Reads one file at a time: the one at `path`, after any that were rotated away unread."""

    def __init__(self, path: Path, options: FileOptions, *, to_end: bool) -> None:
        self.name = str(path)
        self._path = path
        self._to_end = to_end
        self._options = options
        self._incidents: Counter[str] = Counter()
        self._problem: str | None = None
        self._caught_up = False
        self._replaced_at: float | None = None
        self._begin(RawFile(path))

    def seek(self, position: State | None) -> None:
        if position is None or position.get("kind") != "file":
            return
        try:
            offset, line, inode = (int(position[key]) for key in ("offset", "line", "inode"))
            mark = Mark(int(position["mark_size"]), int(position["mark_checksum"]))
            place = _Place(offset, line, list(map(str, position.get("header") or ())) or None)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The stored position in {self.name!r} is damaged.") from error
        if not offset:
            return
        if mark.fits(self._raw) and not self._was_rotated(inode):
            self._resume(mark, place)
        else:
            self._recover(mark, place, inode)

    def poll(self, timeout_s: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout_s
        while True:
            try:
                chunk, self._problem = self._read(), None
            except OSError as error:
                chunk, self._problem = None, f"Cannot read {self.name!r}: {error.strerror}."
            self._caught_up = chunk is None and not self._problem and self._replaced_at is None
            remaining_s = deadline - time.monotonic()
            if chunk is not None or self._ended or remaining_s <= 0:
                return in_pieces(chunk)
            time.sleep(min(_NAP_S, remaining_s))

    def position(self) -> State:
        return {
            "kind": "file",
            "offset": self._reader.offset,
            "line": self._reader.line,
            "header": self._reader.header,
            "inode": str(self._raw.inode),
            "mark_size": self._mark.size,
            "mark_checksum": self._mark.checksum,
        }

    def status(self) -> SourceStatus:
        return SourceStatus(
            up=self._problem is None,
            caught_up=frozenset({0} if self._caught_up else ()),
            ended=self._ended,
            incidents=dict(self._incidents),
            problem=self._problem,
        )

    def close(self) -> None:
        self._raw.handle.close()

    def _place(self) -> _Place:
        return _Place(self._reader.offset, self._reader.line, self._reader.header)

    def _begin(self, raw: RawFile) -> None:
        self._raw = raw
        self._reader = open_reader(raw, self._options)
        # Of the records that were returned, and of all that was read.
        self._mark = self._buffered = Mark.of(raw, 0)
        self._replaced_at = None
        self._ended = False

    def _switch(self, raw: RawFile) -> None:
        self.close()
        self._begin(raw)

    def _read(self) -> Chunk | None:
        while True:
            self._check_unchanged()
            replaced = self._is_replaced() and not self._go_on_in_copy()
            chunk = self._reader.read(final=replaced)
            if chunk is None and self._to_end and not self._reader.stops_in_an_event:
                chunk = self._reader.read(final=True)
            self._mark = Mark.of(self._raw, self._reader.bytes_seen)
            self._buffered = Mark.of(self._raw, self._raw.handle.tell())
            if chunk is not None:
                return chunk
            if not replaced:
                if self._to_end and not self._ended and self._reader.stops_in_an_event:
                    log.warning("%s ends in half a line, which is left unread.", self.name)
                self._ended = self._to_end
                return None
            self._switch(self._next_file())
            self._note("file_rotated", "%s was rotated; going on with the next file.")

    def _check_unchanged(self) -> None:
        mark, place = self._mark, self._place()
        if not mark.fits(self._raw):
            self._recover(mark, place, self._raw.inode)
        elif not self._buffered.fits(self._raw):
            # Only a half-written line was taken back.
            self._raw.handle.seek(0)
            self._begin(self._raw)
            self._resume(mark, place)

    def _resume(self, mark: Mark, place: _Place) -> None:
        self._reader.resume(*place)
        self._mark = mark

    def _is_replaced(self) -> bool:
        """Whether the writer has moved on to a new file at our path."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return False
        if status.st_ino == self._raw.inode or not (
            status.st_size or self._to_end or self._raw.name != self.name
        ):
            self._replaced_at = None
            return False
        self._replaced_at = self._replaced_at or time.monotonic()
        return self._to_end or time.monotonic() - self._replaced_at >= _ROTATION_GRACE_S

    def _was_rotated(self, inode: int) -> bool:
        """Whether that file is now beside ours, so that ours is new even if it starts the same."""
        return inode != self._raw.inode and inode in (s.st_ino for s, _ in rotations(self._path))

    def _go_on_in_copy(self) -> bool:
        """Editors and rsync put a longer copy in a file's place, which is no rotation."""
        mark, place = self._mark, self._place()
        if not (place.offset and self._raw.deleted and self._raw.name == self.name):
            return False
        copy = _open(self._path)
        if not mark.fits(copy):
            copy.handle.close()
            return False
        self._switch(copy)
        self._resume(mark, place)
        return True

    def _recover(self, mark: Mark, place: _Place, inode: int) -> None:
        """The file at our path no longer holds what we read. Its rotated copy may."""
        for raw in self._rotated_files():
            if place.offset and mark.fits(raw):
                self._switch(raw)
                self._resume(mark, place)
                return
            raw.handle.close()
        self._switch(_open(self._path))
        kind = "file_truncated" if self._raw.inode == inode else "file_replaced"
        self._note(
            kind,
            "%s no longer holds what was read from it, and no rotated copy does. Reading it from "
            "the start; anything that was added to the old file and not yet read is lost.",
        )

    def _next_file(self) -> RawFile:
        """The oldest file that was rotated after ours, or else the one at the path."""
        ours = self._raw.modified_ns
        for raw in self._rotated_files():
            if raw.modified_ns > ours and raw.inode != self._raw.inode and not self._mark.fits(raw):
                return raw
            raw.handle.close()
        return _open(self._path)

    def _rotated_files(self) -> Iterator[RawFile]:
        for _, other in rotations(self._path):
            with suppress(InputError):
                yield RawFile(other)

    def _note(self, incident: str, message: str) -> None:
        self._incidents[incident] += 1
        log.log(logging.INFO if incident == "file_rotated" else logging.WARNING, message, self.name)


def _open(path: Path) -> RawFile:
    """As RawFile, but a file that cannot be opened just now is an outage, not a mistake."""
    try:
        return RawFile(path)
    except InputError as error:
        raise error.__cause__ or error from None


def rotations(path: Path) -> list[tuple[os.stat_result, Path]]:
    """Files beside this one, named like events.jsonl.1 or events-20250131.jsonl; oldest first."""
    stem, suffix = re.escape(path.stem), re.escape(path.suffix)
    named = re.compile(
        rf"{stem}{suffix}[._-](?:\d[\d._T:-]*|old)|{stem}[._-]\d{{4}}[\d._T:-]{{4,}}{suffix}"
    )
    found = []
    with suppress(OSError):
        for other in path.parent.iterdir():
            with suppress(OSError):
                if named.fullmatch(other.name) and other.is_file():
                    found.append((other.stat(), other))
    return sorted(found, key=lambda pair: (pair[0].st_mtime_ns, pair[1]))

"""Where `--results` go: a file of JSON lines, or a Kafka topic."""

import fcntl
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Protocol

from driftcr.errors import InputError
from driftcr.io.results import as_json_lines
from driftcr.stream.view import Update

log = logging.getLogger(__name__)

# Past this much that waits for a sink, the monitor waits too, since nothing may be lost.
_MOST_WAITING_BYTES = 16 << 20
_LINE_STARTS = (b'{"type":"estimate","monitor":', b'{"type":"alarm","monitor":')
_LONGEST_LINE_BYTES = 16 << 20


class Sink(Protocol):
    """The daemon calls `write` at each turn, and `flush` before each checkpoint.

    A checkpoint is only taken after a flush that succeeded. So a restart makes again whatever
    may not have arrived, and every result arrives at least once.
    """

    def write(self, updates: Sequence[Update]) -> None:
        """Never blocks: what cannot be delivered now waits for a later call."""

    def flush(self, patience_s: float) -> bool:
        """Whether all that was written will now last. The sink logs why not."""

    @property
    def full(self) -> bool:
        """Whether so much is waiting that no more should be written."""

    def close(self) -> None: ...


class FileSink:
    """Opens the file for each write, so it can be rotated with no signal."""

    def __init__(self, path: Path, monitor: str) -> None:
        self._path = path
        self._monitor = monitor
        self._waiting = bytearray()
        try:
            self._append(sync=False)
        except OSError as error:
            raise InputError(f"Cannot write results to {path}: {error.strerror}.") from error

    def write(self, updates: Sequence[Update]) -> None:
        self._waiting += as_json_lines(updates, self._monitor)
        if self._waiting:
            self._try_to_append(sync=False)

    def flush(self, patience_s: float) -> bool:
        return self._try_to_append(sync=True)

    @property
    def full(self) -> bool:
        return len(self._waiting) > _MOST_WAITING_BYTES

    def close(self) -> None:
        """Nothing is held open."""

    def _try_to_append(self, *, sync: bool) -> bool:
        try:
            self._append(sync=sync)
        except OSError as error:
            log.error("Results are waiting, since %s cannot be written: %s", self._path, error)
            return False
        return True

    def _append(self, *, sync: bool) -> None:
        is_pipe = self._path.exists() and not self._path.is_file()
        with self._path.open("ab" if is_pipe else "a+b", buffering=0) as file:
            if not is_pipe:
                # Other daemons may share the file, and must not take our line for a torn one.
                fcntl.flock(file, fcntl.LOCK_EX)
                _end_with_a_whole_line(file)
            written = 0
            try:
                while written < len(self._waiting):
                    written += file.write(self._waiting[written:])
            finally:
                del self._waiting[: self._waiting.rfind(b"\n", 0, written) + 1]
            if sync and not is_pipe:
                os.fsync(file.fileno())


def _end_with_a_whole_line(file: IO[bytes]) -> None:
    """A crash or a full disk can tear a result, which is then written again. Other text stays."""
    size = file.seek(0, os.SEEK_END)
    if not size or os.pread(file.fileno(), 1, size - 1) == b"\n":
        return
    file.seek(max(size - _LONGEST_LINE_BYTES, 0))
    last = file.read().rpartition(b"\n")[2]
    if any(start.startswith(last[: len(start)]) for start in _LINE_STARTS):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")

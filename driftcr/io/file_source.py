"""A finished file, or a pipe, as a source of events."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from driftcr.data.types import State
from driftcr.io.files.reader import FileOptions, in_pieces, open_reader
from driftcr.io.files.streams import RawFile
from driftcr.io.source import Chunk, SourceStatus


class FileSource:
    """Reads from the start to the end. "-" is standard input.

    A pipe is cut into the same chunks as a file, so that sums round the same way, unless it is
    `live`. There is no position to resume from: for that, see `follow`.
    """

    def __init__(self, path: str | Path, *, live: bool = False, **options: Any) -> None:
        self._raw = RawFile(path, whole_blocks=not live)
        self._reader = open_reader(self._raw, FileOptions(**options))
        self._caught_up = False

    @property
    def name(self) -> str:
        return self._raw.name

    @property
    def fraction_read(self) -> float:
        return self._reader.fraction_read

    @property
    def notices(self) -> list[str]:
        return self._reader.notices

    def seek(self, position: State | None) -> None:
        """What a pipe brings is always new."""

    def poll(self, timeout_s: float) -> list[Chunk]:
        deadline = time.monotonic() + timeout_s
        while (chunk := self._reader.read(final=True)) is None and not self._reader.ended:
            if not self._raw.wait(max(0, deadline - time.monotonic())):
                break
        self._caught_up = chunk is None
        return in_pieces(chunk)

    def position(self) -> State:
        return {"kind": "pipe"}

    def hold_back(self, partitions: Collection[int]) -> None:
        """The only partition cannot be ahead of another."""

    def commit(self, position: State) -> None:
        """There is nobody to tell."""

    def status(self) -> SourceStatus:
        caught_up = frozenset({0} if self._caught_up else ())
        return SourceStatus(up=True, caught_up=caught_up, ended=self._reader.ended)

    def close(self) -> None:
        self._raw.handle.close()

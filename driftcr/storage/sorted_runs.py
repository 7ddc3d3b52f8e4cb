"""Rows looked up by a hash, many at a time, on disk: a small log-structured merge tree.

Rows lie in runs that are sorted by key and never change, so a checkpoint needs only to name its
runs: whatever was added after it is simply not named. SQLite took several times the CPU of the rest
of the daemon for random keys, and would need an undo log to go back to the previous checkpoint.

A run's file is the container's first 16 bytes, the keys (i64), the rows, and a CRC-32 of all that.
"""

import logging
import uuid
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from driftcr.data.types import Bools, Ints
from driftcr.storage.atomic import write_atomically
from driftcr.storage.container import CHECKSUM_BYTES, DamagedError, Format, checksum_of

log = logging.getLogger(__name__)

RUN_FORMAT = Format("run of ids", b"IDRN", version=1)
KEY_BITS = 63

_HEADER = RUN_FORMAT.prefix
_KEY_BYTES = 8
# Merging takes about three times a run's size in memory, and each run costs a search.
_LARGEST_BYTES, _LARGEST_ROWS = 16 << 20, 1 << 19
# A smaller run is kept inside the checkpoint.
_INLINE_BYTES = 128 << 10

StructArray = np.ndarray[Any, np.dtype[np.void]]


@dataclass(frozen=True)
class _Run:
    """It holds one in 2**`level` of the keys that it was given: the lowest.

    Its rows' times lie from `first` to `last`, and the stream's time was `added` when it was made.
    """

    count: int
    level: int
    first: int
    last: int
    added: int
    arrays: tuple[Ints, StructArray] | None = None
    file: str | None = None

    def viewed_as(self, dtype: np.dtype[Any]) -> "_Run":
        if self.arrays is None:
            return self
        keys, rows = self.arrays
        return replace(self, arrays=(keys, rows.view(dtype)))


class RunsState(Struct):
    """The rows of a run that has no file are stored as bytes."""

    oldest: int
    runs: list[_Run]

    @property
    def files(self) -> set[str]:
        return {run.file for run in self.runs if run.file}


class SortedRuns:
    """Keys are below 2**KEY_BITS, and may repeat. Each row has a `time`."""

    def __init__(self, folder: Path, dtype: np.dtype[np.void]) -> None:
        self.dtype = dtype
        # Rows from before this time are as good as gone.
        self.oldest = np.iinfo(np.int64).min
        self._folder = folder
        self._row_bytes = _KEY_BYTES + dtype.itemsize
        self._largest_bytes = min(_LARGEST_BYTES, _LARGEST_ROWS * self._row_bytes)
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(run.count for run in self._runs)

    @property
    def unsampled_bytes(self) -> int:
        """The size that it would have if it had kept every key."""
        return sum(run.count << run.level for run in self._runs) * self._row_bytes

    @property
    def files(self) -> set[str]:
        return {run.file for run in self._runs if run.file}

    def append(self, keys: Ints, rows: StructArray, now: int, level: int = 0) -> None:
        """`keys` are sorted."""
        if not len(keys):
            return
        runs = self._runs
        runs.append(self._make(keys, rows, level, now))
        while len(runs) > 1 and self._worth_merging(*runs[-2:]):
            runs[-2:] = [self._merge(*runs[-2:])]
        self._spill(self._largest_bytes // 2)

    def find(
        self, keys: Ints, *, newest: bool, times: Ints | None = None
    ) -> tuple[Bools, StructArray, Ints]:
        """Which of these sorted keys it has, the oldest or newest row of each, and its level.

        With `times`, a row of another time does not count, which spares most runs the search.
        """
        found, rows = np.zeros(len(keys), bool), np.zeros(len(keys), self.dtype)
        levels, todo = np.zeros(len(keys), np.int64), np.arange(len(keys))
        for run in reversed(self._runs) if newest else self._runs:
            asked = todo
            if times is not None:
                asked = todo[(times[todo] >= run.first) & (times[todo] <= run.last)]
            if not len(asked) or not run.count:
                continue
            own_keys, own_rows = self._read(run)
            wanted = keys[asked]
            places = np.searchsorted(own_keys, wanted, "right" if newest else "left") - newest
            hit = own_keys.take(places, mode="clip") == wanted
            asked, matches = asked[hit], own_rows.take(places[hit])
            valid = matches["time"] >= self.oldest
            if times is not None:
                valid &= matches["time"] == times[asked]
            if valid.any():
                asked = asked[valid]
                found[asked], levels[asked] = True, run.level
                rows.put(asked, matches.compress(valid))
                todo = todo[~found[todo]]
        return found, rows, levels

    def expire(self, before: int) -> None:
        self.oldest = max(self.oldest, before)
        # `added` also ends a run that one event from a fast clock would keep for ever.
        self._runs = [run for run in self._runs if min(run.last, run.added) >= self.oldest]

    def thin(self, level: int) -> None:
        """Keep one key in 2**level."""
        for at, run in enumerate(self._runs):
            if run.level < level:
                self._runs[at] = self._make(*self._read(run), level, run.added)
                self._spill(_INLINE_BYTES)

    def drop_oldest(self, most_bytes: int) -> None:
        while len(self) * self._row_bytes > most_bytes:
            del self._runs[0]

    def to_state(self) -> RunsState:
        self._spill(_INLINE_BYTES)
        return RunsState(self.oldest, [run.viewed_as(np.dtype(np.uint8)) for run in self._runs])

    def restore(self, state: RunsState) -> list[str]:
        """Returns what is wrong with each run that had to be left out."""
        self.oldest, problems = state.oldest, []
        for run in state.runs:
            try:
                self._check(run)
            except (DamagedError, OSError) as error:
                problems.append(str(error))
            else:
                self._runs.append(run.viewed_as(self.dtype))
        return problems

    def _make(self, keys: Ints, rows: StructArray, level: int, added: int) -> _Run:
        if level:
            count = int(np.searchsorted(keys, 1 << (KEY_BITS - level)))
            keys, rows = keys[:count].copy(), rows[:count].copy()
        times = rows["time"] if len(keys) else np.array([added])
        return _Run(len(keys), level, int(times.min()), int(times.max()), added, (keys, rows))

    def _worth_merging(self, older: _Run, newer: _Run) -> bool:
        fits = (older.count + newer.count) * self._row_bytes <= self._largest_bytes
        return fits and older.count <= 2 * newer.count

    def _merge(self, older: _Run, newer: _Run) -> _Run:
        (old_keys, old_rows), (new_keys, new_rows) = self._read(older), self._read(newer)
        keys, rows = np.concatenate([old_keys, new_keys]), join_rows([old_rows, new_rows])
        order = np.argsort(keys, kind="stable")
        if min(older.first, newer.first) < self.oldest:
            order = order[rows["time"][order] >= self.oldest]
        level, added = max(older.level, newer.level), max(older.added, newer.added)
        return self._make(keys[order], rows.take(order), level, added)

    def _spill(self, from_bytes: int) -> None:
        for at, run in enumerate(self._runs):
            if run.arrays and run.count * self._row_bytes >= from_bytes:
                name = f"{uuid.uuid4().hex}.ids"
                pieces: list[bytes | memoryview] = [_HEADER]
                pieces += [array.view(np.uint8).data for array in run.arrays]
                try:
                    write_atomically(self._folder / name, [*pieces, checksum_of(pieces)])
                except OSError as error:
                    log.error("Cannot write to %s, so ids stay in memory: %s", self._folder, error)
                    return
                self._runs[at] = replace(run, arrays=None, file=name)

    def _read(self, run: _Run) -> tuple[Ints, StructArray]:
        """A file is mapped only while it is in use, so that its pages do not add up in memory."""
        if run.arrays:
            return run.arrays
        data = np.asarray(np.memmap(self._folder / str(run.file), mode="r"))
        body, split = data[len(_HEADER) : -CHECKSUM_BYTES], _KEY_BYTES * run.count
        return body[:split].view("<i8"), body[split:].view(self.dtype)

    def _check(self, run: _Run) -> None:
        if run.file:
            path = self._folder / run.file
            data = memoryview(path.read_bytes())
            content, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
            whole = len(content) == len(_HEADER) + run.count * self._row_bytes
            if not whole or data[: len(_HEADER)] != _HEADER or checksum != checksum_of([content]):
                raise DamagedError(f"{path} is truncated or damaged.")


def join_rows(parts: list[StructArray]) -> StructArray:
    """As np.concatenate, which copies structured rows field by field, several times slower."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)

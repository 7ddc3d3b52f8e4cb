"""Rows looked up by a hash, many at a time, on disk: a small log-structured merge tree.

Rows lie in runs that are sorted by key and never change, so a checkpoint needs only to name its
runs: whatever was added after it is simply not named. SQLite took several times the CPU of the rest
of the daemon for random keys, and would need an undo log to go back to the previous checkpoint.

A run's file is the container's first 16 bytes, the keys (i64), the rows, and a CRC-32 of all that.
"""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from driftcr.data.types import Ints
from driftcr.storage.atomic import write_atomically
from driftcr.storage.container import CHECKSUM_BYTES, DamagedError, Format, checksum_of

log = logging.getLogger(__name__)

RUN_FORMAT = Format("run of ids", b"IDRN", version=1)
KEY_BITS = 63

_HEADER = RUN_FORMAT.prefix
_KEY_BYTES = 8
_NEVER = -(2**63)
# Merging takes about three times a run's size in memory, and each run costs a search.
_LARGEST_BYTES, _LARGEST_ROWS = 16 << 20, 1 << 19
# A smaller run is kept inside the checkpoint.
_INLINE_BYTES = 128 << 10

StructArray = np.ndarray[Any, np.dtype[np.void]]
Convert = Callable[[np.ndarray], StructArray]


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
        self.oldest = _NEVER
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
        self, keys: Ints, *, since: int = _NEVER, most: int | None = None
    ) -> tuple[Ints, StructArray, Ints]:
        """The rows of these distinct, sorted keys, with the key and level of each. Those of one
        key are in the order in which they came, and are its `most` newest.

        Rows from before `since` are left out, which spares older runs the search.
        """
        since = max(since, self.oldest)
        room = np.full(len(keys), len(self) if most is None else most)
        parts = [(keys[:0], np.zeros(0, self.dtype), keys[:0])]
        for run in reversed(self._runs):
            if run.last < since or not run.count or not len(keys):
                continue
            own_keys, own_rows = self._read(run)
            stops = np.searchsorted(own_keys, keys, "right")
            hit = np.flatnonzero(own_keys.take(stops - 1, mode="clip") == keys)
            counts = np.minimum(stops[hit] - np.searchsorted(own_keys, keys[hit]), room[hit])
            places = np.repeat(stops[hit] - np.cumsum(counts), counts) + np.arange(counts.sum())
            rows, asked = own_rows.take(places), np.repeat(hit, counts)
            asked, rows = (column.compress(rows["time"] >= since) for column in (asked, rows))
            np.subtract.at(room, asked, 1)
            parts.append((keys[asked], rows, np.full(len(rows), run.level)))
        found, all_rows, levels = zip(*reversed(parts), strict=True)
        return np.concatenate(found), join_rows(list(all_rows)), np.concatenate(levels)

    def pop(self, before: int) -> StructArray:
        """Where the keys are the rows' times: take out those from before this time."""
        parts = [np.zeros(0, self.dtype)]
        for keys, rows in (self._read(run) for run in self._runs if run.first < before):
            parts.append(rows[slice(*np.searchsorted(keys, [self.oldest, before]))])
        self.expire(before)
        return join_rows(parts)

    def next_key(self) -> int | None:
        """Where the keys are the rows' times: the earliest."""
        runs = (self._read(run)[0] for run in self._runs)
        rests = (keys[np.searchsorted(keys, self.oldest) :] for keys in runs)
        return min((int(keys[0]) for keys in rests if len(keys)), default=None)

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

    def drop_oldest(self, most_bytes: int) -> int:
        """Returns how many rows went."""
        count = len(self)
        while len(self) * self._row_bytes > most_bytes:
            del self._runs[0]
        return count - len(self)

    def to_state(self) -> RunsState:
        self._spill(_INLINE_BYTES)
        return RunsState(self.oldest, [run.viewed_as(np.dtype(np.uint8)) for run in self._runs])

    def restore(self, state: RunsState, convert: Convert, *, always: bool = False) -> list[str]:
        """Returns what is wrong with each run that had to be left out.

        Rows of another size, or `always`, are written again as `convert` makes them of their bytes.
        """
        self.oldest, problems = state.oldest, []
        for run in filter(lambda run: run.count, state.runs):
            try:
                keys, rows = self._load(run)
            except (DamagedError, OSError) as error:
                problems.append(str(error))
                continue
            if always or len(rows) != run.count * self.dtype.itemsize:
                arrays = keys.copy(), convert(rows.reshape(run.count, -1))
                self._runs.append(replace(run, arrays=arrays, file=None))
                self._spill(_INLINE_BYTES)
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

    def _load(self, run: _Run) -> tuple[Ints, np.ndarray]:
        """The keys of a stored run, and the bytes of its rows, checked."""
        if run.arrays:
            return run.arrays
        path = self._folder / str(run.file)
        data = memoryview(path.read_bytes())
        content, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
        if data[: len(_HEADER)] != _HEADER or checksum != checksum_of([content]):
            raise DamagedError(f"{path} is truncated or damaged.")
        body, split = np.frombuffer(content[len(_HEADER) :], np.uint8), _KEY_BYTES * run.count
        return body[:split].view("<i8"), body[split:]


def join_rows(parts: list[StructArray]) -> StructArray:
    """As np.concatenate, which copies structured rows field by field, several times slower."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)

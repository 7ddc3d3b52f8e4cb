"""Joins labels to events by id, whichever comes first, and counts each label once."""

import logging
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec import Struct

from driftcr.data.types import Floats, Ints
from driftcr.labels.readings import EventReadings, Labels
from driftcr.storage.sorted_runs import KEY_BITS, RunsState, SortedRuns, StructArray, join_rows
from driftcr.stream.view import WHOLE_STREAM

log = logging.getLogger(__name__)

# About 19 million events of two classes. Past this, ids are sampled.
MOST_BYTES = 512 << 20
# Ids gather until they fill this, since a search costs less for each when there are many.
_BATCH_BYTES = 4 << 20
_SEGMENT_NAMES = 4096

# `time` is the event's, or for a label without an event the stream's when it came.
_LABEL = np.dtype([("time", "<i8"), ("class", "<i2"), ("level", "<i2")])


class IdsState(Struct):
    level: int
    names: list[str]
    tables: dict[str, RunsState]

    @property
    def files(self) -> set[str]:
        return {name for table in self.tables.values() for name in table.files}


class IdStore:
    """Add events and labels in any order, and `join` to learn of those that have met.

    The first event with an id keeps it, and the last label for it holds. The owner's checkpoint
    holds `to_state`, and `saved` follows once that is on disk. The files of the last two states
    are kept, so either can be restored. `width` is that of a reading.
    """

    def __init__(self, folder: Path, width: int, most_bytes: int = MOST_BYTES) -> None:
        folder.mkdir(exist_ok=True)
        # One id in 2**level is kept.
        self.level = 0
        self.incidents = Counter({"ids_damaged": 0})
        self._folder, self._most_bytes = folder, most_bytes
        event = np.dtype([("time", "<i8"), ("segment", "<u4"), ("reading", "<f4", (width,))])
        self._events = SortedRuns(folder, event)
        # Labels whose event has not come, and those that have been counted.
        self._early = SortedRuns(folder, _LABEL)
        self._counted = SortedRuns(folder, _LABEL)
        self._tables = {"events": self._events, "early": self._early, "counted": self._counted}
        # The segments that were seen last, by the checksum that stands for them in a row.
        self._names: dict[int, str] = {}
        self._new_events: list[tuple[Ints, StructArray]] = []
        self._new_labels: list[tuple[Ints, Ints]] = []
        self._new_bytes = 0
        self._saved: list[set[str]] = []

    def __len__(self) -> int:
        """The ids of events that are kept."""
        return len(self._events) + sum(len(keys) for keys, _ in self._new_events)

    @property
    def full(self) -> bool:
        """Whether it is time to `join`."""
        return self._new_bytes >= _BATCH_BYTES

    @property
    def far_ahead(self) -> bool:
        """Whether the labels that wait for their events will soon have no room."""
        return self._early.unsampled_bytes > self._most_bytes // 4

    @property
    def has_new(self) -> bool:
        return self._new_bytes > 0

    def add_events(self, events: EventReadings) -> None:
        if not len(events.keys):
            return
        rows = np.empty(len(events.keys), self._events.dtype)
        rows["time"], rows["reading"] = events.times, events.readings
        rows["segment"] = np.array([self._code(name) for name in events.names])[events.segments]
        self._new_events.append((events.keys, rows))
        self._new_bytes += events.keys.nbytes + rows.nbytes

    def add_labels(self, keys: Ints, classes: Ints) -> None:
        self._new_labels.append((keys, classes))
        self._new_bytes += keys.nbytes + classes.nbytes

    def join(self, now: int, outcomes: Counter[str]) -> Labels | None:
        """What to add to the labelled sums. `outcomes` gains what became of the other labels."""
        files = self._files
        waiting = self._store_events(now)
        parts = [self._count(*waiting, now, outcomes, again=True)] if waiting else []
        if self._new_labels:
            keys, classes = map(np.concatenate, zip(*self._new_labels, strict=True))
            parts.append(self._count(*last_of_each(keys, classes, outcomes), now, outcomes))
        self._new_events, self._new_labels, self._new_bytes = [], [], 0
        self._stay_within_bytes()
        self._delete(files)
        if not parts:
            return None
        events, classes, weights = zip(*parts, strict=True)
        rows = join_rows(list(events))
        codes, segments = np.unique(rows["segment"], return_inverse=True)
        names = [self._names.get(code, WHOLE_STREAM) for code in codes.tolist()]
        classes, weights = np.concatenate(classes), np.concatenate(weights)
        return Labels(rows["time"], names, segments, classes, rows["reading"], weights)

    def expire(self, before: int, *, events: bool, labels: bool) -> None:
        """Forget events from before this time, or labels that have waited since then."""
        files = self._files
        if events:
            self._events.expire(before)
            self._counted.expire(before)
        if labels:
            self._early.expire(before)
        self._delete(files)

    def to_state(self) -> IdsState:
        assert not self.has_new
        tables = {name: table.to_state() for name, table in self._tables.items()}
        return IdsState(self.level, list(self._names.values()), tables)

    def restore(self, state: IdsState) -> None:
        self._saved = [state.files]
        self.level = state.level
        for name in state.names:
            self._code(name)
        for name, table in self._tables.items():
            for problem in table.restore(state.tables[name]):
                self.incidents["ids_damaged"] += 1
                log.error(
                    "Some ids are lost, and their labels may be missed or repeated: %s", problem
                )

    def saved(self, state: IdsState) -> None:
        self._saved = [*self._saved[-1:], state.files]
        # This also clears up what a process that was killed had written since its checkpoint.
        with suppress(OSError):
            self._delete({path.name for path in self._folder.glob("*.ids*")})

    @property
    def _files(self) -> set[str]:
        return {name for table in self._tables.values() for name in table.files}

    def _delete(self, names: set[str]) -> None:
        for name in names.difference(self._files, *self._saved):
            with suppress(OSError):
                (self._folder / name).unlink()

    def _code(self, name: str) -> int:
        code = zlib.crc32(name.encode())
        self._names.pop(code, None)
        self._names[code] = name
        if len(self._names) > _SEGMENT_NAMES:
            del self._names[next(iter(self._names))]
        return code

    def _store_events(self, now: int) -> tuple[Ints, Ints] | None:
        """Returns the labels that were waiting for these events."""
        if not self._new_events:
            return None
        keys = np.concatenate([keys for keys, _ in self._new_events])
        order = _sorting_order(keys)
        keys, rows = keys[order], join_rows([rows for _, rows in self._new_events]).take(order)
        self._events.append(keys, rows, now, self.level)
        if not len(self._early):
            return None
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
        found, labels, _ = self._early.find(keys, newest=True)
        return keys[found], labels["class"][found].astype(np.int64)

    def _count(
        self, keys: Ints, classes: Ints, now: int, outcomes: Counter[str], *, again: bool = False
    ) -> tuple[StructArray, Ints, Floats]:
        """The events, classes and weights to add, for labels of distinct sorted keys.

        Labels that are tried `again`, since their event has come, yield to any that came later.
        """
        found, events, levels = self._events.find(keys, newest=False)
        if not again:
            self._keep_early(keys[~found], classes[~found], now, outcomes)
        keys, classes, levels = keys[found], classes[found], levels[found]
        events = events.compress(found)
        times = np.ascontiguousarray(events["time"])
        known, before, _ = self._counted.find(keys, newest=True, times=times)
        changed = known & (before["class"] != classes) & (not again)
        if again:
            outcomes["early"] += int((~known).sum())
        else:
            outcomes.update(repeated=int((known & ~changed).sum()), corrected=int(changed.sum()))
        new = ~known | changed
        levels = np.where(known, before["level"], levels)
        self._counted.append(keys[new], _label_rows(times[new], classes[new], levels[new]), now)
        return (
            join_rows([events.compress(new), events.compress(changed)]),
            np.concatenate([classes[new], before["class"][changed]]),
            np.concatenate([2.0 ** levels[new], -(2.0 ** levels[changed])]),
        )

    def _keep_early(self, keys: Ints, classes: Ints, now: int, outcomes: Counter[str]) -> None:
        sampled = keys >> (KEY_BITS - self.level) == 0
        outcomes["not_sampled"] += int((~sampled).sum())
        keys, classes = keys[sampled], classes[sampled]
        known, before, _ = self._early.find(keys, newest=True)
        same = known & (before["class"] == classes)
        outcomes.update(repeated=int(same.sum()), corrected=int((known & ~same).sum()))
        outcomes["no_event"] += int((~known).sum())
        self._early.append(keys[~same], _label_rows(now, classes[~same], 0), now)

    def _stay_within_bytes(self) -> None:
        self.level = (self._events.unsampled_bytes // self._most_bytes).bit_length()
        self._events.thin(self.level)
        self._counted.thin(self.level)
        self._early.drop_oldest(self._most_bytes // 2)


def _label_rows(times: Ints | int, classes: Ints, levels: Ints | int) -> StructArray:
    rows = np.empty(len(classes), _LABEL)
    rows["time"], rows["class"], rows["level"] = times, classes, levels
    return rows


def _sorting_order(keys: Ints) -> Ints:
    """Stable. The other sort is several times faster, and will do where no key repeats."""
    order = np.argsort(keys)
    return order if np.diff(keys[order]).all() else np.argsort(keys, kind="stable")


def last_of_each(keys: Ints, classes: Ints, outcomes: Counter[str]) -> tuple[Ints, Ints]:
    """The distinct keys in order, with the last class of each."""
    order = _sorting_order(keys)
    keys, classes = keys[order], classes[order]
    followed, alike = keys[1:] == keys[:-1], classes[1:] == classes[:-1]
    outcomes.update(
        repeated=int((followed & alike).sum()), corrected=int((followed & ~alike).sum())
    )
    last = np.append(~followed, True)
    return keys[last], classes[last]

"""From events to closed panes: the clock, the watermark, and what is dropped on the way."""

import math
from collections.abc import Collection, Container

import numpy as np

from driftcr.data.rows import Events
from driftcr.data.types import Bools, Ints, State
from driftcr.errors import InputError
from driftcr.model.reference import Reference
from driftcr.stream.panes import OpenPanes, PaneSums, sum_rows
from driftcr.stream.progress import COUNT, FUTURE, LATE, NEVER, WAIT, Progress
from driftcr.stream.settings import Settings

# Partitions may drift apart until this many rows of sums are open.
_ROOMY_ROWS = 4096
_NAMES_PER_SEGMENT = 4
_FEWEST_NAMES = 1024


class Inlet:
    """Panes before `closed` take no more events. `followed` holds the live segments' names."""

    def __init__(self, reference: Reference, settings: Settings, followed: Container[str]) -> None:
        self.closed = NEVER
        self.dropped = {"late": 0, "future": 0}
        self._reference = reference
        self._settings = settings
        self._followed = followed
        self._counted = 0
        # The next event's number on a row clock.
        self._row = 0
        max_names = max(_NAMES_PER_SEGMENT * settings.max_segments, _FEWEST_NAMES)
        self._open = OpenPanes(reference.embedding.width, max_names)
        self._progress: dict[int, Progress] = {}
        # The sums of each partition's `Progress.waiting`, row for row.
        self._held: dict[int, PaneSums] = {}
        self._slowest = NEVER

    @property
    def events(self) -> int:
        """All events counted, with the first few of a partition, whose time is not yet known."""
        return self._counted + int(sum(part.counts.sum() for part in self._first_events()))

    @property
    def open_rows(self) -> int:
        return len(self._open)

    @property
    def latest(self) -> int | None:
        """The time, or the row number, of the newest event that is believed."""
        if not self._settings.timed:
            return self._row - 1 if self._row else None
        latest = max((progress.likely_time for progress in self._progress.values()), default=NEVER)
        return None if latest == NEVER else latest

    def add(self, events: Events, partition: int, now_us: int | None) -> None:
        count = len(events.rows)
        if not count:
            return
        if not self._settings.timed:
            self._count(self._sum(events, np.arange(self._row, self._row + count)))
            self._row += count
            return
        if (times := events.times_us) is None:
            raise InputError("This monitor runs on a time clock, so every event needs a time.")
        verdicts = self._judge(partition, times, np.ones(count, np.int64), now_us)
        self._count(self._sum(events, times, verdicts == COUNT))
        if (verdicts == WAIT).any():
            self._hold(partition, self._sum(events, times, verdicts == WAIT, apart=True))

    def add_sums(self, part: PaneSums, partition: int, now_us: int | None) -> None:
        if not len(part):
            return
        part = part.take(np.argsort(part.latest, kind="stable"))
        verdicts = self._judge(partition, part.latest, part.counts, now_us)
        self._count(part.take(verdicts == COUNT))
        self._hold(partition, part.take(verdicts == WAIT))

    def close(
        self, partitions: Collection[int], idle: Collection[int], idle_until_us: int | None
    ) -> PaneSums | None:
        """The panes that the watermark has passed, or None if it has passed no more."""
        boundary = self._watermark(partitions, idle, idle_until_us)
        if boundary <= self.closed:
            return None
        self.closed = boundary
        for partition in list(self._held):
            self._release(partition, self._progress[partition].settle(self._closed_us))
        return self._open.pop(boundary)

    def close_all(self) -> PaneSums:
        """The open panes up to the present. The last of them may go on to take more events."""
        for progress in self._progress.values():
            progress.finish()
        before = self._after_latest
        for partition, progress in self._progress.items():
            until_us = max(before * self._settings.pane, NEVER)
            self._release(partition, progress.settle(until_us, final=True))
        part = self._open.pop(before)
        if len(part):
            self.closed = max(self.closed, int(part.panes[-1]))
        return part

    def peek(self) -> PaneSums:
        """The open panes up to the present."""
        before = self._after_latest
        part = PaneSums.join([self._open.peek(before), *self._held.values()])
        return part.take(part.panes < before)

    def time_of(self, partition: int) -> int:
        """How far time has come for a partition's next events."""
        own = self._progress[partition].time if partition in self._progress else NEVER
        return max(own, self._closed_us) if self._settings.timed else NEVER

    def ahead(self) -> list[int]:
        if len(self._open) < _ROOMY_ROWS:
            return []
        limit = self._slowest + self._settings.pane
        return sorted(name for name, progress in self._progress.items() if progress.time > limit)

    def to_state(self) -> State:
        return {
            "closed": self.closed,
            "counted": self._counted,
            "events": self.events,
            "row": self._row,
            "dropped": dict(self.dropped),
            "open": self._open.peek(math.inf).to_state(),
            "progress": {str(name): item.to_state() for name, item in self._progress.items()},
            "held": {str(name): part.to_state() for name, part in self._held.items()},
        }

    def restore_totals(self, state: State) -> None:
        self._counted, self._row = state["events"], state["row"]
        self.dropped = dict(state["dropped"])

    def restore(self, state: State) -> None:
        self.restore_totals(state)
        self.closed, self._counted = state["closed"], state["counted"]
        part = PaneSums.from_state(state["open"])
        self._open.add(part, set(part.segments))
        for name, item in state["progress"].items():
            self._progress[int(name)] = Progress.from_state(self._settings, item)
        self._held = {int(name): PaneSums.from_state(part) for name, part in state["held"].items()}

    @property
    def _after_latest(self) -> int:
        return NEVER if (latest := self.latest) is None else latest // self._settings.pane + 1

    @property
    def _closed_us(self) -> int:
        return NEVER if self.closed == NEVER else self.closed * self._settings.pane

    def _first_events(self) -> list[PaneSums]:
        return [part for name, part in self._held.items() if self._progress[name].time == NEVER]

    def _watermark(
        self, partitions: Collection[int], idle: Collection[int], idle_until_us: int | None
    ) -> int:
        """The first pane that must stay open."""
        if not self._settings.timed:
            return self._row // self._settings.pane
        times = {name: progress.time for name, progress in self._progress.items()}
        if active := [times.get(name, NEVER) for name in partitions if name not in idle]:
            self._slowest = min(active)
        else:
            self._slowest = max([*times.values(), idle_until_us or NEVER])
        if self._slowest == NEVER:
            return NEVER
        return (self._slowest - self._settings.grace) // self._settings.pane

    def _judge(self, partition: int, times: Ints, weights: Ints, now_us: int | None) -> Ints:
        if partition not in self._progress:
            self._progress[partition] = Progress(self._settings)
        verdicts = self._progress[partition].judge(times, weights, self._closed_us, now_us)
        earlier, verdicts = np.split(verdicts, [len(verdicts) - len(times)])
        self._release(partition, earlier)
        self._drop(verdicts, weights)
        return verdicts

    def _release(self, partition: int, verdicts: Ints) -> None:
        if (held := self._held.pop(partition, None)) is not None:
            self._count(held.take(verdicts == COUNT))
            self._drop(verdicts, held.counts)
            self._hold(partition, held.take(verdicts == WAIT))

    def _hold(self, partition: int, part: PaneSums) -> None:
        if len(part):
            held = self._held.get(partition)
            self._held[partition] = part if held is None else PaneSums.join([held, part])

    def _drop(self, verdicts: Ints, weights: Ints) -> None:
        self.dropped["late"] += int(weights[verdicts == LATE].sum())
        self.dropped["future"] += int(weights[verdicts == FUTURE].sum())

    def _count(self, part: PaneSums) -> None:
        self._counted += int(part.counts.sum())
        self._open.add(part, self._followed)

    def _sum(
        self, events: Events, times: Ints, chosen: Bools | None = None, *, apart: bool = False
    ) -> PaneSums:
        rows, segments = events.rows, events.segments
        if chosen is not None and not chosen.all():
            rows, times = rows.take(chosen), times[chosen]
            segments = segments and [segments[at] for at in np.flatnonzero(chosen).tolist()]
        return sum_rows(self._reference, self._settings, rows, times, segments, apart=apart)

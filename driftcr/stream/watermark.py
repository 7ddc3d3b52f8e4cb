"""How far event time has come. Every command and `Monitor` ask here, and nowhere else.

The stream's time is what most of its recent events say. A pane closes once that time is a grace
past its end, unless a partition has unread records or cannot be read.

"Most" is measured against the wall clock for events that are read as they arrive (`Arrivals`).
A file or a backlog has no such measure, so there each partition takes a vote (`PartitionClock`).
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from driftcr.data.types import Ints
from driftcr.stream.clocks import (
    ARRIVALS_PER_BATCH,
    NEVER,
    RETRY_US,
    WRONG_BY_US,
    Arrivals,
    ArrivalsState,
    ClockState,
    PartitionClock,
    reach,
    spread_sample,
)
from driftcr.stream.durations import DAY_US, MINUTE_US, SECOND_US
from driftcr.stream.settings import Settings


@dataclass(frozen=True)
class SourceProgress:
    """What a live source knows of its partitions. Those not named otherwise have unread records."""

    now_us: int
    partitions: Collection[int] = (0,)
    # When each of these was last known to be read to its end.
    caught_up: Mapping[int, int] = field(default_factory=dict)
    unreadable: Collection[int] = ()
    # This run will read no more, so there is no waiting for producers.
    ended: bool = False


class Observed(NamedTuple):
    """The watermark and the partition's own time, before each event and after the last."""

    marks: Ints
    reached: Ints
    # The latest time to accept.
    ceiling: int | None


class _Passage(NamedTuple):
    """When, on the wall clock, the stream's time entered the pane that begins at `time`."""

    since_us: int
    time: int


class WatermarkState(Struct):
    time: int
    newest: int
    arrivals: ArrivalsState
    clocks: dict[int, ClockState]


class Watermark:
    """Call `observe` with each batch of events, and `advance` after each round of batches."""

    def __init__(self, settings: Settings) -> None:
        # No event before this time is still expected.
        self.time = NEVER
        self.partitions: Collection[int] = ()
        self._settings = settings
        self._clocks: dict[int, PartitionClock] = defaultdict(partial(PartitionClock, settings))
        self._arrivals = Arrivals(settings)
        # The newest time that agrees with the arrivals.
        self._newest = NEVER
        # How long the rest of a producer's backlog may take to follow its first part.
        self._patience = min(max(settings.grace, SECOND_US), MINUTE_US)
        self._margin = min(WRONG_BY_US, 600 * settings.pane)
        self._passed: list[_Passage] = []
        self._steady_until = NEVER
        self._outage_until = NEVER
        self._backlog_only = True
        # By partition: wall-clock times, and how far the last `advance` could have gone for it.
        # `_caught_up_at` is the last `_level_at` that came after the partition's hold had ended.
        self._level_at: dict[int, int] = {}
        self._caught_up_at: dict[int, int] = {}
        self._heard_at: dict[int, int] = {}
        self._held_until: dict[int, int] = {}
        self._holds: dict[int, int] = {}
        self._bounds: dict[int, int] = {}

    def observe(self, partition: int, times: Ints, now_us: int | None) -> Observed:
        clock, grace = self._clocks[partition], self._settings.grace
        if now_us is None:
            reached, sure = clock.follow(times)
            return Observed(np.maximum(sure - grace, self.time), reached, None)
        if len(times):
            self._time_arrivals(partition, times, now_us)
        offset = self._arrivals.offset
        # A whole stream in local time can be most of a day ahead.
        unknown = offset is None and not NEVER < clock.time <= now_us + grace
        ceiling = now_us + (DAY_US if unknown else max(offset or 0, 0) + WRONG_BY_US + grace)
        reached, sure = clock.follow(times, ceiling)
        own = sure - grace
        if self._held_until.get(partition, NEVER) > now_us:
            own[:] = NEVER
        elif len(self.partitions) != 1 or self._steady(now_us):
            own -= self._margin
        ceiling = max(ceiling, clock.time + WRONG_BY_US + grace)
        return Observed(np.maximum(own, self.time), reached, ceiling)

    def advance(self, progress: SourceProgress | None, *, crowded: bool = False) -> int:
        """Without `progress`, the input is a file. `crowded` says that open panes fill memory."""
        if progress is None:
            grace = self._settings.grace
            self._bounds = {name: clock.sure - grace for name, clock in self._clocks.items()}
        else:
            self._note(progress)
            present = self._note_passing(progress.now_us)
            self._bounds = self._find_bounds(progress, present, crowded)
        self.time = max(self.time, min(self._bounds.values(), default=NEVER))
        behind = bisect_right(self._passed, self.time, key=attrgetter("time"))
        del self._passed[: max(behind - 1, 0)]
        return self.time

    def skip_to(self, time: int) -> None:
        """For events that are known to come in order, whose times need no vote."""
        self._clocks[0].time = max(self._clocks[0].time, time)

    def believe(self) -> None:
        """No more events are at hand to take a leap back, and results should not wait for any."""
        for clock in self._clocks.values():
            clock.believe()

    def finish(self) -> None:
        for clock in self._clocks.values():
            clock.finish()

    def ahead(self) -> list[int]:
        """The partitions that could wait for the others."""
        limit = max(min(self._bounds.values(), default=NEVER), self.time) + self._settings.pane
        return sorted(name for name, bound in self._bounds.items() if bound > limit)

    def misled(self, now_us: int) -> bool:
        """Whether panes of the far future were closed, and events now keep to the wall clock."""
        return self._arrivals.on_time and self.time > now_us + WRONG_BY_US

    @property
    def latest(self) -> int:
        """The time of the newest event that is believed."""
        if self._arrivals.steady and self._newest != NEVER:
            return self._newest
        return max([self._newest, *(clock.furthest for clock in self._clocks.values())])

    def horizon(self, *, disputed: bool) -> int:
        """How far ahead events are kept for their panes: for sure, or until a vote is over."""
        times = [self._newest, self.time]
        for clock in self._clocks.values():
            times.append(clock.furthest)
            if disputed and clock.voters:
                times.append(max(clock.voters))
        return max(times) + reach(self._settings)

    def to_state(self) -> WatermarkState:
        clocks = {partition: clock.to_state() for partition, clock in self._clocks.items()}
        return WatermarkState(self.time, self._newest, self._arrivals.to_state(), clocks)

    def restore(self, state: WatermarkState) -> None:
        self.time, self._newest = state.time, state.newest
        self._arrivals.restore(state.arrivals)
        for partition, clock in state.clocks.items():
            self._clocks[partition].restore(clock)

    def _steady(self, now_us: int) -> bool:
        """It lasts a while, or the old events that end a producers' stall would undo it."""
        return self._arrivals.steady or now_us < self._steady_until

    def _time_arrivals(self, partition: int, times: Ints, now_us: int) -> None:
        self._heard_at[partition], grace = now_us, self._settings.grace
        if self._arrivals.steady:
            self._steady_until = now_us + self._patience + RETRY_US
        caught_up_at = self._caught_up_at.get(partition, NEVER)
        read_live = now_us - caught_up_at <= self._patience + 2 * RETRY_US
        if read_live and self._held_until.get(partition, NEVER) <= now_us:
            self._backlog_only = False
        # What can be read during an outage is no fair sample of the clocks.
        if read_live and self._outage_until <= now_us:
            offsets = spread_sample(times, ARRIVALS_PER_BATCH) - now_us
            # Neither a backfill nor any number of wild dates unsettles a stream that is on time.
            if self._arrivals.on_time:
                furthest = max(self._clocks[partition].time - now_us, 0) + WRONG_BY_US
                offsets = offsets[(offsets >= -WRONG_BY_US - grace) & (offsets <= furthest)]
            self._arrivals.add(offsets.tolist(), now_us)
        if (offset := self._arrivals.offset) is not None:
            agreeing = times[times <= now_us + offset + grace + 2 * SECOND_US]
            self._newest = int(agreeing.max(initial=self._newest))

    def _note(self, progress: SourceProgress) -> None:
        now_us, self.partitions = progress.now_us, progress.partitions
        if progress.ended:
            self._held_until, self._holds = {}, {}
        elif self._arrivals.steady and not self._bounds:
            # An outage may have ended just before this start.
            self._held_until = dict.fromkeys(self.partitions, now_us + RETRY_US)
        # A hold runs from the first news that its outage is over.
        for partition in self._holds.keys() - {*progress.unreadable}:
            until = now_us + self._holds.pop(partition)
            self._held_until[partition] = max(self._held_until[partition], until)
        # Producers could not write either, and what they kept is about to come. After a moment's
        # trouble the grace covers that, so a shaky connection does not hold panes for good.
        for partition in progress.unreadable:
            # In a backlog a partition is never level, and its last records show that it was well.
            level_at = self._level_at.setdefault(partition, now_us)
            outage = now_us - max(level_at, self._heard_at.get(partition, NEVER))
            # One that began before this start may be longer than it looks.
            begun = partition not in self._caught_up_at and self._arrivals.steady
            hold = max(2 * outage - self._settings.grace, 2 * RETRY_US * begun)
            hold = self._holds[partition] = min(hold, max(self._patience, RETRY_US))
            self._held_until[partition] = max(self._held_until.get(partition, NEVER), now_us + hold)
        if progress.unreadable:
            self._outage_until = max(self._held_until.values())
        if self._outage_until > now_us and not self._steady(now_us):
            self._arrivals = Arrivals(self._settings)
        self._level_at.update(progress.caught_up)
        for partition, time in progress.caught_up.items():
            self._heard_at.setdefault(partition, time)
            if time >= self._held_until.get(partition, NEVER):
                self._caught_up_at[partition] = time

    def _note_passing(self, now_us: int) -> int:
        """Remember when the stream's time entered each pane, and return that time."""
        pane, offset, steady = self._settings.pane, self._arrivals.offset, self._steady(now_us)
        present = NEVER if offset is None else min(self._newest, now_us + offset)
        reached = present = present if steady else max(present, self._typical_time())
        if self._arrivals.on_time and self._settings.time_field is None and present != NEVER:
            # Record time goes on in a silence: far enough to close the newest event's pane.
            present, reached = now_us, min(now_us, (self._newest // pane + 1) * pane)
        reached -= reached % pane
        while self._passed and self._passed[-1].time > reached:
            self._passed.pop()
        if not self._passed or reached > self._passed[-1].time:
            # What waited in the source while nobody was reading has had its time.
            since = now_us - (self._patience + RETRY_US) * (steady and self._backlog_only)
            since = max(since, self._passed[-1].since_us) if self._passed else since
            self._passed.append(_Passage(since, reached))
        self._backlog_only = True
        return present

    def _typical_time(self) -> int:
        """The median of the partitions' times, by their events."""
        clocks = sorted((clock.time, clock.seen) for clock in self._clocks.values())
        if not clocks:
            return NEVER
        events = np.cumsum([seen for _, seen in clocks])
        time, _ = clocks[int(np.searchsorted(events, events[-1] / 2))]
        return time

    def _find_bounds(self, progress: SourceProgress, present: int, crowded: bool) -> dict[int, int]:
        """For each partition, the time before which it will bring no more events."""
        grace, now_us, steady = self._settings.grace, progress.now_us, self._steady(progress.now_us)
        shared = {
            time: self._shared_bound(time, present, steady)
            for time in {NEVER, *self._caught_up_at.values()}
        }
        bounds = {}
        for partition in self.partitions:
            caught_up_at = self._caught_up_at.get(partition, NEVER)
            bounds[partition] = shared[caught_up_at]
            caught_up = partition in progress.caught_up
            if self._held_until.get(partition, NEVER) > now_us:
                continue
            own = self._clocks[partition].sure if partition in self._clocks else NEVER
            if crowded and caught_up and caught_up_at - self._heard_at[partition] >= self._patience:
                own = max(own, present - self._margin * (not steady))
            # Its own clock may be a wrong one, where the others or the wall clock can know better.
            if steady or not (caught_up or len(self.partitions) == 1):
                own -= self._margin
            if own - grace > bounds[partition]:
                bounds[partition] = own - grace
        return bounds

    def _shared_bound(self, caught_up_at: int, present: int, steady: bool) -> int:
        """A partition has brought what the stream had reached a while before it was caught up."""
        if steady:
            present = min(present, caught_up_at + (self._arrivals.offset or 0))
        at = bisect_right(self._passed, caught_up_at - self._patience, key=attrgetter("since_us"))
        return min(self._passed[at - 1].time, present - self._settings.grace) if at else NEVER

"""How far event time has come. Every command and `Monitor` ask here, and nowhere else.

The stream's time is what most of its recent events say. A pane closes once that time is a grace
past its end, unless a partition has unread records or cannot be read.

"Most" is measured against the wall clock for events that are read as they arrive (`Arrivals`).
A file or a backlog has no such measure, so there each partition takes a vote (`PartitionClock`).
"""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from statistics import median_low

import numpy as np

from driftcr.data.types import Ints, State
from driftcr.stream.options import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from driftcr.stream.settings import Settings

# Before any time, and still far from overflow.
NEVER = -(2**62)
# How wrong a clock may be and still be ordinary. `benchmarks.clocks` tries all these constants.
WRONG_BY_US = 10 * MINUTE_US

# The majority that a leap needs: in a sparse stream, for a long leap, and in a busy stream.
_FEWEST_VOTES, _LONG_LEAP_VOTES, _MOST_VOTES = 8, 128, 1024
# With this majority behind it, a clock has followed the wrong events, and waits for the others.
_STALL_VOTES = 16
# A partition's pace is read from its time at every 16th of its last 1,024 events.
_MARK_EVERY, _MARKS = 16, 64
_BLOCK_EVENTS = 4096

# The arrivals that are remembered, the most that one batch adds, and the fewest that can overrule
# the wall clock.
_ARRIVALS, _ARRIVALS_PER_BATCH, _FEWEST_ARRIVALS = 256, 16, 48
# So they span half a minute or more, which no one producer's batch does.
_ARRIVALS_PER_SECOND = 8
# A producer retries within about this long, once its broker is back.
_RETRY_US = 5 * SECOND_US


@dataclass(frozen=True)
class Reading:
    """What a live source knows of its partitions. Those not named otherwise have unread records."""

    now_us: int
    partitions: Collection[int] = (0,)
    # When each of these was last known to be read to its end.
    caught_up: Mapping[int, int] = field(default_factory=dict)
    unreadable: Collection[int] = ()


def spread_sample(times: Ints, most: int) -> Ints:
    """Evenly spaced events in their order, the last among them."""
    return times[::-1][:: -(-len(times) // most) or 1][::-1]


class PartitionClock:
    """One partition's time by the order of its events alone, however they are cut into batches.

    It takes a small step at once. A leap is put to the vote: each event beyond a step is for it,
    and each other event against.
    """

    def __init__(self, settings: Settings) -> None:
        self.time = NEVER
        self.seen = 0
        # The times of the events that are for a leap, in order of arrival.
        self.voters: list[int] = []
        self._step = settings.grace + min(settings.pane, 30 * SECOND_US)
        self._reach = reach(settings)
        self._ahead = self._behind = 0
        self._marks: deque[int] = deque(maxlen=_MARKS)

    def follow(self, times: Ints, ceiling: int | None = None) -> Ints:
        """Returns the time before each event, and after the last. No leap passes `ceiling`."""
        blocks = range(0, len(times), _BLOCK_EVENTS)
        before = [self._follow(times[at:][:_BLOCK_EVENTS], ceiling) for at in blocks]
        return np.concatenate([*before, np.array([self.time])])

    @property
    def furthest(self) -> int:
        """The time if no more events came: the last voters count as far as they hang together."""
        if not self.voters:
            return self.time
        times, time = sorted(self.voters), self.time
        if time == NEVER or self._ahead >= _FEWEST_VOTES:
            time = max(time, median_low(times))
        gaps = [later - earlier for earlier, later in pairwise(times)]
        stride = max(self._reach, 3 * median_low(gaps) if len(gaps) > 1 else 0)
        for voter in times:
            time = voter if time < voter <= time + stride else time
        return time

    def finish(self) -> None:
        self.time, self.voters, self._ahead = self.furthest, [], 0

    def to_state(self) -> State:
        return {
            "time": self.time,
            "seen": self.seen,
            "voters": list(self.voters),
            "ahead": self._ahead,
            "behind": self._behind,
            "marks": list(self._marks),
        }

    def restore(self, state: State) -> None:
        self.time, self.seen, self.voters = state["time"], state["seen"], list(state["voters"])
        self._ahead, self._behind = state["ahead"], state["behind"]
        self._marks.extend(state["marks"])

    def _follow(self, times: Ints, ceiling: int | None) -> Ints:
        clock = np.maximum.accumulate(np.concatenate([[self.time], times]))
        if self._ahead or self._behind or (np.abs(times - clock[:-1]) > self._step).any():
            return self._follow_in_turn(times.tolist(), ceiling)
        self._marks.extend(clock[:-1][-self.seen % _MARK_EVERY :: _MARK_EVERY][-_MARKS:].tolist())
        self.time, self.seen = int(clock[-1]), self.seen + len(times)
        return clock[:-1]

    def _follow_in_turn(self, times: list[int], ceiling: int | None) -> Ints:
        before = []
        for time in times:
            before.append(self.time)
            # A long vote would look like a fast pace.
            if self.seen % _MARK_EVERY == 0 and self.time != NEVER and self._ahead < _MARK_EVERY:
                self._marks.append(self.time)
            self.seen += 1
            if ceiling is None or time <= max(ceiling, self.time + self._step):
                self._vote(time)
        del self.voters[: -2 * _MOST_VOTES]
        return np.array(before, np.int64)

    def _vote(self, time: int) -> None:
        lead = time - self.time
        # Events from long ago, such as a backfill's or a stopped clock's, have no say.
        if lead < -HOUR_US:
            return
        if lead < -self._step:
            self._behind = min(self._behind + 1, 2 * _STALL_VOTES)
        elif self._behind:
            self._behind -= 1
        if lead > self._step:
            self.voters.append(time)
            self._ahead += 1
            if self._ahead % _FEWEST_VOTES == 0:
                self._count_votes()
            return
        if lead > 0 and self._behind < _STALL_VOTES:
            self.time = time
        if self._ahead:
            self._ahead -= 1
            if not self._ahead:
                self.voters.clear()

    def _count_votes(self) -> None:
        """Leap to a low voter, since too early a time only delays, and take the rest again."""
        voters = [time for time in self.voters[-2 * _MOST_VOTES :] if time > self.time]
        ordered = sorted(voters)
        target = ordered[len(ordered) // 8]
        if self._ahead < self._votes_needed(target, ordered):
            return
        last = max(at for at, time in enumerate(voters) if target - self._step <= time <= target)
        self.time, self.voters, self._ahead, self._behind = target, [], 0, 0
        for time in voters[last + 1 :]:
            self._vote(time)

    def _votes_needed(self, target: int, ordered: list[int]) -> float:
        """Twice the events that the leap skips at the usual pace, so no one batch can carry it."""
        if len(self._marks) > 3:
            gaps = [later - earlier for earlier, later in pairwise(self._marks)]
            # Less the longest, which may be a night.
            gap = (sum(gaps) - max(gaps)) / ((len(gaps) - 1) * _MARK_EVERY)
        else:
            gap = median_low([later - earlier for earlier, later in pairwise(ordered)] or [0])
        gap = max(gap, 1)
        if self.time == NEVER:
            # No pane can close within the first step, so this wait costs nothing.
            return min(self._step / gap, _LONG_LEAP_VOTES)
        enough = min(max(2 * self._step / gap, _LONG_LEAP_VOTES), _MOST_VOTES)
        return min(2 * (target - self.time) / gap, enough)


class Arrivals:
    """How far ahead of the wall clock most events are dated, of those read as they arrive."""

    def __init__(self, settings: Settings) -> None:
        # None until it is known. It is 0 for a stream that keeps to the wall clock.
        self.offset: int | None = None
        # Whether it holds still: the stream is on time, or always as late, or in local time.
        self.steady = False
        self._punctual = settings.grace + 2 * SECOND_US
        # (the event's time less the wall clock, the wall clock)
        self._sample: deque[tuple[int, int]] = deque(maxlen=_ARRIVALS)
        self._waiting: list[int] = []

    @property
    def on_time(self) -> bool:
        return self.offset is not None and 0 <= self.offset <= self._punctual

    def add(self, offsets: list[int], now_us: int) -> None:
        self._waiting += offsets
        every = 1
        if len(self._sample) == _ARRIVALS:
            if not (seconds := min(abs(now_us - self._sample[-1][1]) // SECOND_US, 8)):
                return
            every = max(len(self._waiting) // (seconds * _ARRIVALS_PER_SECOND), 1)
        self._sample.extend((offset, now_us) for offset in self._waiting[::every])
        self._waiting = []
        self._judge()

    def to_state(self) -> list[tuple[int, int]]:
        return list(self._sample)

    def restore(self, state: list[list[int]]) -> None:
        self._sample.extend((offset, time) for offset, time in state)
        self._judge()

    def _judge(self) -> None:
        if not (ordered := sorted(offset for offset, _ in self._sample)):
            return
        count = len(ordered)
        median = ordered[count // 2]
        # A few batches of slow clocks do not make a punctual stream a late one.
        if self.on_time and median < 0:
            median = min(ordered[2 * count // 3], 0)
        near = bisect_right(ordered, median + _RETRY_US) - bisect_right(ordered, median - _RETRY_US)
        lasted = self._sample[-1][1] - self._sample[0][1] >= 4 * _RETRY_US
        still = lasted and 2 * near > count >= _ARRIVALS_PER_BATCH
        if abs(median) > self._punctual and count < _FEWEST_ARRIVALS and not still:
            self.offset = None
        elif -self._punctual <= median <= WRONG_BY_US:
            # No event comes from the future, so here even a tenth outweigh the rest.
            self.offset = max(ordered[count // 10], 0)
        else:
            self.offset = median
        self.steady = self.on_time or still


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
        # (from when on the wall clock, the stream's time), for each time that entered a new pane.
        self._passed: list[tuple[int, int]] = []
        self._steady_until = NEVER
        self._backlog_only = True
        # By partition: wall-clock times, and how far the last `advance` could have gone for it.
        # `_caught_up_at` is the last `_level_at` that came after the partition's hold had ended.
        self._level_at: dict[int, int] = {}
        self._caught_up_at: dict[int, int] = {}
        self._heard_at: dict[int, int] = {}
        self._held_until: dict[int, int] = {}
        self._bounds: dict[int, int] = {}

    def observe(self, partition: int, times: Ints, now_us: int | None) -> tuple[Ints, int | None]:
        """The watermark before each event and after the last, and the latest time to accept."""
        clock, grace = self._clocks[partition], self._settings.grace
        if now_us is None:
            return np.maximum(clock.follow(times) - grace, self.time), None
        if len(times):
            self._time_arrivals(partition, times, now_us)
        offset = self._arrivals.offset
        # A whole stream in local time can be most of a day ahead.
        unknown = offset is None and not NEVER < clock.time <= now_us + grace
        ceiling = now_us + (DAY_US if unknown else max(offset or 0, 0) + WRONG_BY_US + grace)
        own = clock.follow(times, ceiling) - grace
        if self._held_until.get(partition, NEVER) > now_us:
            own[:] = NEVER
        elif len(self.partitions) != 1 or self._steady(now_us):
            own -= self._margin
        return np.maximum(own, self.time), max(ceiling, clock.time + WRONG_BY_US + grace)

    def advance(self, reading: Reading | None, *, crowded: bool = False) -> int:
        """Without a reading, the input is a file. `crowded` says that open panes fill memory."""
        if reading is None:
            grace = self._settings.grace
            self._bounds = {name: clock.time - grace for name, clock in self._clocks.items()}
        else:
            self._note(reading)
            present = self._note_passing(reading.now_us)
            self._bounds = self._find_bounds(reading, present, crowded)
        self.time = max(self.time, min(self._bounds.values(), default=NEVER))
        del self._passed[: max(bisect_right(self._passed, self.time, key=lambda p: p[1]) - 1, 0)]
        return self.time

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

    def to_state(self) -> State:
        return {
            "time": self.time,
            "newest": self._newest,
            "arrivals": self._arrivals.to_state(),
            "clocks": {str(name): clock.to_state() for name, clock in self._clocks.items()},
        }

    def restore(self, state: State) -> None:
        self.time, self._newest = state["time"], state["newest"]
        self._arrivals.restore(state["arrivals"])
        for name, clock in state["clocks"].items():
            self._clocks[int(name)].restore(clock)

    def _steady(self, now_us: int) -> bool:
        """It lasts a while, or the old events that end a producers' stall would undo it."""
        return self._arrivals.steady or now_us < self._steady_until

    def _time_arrivals(self, partition: int, times: Ints, now_us: int) -> None:
        self._heard_at[partition], grace = now_us, self._settings.grace
        if self._arrivals.steady:
            self._steady_until = now_us + self._patience + _RETRY_US
        caught_up_at = self._caught_up_at.get(partition, NEVER)
        read_live = now_us - caught_up_at <= self._patience + 2 * _RETRY_US
        if read_live and self._held_until.get(partition, NEVER) <= now_us:
            self._backlog_only = False
            offsets = spread_sample(times, _ARRIVALS_PER_BATCH) - now_us
            # Neither a backfill nor any number of wild dates unsettles a stream that is on time.
            if self._arrivals.on_time:
                furthest = max(self._clocks[partition].time - now_us, 0) + WRONG_BY_US
                offsets = offsets[(offsets >= -WRONG_BY_US - grace) & (offsets <= furthest)]
            self._arrivals.add(offsets.tolist(), now_us)
        if (offset := self._arrivals.offset) is not None:
            agreeing = times[times <= now_us + offset + grace + 2 * SECOND_US]
            self._newest = int(agreeing.max(initial=self._newest))

    def _note(self, reading: Reading) -> None:
        now_us, self.partitions = reading.now_us, reading.partitions
        if self._arrivals.steady and not self._bounds:
            # An outage may have ended just before this start.
            self._held_until = dict.fromkeys(self.partitions, now_us + _RETRY_US)
        # Producers could not write either, and what they kept is about to come. After a moment's
        # trouble the grace covers that, so a shaky connection does not hold panes for good.
        for partition in reading.unreadable:
            outage = now_us - self._level_at.get(partition, NEVER)
            hold = min(2 * outage - self._settings.grace, max(self._patience, _RETRY_US))
            self._held_until[partition] = max(self._held_until.get(partition, NEVER), now_us + hold)
        self._level_at.update(reading.caught_up)
        for partition, time in reading.caught_up.items():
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
        while self._passed and self._passed[-1][1] > reached:
            self._passed.pop()
        if not self._passed or reached > self._passed[-1][1]:
            # What waited in the source while nobody was reading has had its time.
            since = now_us - (self._patience + _RETRY_US) * (steady and self._backlog_only)
            self._passed.append((max([since, *(at for at, _ in self._passed[-1:])]), reached))
        self._backlog_only = True
        return present

    def _typical_time(self) -> int:
        """The median of the partitions' times, by their events."""
        clocks = sorted((clock.time, clock.seen) for clock in self._clocks.values())
        if not clocks:
            return NEVER
        events = np.cumsum([seen for _, seen in clocks])
        return clocks[int(np.searchsorted(events, events[-1] / 2))][0]

    def _find_bounds(self, reading: Reading, present: int, crowded: bool) -> dict[int, int]:
        """For each partition, the time before which it will bring no more events."""
        grace, now_us, steady = self._settings.grace, reading.now_us, self._steady(reading.now_us)
        shared = {
            time: self._shared_bound(time, present, steady)
            for time in {NEVER, *self._caught_up_at.values()}
        }
        bounds = {}
        for partition in self.partitions:
            caught_up_at = self._caught_up_at.get(partition, NEVER)
            bounds[partition] = shared[caught_up_at]
            caught_up = partition in reading.caught_up
            if self._held_until.get(partition, NEVER) > now_us:
                continue
            own = self._clocks[partition].time if partition in self._clocks else NEVER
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
        at = bisect_right(self._passed, (caught_up_at - self._patience, -NEVER))
        return min(self._passed[at - 1][1], present - self._settings.grace) if at else NEVER


def reach(settings: Settings) -> int:
    """How far ahead of the stream an event may be, and still be kept for its pane."""
    return max(settings.window, HOUR_US) + settings.grace + settings.pane

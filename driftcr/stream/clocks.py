"""What most recent events say the time is: the watermark's two ways to tell."""

from bisect import bisect_right
from collections import deque
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from driftcr.data.types import Ints
from driftcr.stream.durations import HOUR_US, MINUTE_US, SECOND_US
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
# So many gaps are remembered. A leap within a quarter of one, such as a night, is no surprise.
_GAPS = 8

# The arrivals that are remembered, the most that one batch adds, and the fewest that can overrule
# the wall clock.
_ARRIVALS, ARRIVALS_PER_BATCH, _FEWEST_ARRIVALS = 256, 16, 48
# So they span a minute or so, which no one producer's batch does.
_ARRIVALS_PER_SECOND = 4
# A producer retries within about this long, once its broker is back.
RETRY_US = 5 * SECOND_US


def spread_sample(times: Ints, most: int) -> Ints:
    """Evenly spaced events in their order, the last among them."""
    return times[::-1][:: -(-len(times) // most) or 1][::-1]


class ClockState(Struct):
    time: int
    seen: int
    voters: list[int]
    ahead: int
    behind: int
    marks: list[int]
    leaps: list[tuple[int, int, int]] = []
    gaps: list[int] = []


class _Leap(NamedTuple):
    """It stands once the time has reached `until`."""

    origin: int
    target: int
    until: int


class PartitionClock:
    """One partition's time by the order of its events alone, however they are cut into batches.

    It takes a small step at once. A leap is put to the vote: each event beyond a step is for it,
    and each other event against. Since a run of wrong clocks can win any vote, a leap is then on
    probation for as long as it skipped, up to `reach`. Meanwhile `sure` stays at its origin, and
    if events go on from there, the leap is taken back.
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
        self._leaps: list[_Leap] = []
        self._gaps: deque[int] = deque(maxlen=_GAPS)

    def follow(self, times: Ints, ceiling: int | None = None) -> Ints:
        """Two rows, `time` and `sure`, before each event and after the last.

        No leap passes `ceiling`.
        """
        blocks = range(0, len(times), _BLOCK_EVENTS)
        before = [self._follow(times[at:][:_BLOCK_EVENTS], ceiling) for at in blocks]
        return np.concatenate([*before, np.array([[self.time], [self.sure]])], axis=1)

    @property
    def sure(self) -> int:
        return self._leaps[0].origin if self._leaps else self.time

    @property
    def furthest(self) -> int:
        """The time if no more events came: the last voters count, up to a long gap."""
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
        self.believe()

    def believe(self) -> None:
        self._end_probations(-NEVER)

    def to_state(self) -> ClockState:
        votes = list(self.voters), self._ahead, self._behind
        past = list(self._marks), [leap[:] for leap in self._leaps], list(self._gaps)
        return ClockState(self.time, self.seen, *votes, *past)

    def restore(self, state: ClockState) -> None:
        self.time, self.seen, self.voters = state.time, state.seen, list(state.voters)
        self._ahead, self._behind = state.ahead, state.behind
        self._marks.extend(state.marks)
        self._leaps = [_Leap(*leap) for leap in state.leaps]
        self._gaps.extend(state.gaps)

    def _follow(self, times: Ints, ceiling: int | None) -> Ints:
        clock = np.maximum.accumulate(np.concatenate([[self.time], times]))
        decided = any(leap.until <= clock[-1] for leap in self._leaps)
        if (
            decided
            or self._ahead
            or self._behind
            or (np.abs(times - clock[:-1]) > self._step).any()
        ):
            return self._follow_in_turn(times.tolist(), ceiling)
        self._marks.extend(clock[:-1][-self.seen % _MARK_EVERY :: _MARK_EVERY][-_MARKS:].tolist())
        self.time, self.seen = int(clock[-1]), self.seen + len(times)
        return np.stack([clock[:-1], np.minimum(clock[:-1], self.sure)])

    def _follow_in_turn(self, times: list[int], ceiling: int | None) -> Ints:
        before = []
        for time in times:
            before.append((self.time, self.sure))
            # A long vote would look like a fast pace.
            if self.seen % _MARK_EVERY == 0 and self.time != NEVER and self._ahead < _MARK_EVERY:
                self._marks.append(self.time)
            self.seen += 1
            if ceiling is None or time <= max(ceiling, self.time + self._step):
                self._vote(time)
                if self._leaps:
                    self._end_probations(self.time)
        del self.voters[: -2 * _MOST_VOTES]
        return np.array(before, np.int64).T

    def _vote(self, time: int) -> None:
        lead = time - self.time
        # Events from long ago, such as a backfill's or a stopped clock's, have no say.
        if time < self.sure - HOUR_US:
            return
        if lead < -self._step:
            self._behind = min(self._behind + 1, 2 * _STALL_VOTES)
            if self._behind == 2 * _STALL_VOTES and self._leaps and time >= self.sure - self._step:
                self._go_back(max(time, self.sure))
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
        target = ordered[len(ordered) // 4]
        if self._ahead < self._votes_needed(target, ordered):
            return
        last = max(at for at, time in enumerate(voters) if target - self._step <= time <= target)
        usual = any(4 * abs(target - self.time - gap) <= gap for gap in self._gaps)
        if self.time != NEVER and not usual:
            self._leaps.append(self._leap(self.time, target))
        self.time, self.voters, self._ahead, self._behind = target, [], 0, 0
        for time in voters[last + 1 :]:
            self._vote(time)

    def _leap(self, origin: int, target: int) -> _Leap:
        return _Leap(origin, target, target + min(target - origin, self._reach))

    def _go_back(self, time: int) -> None:
        self._leaps = [
            self._leap(leap.origin, min(leap.target, time))
            for leap in self._leaps
            if leap.origin < time
        ]
        self.time, self.voters, self._ahead, self._behind = time, [], 0, 0

    def _end_probations(self, time: int) -> None:
        ended = [leap for leap in self._leaps if leap.until <= time]
        self._gaps.extend(leap.target - leap.origin for leap in ended)
        self._leaps = [leap for leap in self._leaps if leap not in ended]

    def _votes_needed(self, target: int, ordered: list[int]) -> float:
        """Twice the events that the leap skips at the usual pace, so no one batch can carry it."""
        if len(self._marks) > _MARKS // 4:
            gaps = [later - earlier for earlier, later in pairwise(self._marks)]
            # Less the longest, which may be a night.
            gap = (sum(gaps) - max(gaps)) / ((len(gaps) - 1) * _MARK_EVERY)
        else:
            gap = median_low([later - earlier for earlier, later in pairwise(ordered)] or [0])
        # Times that are whole days show no pace, and the next day is evidence in itself.
        by_the_day = ordered[-1] - ordered[0] > HOUR_US
        most = _LONG_LEAP_VOTES if by_the_day and (not gap or self.time == NEVER) else _MOST_VOTES
        gap = max(gap, 1)
        if self.time == NEVER:
            # No pane can close within the first step, so this wait costs nothing.
            return min(self._step / gap, most)
        enough = min(max(2 * self._step / gap, _LONG_LEAP_VOTES), most)
        return min(2 * (target - self.time) / gap, enough)


class ArrivalsState(Struct):
    offsets: list[int]
    read_at: list[int]


class Arrivals:
    """How far ahead of the wall clock most events are dated, of those read as they arrive."""

    def __init__(self, settings: Settings) -> None:
        # None until it is known. It is 0 for a stream that keeps to the wall clock.
        self.offset: int | None = None
        # Whether it holds still: the stream is on time, or always as late, or in local time.
        self.steady = False
        self._punctual = settings.grace + 2 * SECOND_US
        # Of a sample of events: each one's time less the wall clock, and the wall clock.
        self._offsets: deque[int] = deque(maxlen=_ARRIVALS)
        self._read_at: deque[int] = deque(maxlen=_ARRIVALS)
        self._waiting: list[int] = []

    @property
    def on_time(self) -> bool:
        return self.offset is not None and 0 <= self.offset <= self._punctual

    def add(self, offsets: list[int], now_us: int) -> None:
        self._waiting += offsets
        every = 1
        if len(self._offsets) == _ARRIVALS:
            if not (seconds := min(abs(now_us - self._read_at[-1]) // SECOND_US, 8)):
                return
            every = max(len(self._waiting) // (seconds * _ARRIVALS_PER_SECOND), 1)
        sample = self._waiting[::every]
        self._offsets.extend(sample)
        self._read_at.extend([now_us] * len(sample))
        self._waiting = []
        self._judge()

    def to_state(self) -> ArrivalsState:
        return ArrivalsState(list(self._offsets), list(self._read_at))

    def restore(self, state: ArrivalsState) -> None:
        self._offsets.extend(state.offsets)
        self._read_at.extend(state.read_at)
        self._judge()

    def _judge(self) -> None:
        if not (ordered := sorted(self._offsets)):
            return
        count = len(ordered)
        median = ordered[count // 2]
        # A steady stream stays where it is while a third agree: wrong clocks come in batches.
        # Against fast ones a tenth will do, since too early a time only delays.
        share = 3 if self.steady else 2
        if self.steady and self.offset is not None:
            agreeing = [offset for offset in ordered if abs(offset - self.offset) <= self._punctual]
            share = 10 if median > self.offset + self._punctual else share
            if share * len(agreeing) >= count:
                median = agreeing[len(agreeing) // 2]
        near = bisect_right(ordered, median + RETRY_US) - bisect_right(ordered, median - RETRY_US)
        lasted = self._read_at[-1] - self._read_at[0] >= 4 * RETRY_US
        still = lasted and share * near > count >= ARRIVALS_PER_BATCH
        if abs(median) > self._punctual and not (still or (lasted and count >= _FEWEST_ARRIVALS)):
            self.offset = None
        elif -self._punctual <= median <= WRONG_BY_US:
            # No event comes from the future, so here even a tenth outweigh the rest.
            self.offset = max(ordered[count // 10], 0)
        else:
            self.offset = median
        self.steady = self.on_time or still


def reach(settings: Settings) -> int:
    """How far ahead of the stream an event may be, and still be kept for its pane."""
    return max(settings.window, HOUR_US) + settings.grace + settings.pane

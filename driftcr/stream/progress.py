"""How far one partition's time has come, and which of its events are late or in the future.

An event is judged by the events before it in its own partition. So the verdict is the same
however the partitions interleave, and however they are cut into batches.
"""

from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from statistics import median_low

import numpy as np

from driftcr.data.types import Bools, Ints, State
from driftcr.stream.options import DAY_US, HOUR_US, MINUTE_US, SECOND_US
from driftcr.stream.settings import Settings

COUNT, LATE, FUTURE, WAIT = range(4)
# Before any time, and still far from overflow.
NEVER = -(2**62)

# Events in a row that it takes to believe a leap in time, and a far leap.
_WITNESSES, _FAR_WITNESSES = 8, 32
# A leap that this many later events have not confirmed was a wrong clock.
_PATIENCE = 64
# How far past the wall clock a leap may end: in a stream that keeps to that clock, and in one that
# already runs ahead of it.
_SKEW_US, _LOOSE_SKEW_US = 2 * SECOND_US, 5 * MINUTE_US
# A whole stream in local time can be most of a day ahead of UTC.
_FIRST_SKEW_US = DAY_US


def agree(times: Ints, now_us: int, settings: Settings) -> Bools:
    """Which times are about what the wall clock says."""
    return np.asarray(np.abs(times - now_us) <= settings.grace + MINUTE_US)


@dataclass
class Progress:
    """`time` moves by small steps at once, and by a leap only when several events agree."""

    settings: Settings
    time: int = NEVER
    # Events that were not late, so far.
    seen: int = 0
    # The most that `time` has been ahead of the wall clock.
    lead: int = 0
    # [time, events, seen] of the unbroken run of events that leap ahead of `time`.
    streak: list[list[int]] = field(default_factory=list)
    # [time, seen] of the events too far ahead to count yet.
    waiting: list[list[int]] = field(default_factory=list)

    def to_state(self) -> State:
        return {
            "time": self.time,
            "seen": self.seen,
            "lead": self.lead,
            "streak": list(self.streak),
            "waiting": list(self.waiting),
        }

    @classmethod
    def from_state(cls, settings: Settings, state: State) -> "Progress":
        return cls(settings, *(state[key] for key in ("time", "seen", "lead", "streak", "waiting")))

    @property
    def likely_time(self) -> int:
        """The best guess at the present, which need not be safe enough to close panes by."""
        times = self._plausible()
        return median_low(times) if len(times) > (self.time != NEVER) else self.time

    @property
    def reach(self) -> int:
        """How far ahead an event may be and still be kept for its pane."""
        return max(self.settings.window, HOUR_US) + self._step

    @property
    def _step(self) -> int:
        # One event a whole pane ahead would close a long pane early.
        return self.settings.grace + min(self.settings.pane, MINUTE_US)

    def judge(self, times: Ints, weights: Ints, closed_us: int, now_us: int | None) -> Ints:
        """A verdict on each event that was waiting, and then on each of these."""
        if closed_us > NEVER:
            # The other partitions, or the wall clock, have vouched for this much.
            self.time = max(self.time, closed_us)
        before = np.maximum.accumulate(np.concatenate([[self.time], times]))
        if self.waiting or self.streak or (times > before[:-1] + self._step).any():
            verdicts = self._judge_in_turn(times.tolist(), weights.tolist(), closed_us, now_us)
        else:
            ends = (times // self.settings.pane + 1) * self.settings.pane
            late = ends <= np.maximum(before[:-1] - self.settings.grace, closed_us)
            verdicts = np.where(late, LATE, COUNT)
            self.time = int(before[-1])
            self.seen += int(weights[~late].sum())
        if now_us is not None:
            self.lead = max(self.lead, self.time - now_us)
        return verdicts

    def settle(self, until_us: int, *, final: bool = False) -> Ints:
        """Verdicts on the waiting events, now that time has reached `until_us` without them."""
        otherwise = FUTURE if final else WAIT
        verdicts = [COUNT if time < until_us else otherwise for time, _ in self.waiting]
        self.waiting = [e for e, v in zip(self.waiting, verdicts, strict=True) if v == WAIT]
        return np.array(verdicts, np.int64)

    def finish(self) -> None:
        """No more witnesses will come, so follow the last events as far as they hang together."""
        times = self._plausible()
        stride = 3 * median_low(np.diff(times).tolist()) if len(times) > 2 else 0
        self.time, self.streak = self.likely_time, []
        for time in times:
            if time <= self.time + max(self.reach, stride):
                self.time = max(self.time, time)

    def _plausible(self) -> list[int]:
        """The times of the leap under way, less any far ones that have few witnesses."""
        if self.time == NEVER or sum(events for _, events, _ in self.streak) >= _WITNESSES:
            return [time for time, _, _ in self.streak]
        times = [self.time, *(time for time, _, _ in self.streak)]
        near = takewhile(lambda pair: pair[1] - pair[0] <= self.reach, pairwise(times))
        return [time for _, time in near]

    def _judge_in_turn(
        self, times: list[int], weights: list[int], closed_us: int, now_us: int | None
    ) -> Ints:
        pane, grace, step = self.settings.pane, self.settings.grace, self._step
        verdicts = [WAIT] * len(self.waiting)
        on_time = now_us is not None and agree(np.array(times), now_us, self.settings).any()
        waiting = dict(enumerate(self.waiting))
        for time, weight in zip(times, weights, strict=True):
            if (time // pane + 1) * pane <= max(self.time - grace, closed_us):
                verdicts.append(LATE)
                continue
            if time <= self.time + step:
                self.seen += weight
                self.time, self.streak = max(self.time, time), []
            elif now_us is not None and time > self._latest_possible(now_us, bool(on_time)):
                verdicts.append(FUTURE)
                continue
            else:
                self.seen += weight
                self._leap(time, weight)
                waiting[len(verdicts)] = [time, self.seen]
            verdicts.append(COUNT)
            if waiting:
                self._review(waiting, verdicts)
        self.waiting = list(waiting.values())
        return np.array(verdicts, np.int64)

    def _latest_possible(self, now_us: int, others_on_time: bool) -> int:
        if self.time == NEVER and not others_on_time:
            return now_us + _FIRST_SKEW_US
        if self.time == NEVER:
            return now_us + self._step + MINUTE_US
        present = max(now_us + self.lead, self.time)
        return present + self._step + (_LOOSE_SKEW_US if present > now_us + MINUTE_US else _SKEW_US)

    def _leap(self, time: int, weight: int) -> None:
        recent = [entry for entry in self.streak if self.seen - weight - entry[2] < _PATIENCE]
        self.streak = sorted([*recent, [time, weight, self.seen]])
        witnesses = sum(entry[1] for entry in self.streak)
        while self.streak:
            gap = self.streak[0][0] - self.time
            far = gap > self.reach and self.time != NEVER
            if gap > self._step and witnesses < (_FAR_WITNESSES if far else _WITNESSES):
                return
            reached, events, _ = self.streak.pop(0)
            self.time = max(self.time, reached)
            witnesses -= events

    def _review(self, waiting: dict[int, list[int]], verdicts: list[int]) -> None:
        limit = self.time + self.reach
        for at, (time, seen) in list(waiting.items()):
            if time <= limit:
                verdicts[at] = COUNT
            elif self.seen - seen > _PATIENCE and not any(e[2] == seen for e in self.streak):
                verdicts[at] = FUTURE
            else:
                verdicts[at] = WAIT
                continue
            del waiting[at]

"""From a source's records to sums in the tracker."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from driftcr.daemon.rejects import FirstLook
from driftcr.data.rows import Events, Reject
from driftcr.data.types import State
from driftcr.io.decode import Decoder
from driftcr.io.source import Chunk, SourceStatus
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker

# Record timestamps this close to the wall clock are taken to follow it.
_LIVE_WITHIN_US = 60_000_000
# A busy partition is level with its end only now and then.
_BEHIND_AFTER_S = 60.0
# A partition is idle once it has been quiet for the grace period, within these bounds.
_IDLE_AFTER_S = (2.0, 60.0)


class Activity:
    """The recent past of a source, on a steady clock."""

    def __init__(self, settings: Settings) -> None:
        shortest, longest = _IDLE_AFTER_S
        self._idle_after_s = min(max(settings.grace / 1e6, shortest), longest)
        self._woke_at_s = -math.inf
        self.status = SourceStatus(up=False, partitions=())
        self._now_s = 0.0
        self._quiet_since_s: dict[int, float] = {}
        self._level_at_s: dict[int, float] = {}

    def observe(self, status: SourceStatus, heard_from: Iterable[int], now_s: float) -> None:
        asleep = self.all_quiet(self._idle_after_s / 2)
        self.status = status
        self._now_s = now_s
        self._level_at_s |= dict.fromkeys(status.caught_up, now_s)
        self._quiet_since_s = {p: self._quiet_since_s.get(p, now_s) for p in status.caught_up}
        self._quiet_since_s |= dict.fromkeys(status.caught_up.intersection(heard_from), now_s)
        woke = asleep and not self.all_quiet(self._idle_after_s / 2)
        # Not at every chance, or a trickle of events would hold panes open for good.
        if woke and now_s >= self._woke_at_s + 2 * self._idle_after_s:
            self._woke_at_s = now_s

    @property
    def idle_partitions(self) -> set[int]:
        """Those that no pane should wait for.

        A silence of the whole stream says nothing of one partition: a stalled producer's backlog
        reaches them one by one, and the first must not make the others late.
        """
        if self._now_s - self._woke_at_s < self._idle_after_s:
            return set()
        return self.quiet_partitions(self._idle_after_s)

    def quiet_partitions(self, for_s: float) -> set[int]:
        """Those that have been caught up, with nothing new, for this long."""
        return {p for p, since in self._quiet_since_s.items() if self._now_s - since >= for_s}

    def all_quiet(self, for_s: float) -> bool:
        return 0 < len(self.quiet_partitions(for_s)) == len(self.status.partitions)

    @property
    def behind(self) -> bool:
        """Whether some partition has not been read to its end lately."""
        recently = self._now_s - _BEHIND_AFTER_S
        return self.status.up and any(
            self._level_at_s.get(p, recently) <= recently for p in self.status.partitions
        )


@dataclass(frozen=True)
class Progress:
    """The partitions whose events make up the stream, as `Tracker.advance` takes them."""

    partitions: Collection[int] = (0,)
    idle: Collection[int] = ()
    idle_until_us: int | None = None


@dataclass(frozen=True)
class Upstream:
    """How the stream of events is doing, where the source only brings word of it."""

    rejected: Mapping[str, int]
    incidents: Mapping[str, int]
    quiet: bool
    behind: bool
    problem: str | None


class Intake(Protocol):
    """Turns records into sums, and knows whose time the watermark must wait for."""

    def take(self, chunk: Chunk, tracker: Tracker, now_us: int | None) -> Sequence[Reject]:
        """Add the chunk's good records; `DecoderUnavailableError` means none was added."""

    def progress(self, activity: Activity, now_us: int | None) -> Progress: ...

    def to_hold_back(self, tracker: Tracker) -> Collection[int]:
        """The source's partitions that should wait for the others."""

    def upstream(self) -> Upstream | None: ...

    def to_state(self) -> State: ...

    def restore(self, state: State) -> None:
        """Resume from a checkpoint, which another kind of intake may have written."""


def is_live(time_us: int, now_us: int) -> bool:
    return abs(now_us - int(time_us)) < _LIVE_WITHIN_US


def with_record_times(events: Events, chunk: Chunk, now_us: int) -> Events:
    """Time events by their records' timestamps, or by their arrival where they have none."""
    if chunk.timestamps_us is None:
        return replace(events, times_us=np.full(len(events.rows), now_us))
    stamps = chunk.timestamps_us[events.kept]
    return replace(events, times_us=np.where(stamps < 0, now_us, stamps))


class EventIntake:
    """Takes records that are events."""

    def __init__(
        self,
        decoder: Decoder,
        settings: Settings,
        on_events: Callable[[Events], Events] | None = None,
    ) -> None:
        self._decoder = decoder
        self._first_look = FirstLook(decoder)
        self._settings = settings
        self._on_events = on_events
        self._follows_wall_clock = False

    def take(self, chunk: Chunk, tracker: Tracker, now_us: int | None) -> Sequence[Reject]:
        events = self._decoder.decode(chunk)
        # A replay has no clock, and reports its doubts at the end.
        if now_us is not None:
            self._first_look.after(chunk)
        if not len(events.rows):
            return events.rejects
        if self._settings.timed and events.times_us is None and now_us is not None:
            events = with_record_times(events, chunk, now_us)
            assert events.times_us is not None
            self._follows_wall_clock = is_live(events.times_us[-1], now_us)
        if self._on_events is not None:
            events = self._on_events(events)
        tracker.add(events, partition=chunk.partition if self._settings.timed else 0, now_us=now_us)
        return events.rejects

    def progress(self, activity: Activity, now_us: int | None) -> Progress:
        if not self._settings.timed:
            return Progress()
        partitions, idle = activity.status.partitions, activity.idle_partitions
        # Only a stream stamped with the present may be carried through a silence by the clock.
        carried = self._follows_wall_clock and 0 < len(idle) == len(partitions)
        return Progress(partitions, idle, now_us if carried else None)

    def to_hold_back(self, tracker: Tracker) -> Collection[int]:
        return tracker.ahead()

    def upstream(self) -> None:
        """The source's records are the events themselves."""

    def to_state(self) -> State:
        return {"follows_wall_clock": self._follows_wall_clock}

    def restore(self, state: State) -> None:
        same_clock = self._settings.time_field is None
        self._follows_wall_clock = same_clock and state.get("follows_wall_clock", False)

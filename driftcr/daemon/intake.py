"""From a source's records to sums in the tracker."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from driftcr.daemon.examples import Examples
from driftcr.daemon.rejects import FirstLook
from driftcr.data.rows import Events, Reject
from driftcr.data.types import State
from driftcr.io.decode import Decoder
from driftcr.io.source import Chunk, SourceStatus
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker
from driftcr.stream.watermark import Reading

# A busy partition is level with its end only now and then.
_BEHIND_AFTER_S = 60.0


class Activity:
    """The recent past of a source, on a steady clock."""

    def __init__(self) -> None:
        self.status = SourceStatus(up=False, partitions=())
        self._now_s = 0.0
        self._quiet_since_s: dict[int, float] = {}
        self._level_at_s: dict[int, float] = {}

    def observe(self, status: SourceStatus, heard_from: Iterable[int], now_s: float) -> None:
        self.status = status
        self._now_s = now_s
        self._level_at_s |= dict.fromkeys(status.caught_up, now_s)
        self._quiet_since_s = {p: self._quiet_since_s.get(p, now_s) for p in status.caught_up}
        self._quiet_since_s |= dict.fromkeys(status.caught_up.intersection(heard_from), now_s)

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
class Upstream:
    """How the stream of events is doing, where the source only brings word of it."""

    rejected: Mapping[str, int]
    incidents: Mapping[str, int]
    quiet: bool
    behind: bool
    problem: str | None


class Intake(Protocol):
    """Turns records into sums, and knows whose time the watermark must wait for."""

    # Events that were filtered out on purpose.
    skipped: int

    def take(self, chunk: Chunk, tracker: Tracker, now_us: int | None) -> Sequence[Reject]:
        """Add the chunk's good records; `DecoderUnavailableError` means none was added."""

    def reading(self, activity: Activity, now_us: int | None) -> Reading | None:
        """How the events' partitions stand, for the watermark."""

    def to_hold_back(self, tracker: Tracker) -> Collection[int]:
        """The source's partitions that should wait for the others."""

    def upstream(self) -> Upstream | None: ...

    def to_state(self) -> State: ...

    def restore(self, state: State) -> None:
        """Resume from a checkpoint, which another kind of intake may have written."""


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
        examples: Examples | None = None,
    ) -> None:
        self.examples = examples
        self._decoder = decoder
        self._first_look = FirstLook(decoder)
        self._settings = settings
        self._on_events = on_events
        self._on_arrival_time = False
        self.skipped = 0

    def take(self, chunk: Chunk, tracker: Tracker, now_us: int | None) -> Sequence[Reject]:
        rejects: list[Reject] = []
        for events in self._decoder.read(chunk):
            self._add(events, chunk, tracker, now_us)
            rejects += events.rejects
            self.skipped += events.skipped
        # A replay has no clock, and reports its doubts at the end.
        if now_us is not None:
            self._first_look.after(chunk)
        return rejects

    def _add(self, events: Events, chunk: Chunk, tracker: Tracker, now_us: int | None) -> None:
        if self._settings.timed and events.times_us is None and now_us is not None:
            events = with_record_times(events, chunk, now_us)
            self._on_arrival_time = chunk.timestamps_us is None
        if self._on_events is not None and len(events.rows):
            events = self._on_events(events)
        if self.examples is not None:
            self.examples.offer(chunk, events, tracker)
        tracker.add(events, partition=chunk.partition if self._settings.timed else 0, now_us=now_us)

    def reading(self, activity: Activity, now_us: int | None) -> Reading | None:
        if now_us is None or not self._settings.timed:
            return None
        status = activity.status
        # On arrival time, no unread event can be older than now.
        level = status.partitions if self._on_arrival_time else status.caught_up
        caught_up = dict.fromkeys(level, now_us - round(status.confirmed_age_s * 1e6))
        unreadable = status.unreadable if status.up else status.partitions
        return Reading(now_us, status.partitions, caught_up, unreadable, status.ended)

    def to_hold_back(self, tracker: Tracker) -> Collection[int]:
        return tracker.ahead()

    def upstream(self) -> None:
        """The source's records are the events themselves."""

    def to_state(self) -> State:
        return {"skipped": self.skipped}

    def restore(self, state: State) -> None:
        self.skipped = state.get("skipped", 0)

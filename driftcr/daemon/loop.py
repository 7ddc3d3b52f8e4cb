"""One turn of the loop that `run` and `replay` share: read, add up, close panes."""

import logging
from collections import deque
from collections.abc import Callable

from driftcr.daemon.activity import Activity
from driftcr.daemon.clock import Clock
from driftcr.daemon.intake import Intake, Upstream
from driftcr.daemon.rejects import RejectTally
from driftcr.data.types import State
from driftcr.io.decode import DecoderUnavailableError
from driftcr.io.source import Chunk, Source
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker
from driftcr.stream.view import Update

log = logging.getLogger(__name__)

_RETRY_AFTER_S = 1.0
# Closing panes has a fixed cost, so a replay lets this many sums gather first.
_GATHER_ROWS = 256


class Loop:
    """Without a clock, as in a replay, results depend on the input alone."""

    def __init__(
        self,
        reference: Reference,
        settings: Settings,
        source: Source,
        build_intake: Callable[[Reference], Intake],
        clock: Clock | None,
    ) -> None:
        self.source = source
        self.tracker = Tracker(reference, settings)
        self.activity = Activity(settings)
        self.rejects = RejectTally(source.name, logged=clock is not None)
        # Why records that have been read cannot be counted yet, if they cannot.
        self.blocked_by: str | None = None
        self._build_intake = build_intake
        self._intake = build_intake(reference)
        self._clock = clock
        self._latest_us = 0
        self._uncounted: deque[Chunk] = deque()

    def turn(self, timeout_s: float, *, estimates: bool = False) -> list[Update]:
        """Count what the source has. Returns the alarms, and the estimates if asked for."""
        if not self._uncounted:
            self._uncounted.extend(self.source.poll(timeout_s))
        heard_from = [chunk.partition for chunk in self._uncounted]
        now_us = self._now_us()
        self._count(now_us)
        if self._uncounted:
            return []
        steady_s = self._clock.steady_s() if self._clock else 0.0
        self.activity.observe(self.source.status(), heard_from, steady_s)
        if heard_from and self._clock is None and self.tracker.open_rows < _GATHER_ROWS:
            return []
        progress = self._intake.progress(self.activity, now_us)
        if not progress.partitions:
            return []
        updates = self.tracker.advance(
            progress.partitions, progress.idle, progress.idle_until_us, estimates=estimates
        )
        self.source.hold_back(self._intake.to_hold_back(self.tracker))
        return updates

    @property
    def ended(self) -> bool:
        return self.activity.status.ended

    @property
    def upstream(self) -> Upstream | None:
        return self._intake.upstream()

    def to_state(self) -> State:
        """Sums and the position that they reach. They agree only while nothing blocks the loop."""
        assert not self._uncounted
        return {
            "position": self.source.position(),
            "tracker": self.tracker.to_state(),
            "intake": self._intake.to_state(),
            "rejected": dict(self.rejects.totals),
        }

    def start(self, state: State | None) -> None:
        """Resume from `to_state`, or make a first start."""
        if state is not None:
            self._adopt(self.tracker.reference, state["tracker"], state["intake"])
            self.rejects.totals.update(state["rejected"])
        self.source.seek(None if state is None else state["position"])

    def change_reference(self, reference: Reference) -> None:
        """Go on from here with another reference. If it does not fit, nothing changes."""
        self._adopt(reference, self.tracker.to_state(), self._intake.to_state())

    def _adopt(self, reference: Reference, tracker_state: State, intake_state: State) -> None:
        tracker, notices = Tracker.restore(reference, self.tracker.settings, tracker_state)
        intake = self._build_intake(reference)
        intake.restore(intake_state)
        self.tracker, self._intake = tracker, intake
        if notices:
            log.warning("%s", " ".join(notices))

    def _now_us(self) -> int | None:
        if self._clock is None:
            return None
        # A wall clock that is set back must not make arrivals late.
        self._latest_us = max(self._latest_us, int(self._clock.wall_s() * 1e6))
        return self._latest_us

    def _count(self, now_us: int | None) -> None:
        while self._uncounted:
            chunk = self._uncounted[0]
            try:
                rejects = self._intake.take(chunk, self.tracker, now_us)
            except DecoderUnavailableError as error:
                if self._clock is None:
                    raise
                self.blocked_by = str(error)
                log.error("Waiting, with nothing skipped: %s", error)
                self._clock.sleep(_RETRY_AFTER_S)
                return
            self.rejects.add(chunk, rejects)
            self._uncounted.popleft()
        self.blocked_by = None

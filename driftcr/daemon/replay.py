"""The daemon's loop over a finished file, with no clock: the same input gives the same results."""

from collections.abc import Iterator, Sequence

from driftcr.daemon.intake import EventIntake
from driftcr.daemon.loop import Loop
from driftcr.daemon.past_labels import JoinedLabels, WholeLabels
from driftcr.daemon.recorder import Recorder
from driftcr.daemon.reviews import Reviews
from driftcr.data.rows import Events
from driftcr.data.types import State
from driftcr.evaluation.audit import Audit
from driftcr.io.decode import Decoder
from driftcr.io.results import Result
from driftcr.io.source import Source
from driftcr.model.reference import Reference
from driftcr.serve.history import History
from driftcr.serve.snapshot import Health, Snapshot
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm, Update

_POLL_S = 1.0


class Replay:
    """`audited` needs a decoder that reads labels. `charted` fills `history` for a report."""

    def __init__(
        self,
        reference: Reference,
        settings: Settings,
        source: Source,
        decoder: Decoder,
        *,
        audited: bool,
        charted: bool,
        labels: JoinedLabels | WholeLabels | None = None,
        reviews: Reviews | None = None,
    ) -> None:
        self.alarms: list[Alarm] = []
        self.history = History(report=True)
        self._audit: Audit | None = None
        # The audit must wait until the tracker has chosen its window.
        self._unaudited: list[Events] | None = [] if audited else None
        self._labels = labels
        self._recorder = Recorder(self.history) if charted else None
        intake = EventIntake(decoder, settings, self._with_labels, reviews=reviews)
        self._loop = Loop(reference, settings, source, lambda _: intake, None)
        self._loop.past_labels = labels if isinstance(labels, JoinedLabels) else None
        self.rejects = self._loop.events.rejects

    def run(self, *, estimates: bool) -> Iterator[Sequence[Result]]:
        """Yields alarms as they come, and the estimates too if asked for."""
        estimates = estimates or self._unaudited is not None
        self._loop.tracker.watcher = self._recorder.watch if self._recorder else None
        self._loop.start(None)
        if self._labels:
            self._labels.start(self._loop.tracker)
        while not self._loop.ended:
            updates = self._record(self._loop.turn(_POLL_S, estimates=estimates))
            yield [*updates, *self._loop.reviews()]
        tracker = self._loop.tracker
        if self._loop.past_labels and tracker.closed_until is not None:
            self._loop.past_labels.admit(tracker.closed_until + tracker.settings.pane)
        yield [*self._record(tracker.flush(estimates=estimates)), *self._loop.reviews(at_end=True)]

    def audit_summary(self) -> State | None:
        return self._audit.summary() if self._audit else None

    def snapshot(self, name: str) -> Snapshot:
        tracker = self._loop.tracker
        view = tracker.view()
        if self._recorder:
            self._recorder.look(tracker, view)
        rejected = {**self.rejects.totals, **view.dropped}
        health = Health(
            self._loop.events.source.name,
            rejected,
            skipped=self._loop.skipped,
            review=self._loop.review_list,
        )
        return Snapshot(name, tracker.reference, tracker.settings, view, health)

    def _with_labels(self, events: Events) -> Events:
        labelled = events
        if isinstance(self._labels, JoinedLabels):
            labelled, events = self._labels.label(events)
        if self._unaudited is not None:
            self._unaudited.append(labelled)
            self._catch_up()
        return events

    def _catch_up(self) -> None:
        tracker = self._loop.tracker
        if self._unaudited is not None and not tracker.choosing:
            self._audit = self._audit or Audit(tracker.reference, tracker.settings)
            while self._unaudited:
                self._audit.add(self._unaudited.pop(0))

    def _record(self, updates: list[Update]) -> list[Update]:
        alarms = [update for update in updates if isinstance(update, Alarm)]
        self.alarms += alarms
        self._catch_up()
        if self._audit:
            self._audit.record(updates)
        if self._recorder:
            truth = self._audit.true_shares if self._audit else None
            self._recorder.record(self._loop.tracker, alarms, truth=truth)
        return updates

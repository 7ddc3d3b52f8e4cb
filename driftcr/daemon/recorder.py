"""Fills the history as panes close, so that a backlog or a replay is charted like live traffic."""

from collections.abc import Callable, Mapping, Sequence

from driftcr.labels.live_audit import SegmentAudit
from driftcr.model.estimate import Estimate
from driftcr.monitor.newest import Newest, find_newest
from driftcr.monitor.tracker import Run, Tracker
from driftcr.monitor.view import StreamView
from driftcr.serve.causes import moved_fields
from driftcr.serve.history import History
from driftcr.serve.series import Sample
from driftcr.stream.settings import Settings
from driftcr.stream.view import WHOLE_STREAM, Alarm, SegmentView, Update

# Windows overlap, so a segment's chart loses little by this, and thin traffic saves most solves.
_SEGMENT_POINTS_PER_WINDOW = 5

Truth = Callable[[Estimate], Mapping[str, float] | None]


class Recorder:
    """The tracker calls `watch`. The loop's owner calls `record` after each turn."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._samples: list[Sample] = []
        self._sampled_at: dict[str | None, int] = {}
        self._looked_at: dict[str, object] = {}
        # The audits whose truth is charted. None where each pane has its own, as in a replay.
        self._charted: Mapping[str, SegmentAudit] | None = {}

    def watch(self, tracker: Tracker, run: Run) -> None:
        settings = tracker.settings
        step = max(settings.window_panes // _SEGMENT_POINTS_PER_WINDOW, 1)
        alarmed = {(alarm.segment, settings.pane_ending(alarm.time)) for alarm in run.alarms}
        chosen = []
        for row, (name, pane) in enumerate(zip(run.segments, run.panes, strict=True)):
            due = name == WHOLE_STREAM or self._sampled_at.get(name) != pane // step
            if due or (name, pane) in alarmed:
                self._sampled_at[name] = pane // step
                chosen.append(row)
        if len(self._sampled_at) > 2 * settings.max_segments + 2:
            self._sampled_at.clear()
        baselines: dict[object, Mapping[str, float] | None] = {}
        for row, estimate in zip(chosen, run.solve(chosen), strict=True):
            if estimate is not None:
                key = run.segments[row], run.panes[row] // step if settings.season else None
                if key not in baselines:
                    baselines[key] = tracker.baseline_at(estimate)
                self._samples.append(Sample(estimate, baselines[key], run.sums[row].copy()))

    def record(
        self,
        tracker: Tracker,
        updates: Sequence[Update],
        now_s: float | None = None,
        truth: Truth | None = None,
    ) -> None:
        samples, self._samples = self._samples, []
        if truth is not None:
            self._charted = None
            samples = [sample._replace(truth=truth(sample.estimate)) for sample in samples]
        alarms = [update for update in updates if isinstance(update, Alarm)]
        if samples or alarms:
            self.history.record(tracker.reference, tracker.settings, samples, alarms, now_s)

    def look(self, tracker: Tracker, view: StreamView, now_s: float | None = None) -> None:
        """Find the newest shares of the whole stream and of segments in alarm.

        They stay as they are while no event comes, when the window only drains.
        """
        self.note_truth(tracker.settings, view)
        watched = {WHOLE_STREAM} | {alarm.segment for alarm in view.firing}
        newest = {name: old for name, old in self.history.past().newest.items() if name in watched}
        self._looked_at = {name: self._looked_at.get(name) for name in newest}
        for segment in view.segments:
            if segment.name in watched and segment.estimate is not None:
                shown = tracker.reference.fingerprint, segment.estimate.time, segment.window_events
                if self._looked_at.get(segment.name) != shown:
                    self._looked_at[segment.name] = shown
                    if found := find_newest(tracker, segment, newest.get(segment.name), now_s):
                        newest[segment.name] = found
                        self._note_fields(tracker, view, segment, found)
        self.history.record_newest(newest)

    def note_truth(self, settings: Settings, view: StreamView) -> None:
        if view.labels is None or self._charted is None:
            return
        for name, audit in view.labels.audits.items():
            if audit.truth and audit is not self._charted.get(name):
                self.history.record_truth(name, audit.times, audit.truth, settings.window)
        self._charted = view.labels.audits

    def _note_fields(
        self, tracker: Tracker, view: StreamView, segment: SegmentView, newest: Newest
    ) -> None:
        for alarm in view.firing if segment.misfit_alarm else ():
            if (alarm.segment, alarm.kind) == (segment.name, "misfit") and segment.estimate:
                sample = Sample(segment.estimate, segment.baseline)
                fields = moved_fields(tracker.reference, tracker.settings, sample, 3, newest.sketch)
                if fields:
                    self.history.record_fields(alarm, fields)

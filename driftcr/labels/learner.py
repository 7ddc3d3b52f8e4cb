"""Takes in late labels, and corrects estimates by them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from driftcr.data.classes import class_index
from driftcr.data.rows import Events
from driftcr.data.types import Ints
from driftcr.data.values import match_classes
from driftcr.labels import selection
from driftcr.labels.blend import HISTORY, USUAL_LAG, Blend, Unaided
from driftcr.labels.evidence import Evidence
from driftcr.labels.live_audit import LabelsView, SegmentAudit, audit_segment
from driftcr.labels.periods import Ended, Periods, PeriodsState, Series
from driftcr.labels.readings import Labels, Readings
from driftcr.labels.rectifier import learn_rectifier
from driftcr.model.derived import Rectifier
from driftcr.model.reference import Reference
from driftcr.model.solver import Solutions
from driftcr.stream.panes import number_segments
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.view import OVERFLOW

NO_LABEL = -1
OUTCOMES = (
    "learned",
    "repeated",
    "corrected",
    "no_event",
    "early",
    "ambiguous",
    "not_sampled",
    "too_old",
    "new_class",
    "blank",
)

# Fewer labels than this say less about a segment than its unlabelled events do.
_FEWEST_LABELS = 50
_NEW_CLASSES_NAMED, _LONGEST_NAME = 20, 80
_DELAY_HALF_LIFE_LABELS = 10_000


# A segment, the period of a window, and the newest period whose labels that window may use.
_Key = tuple[str, int, int]


@dataclass
class _Correction:
    """What one segment's labels say of the windows of one period."""

    evidence: Evidence
    # Periods whose labels were left out: since they favour some events, or are not all there yet.
    selective: int
    unfinished: int
    blend: Blend | None
    rectifier: Rectifier | None
    # Made when it is first asked for.
    audit: SegmentAudit | None = None


class LearnerState(Struct):
    identity: tuple[str, int]
    outcomes: dict[str, int]
    new_classes: dict[str, int]
    periods: PeriodsState
    last_label: int | None
    age_sum: float
    age_count: float


class Learner:
    """With a `delay`, as in a replay, no label is used until so long after its event."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        self.readings = Readings(reference)
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))
        self.new_classes: Counter[str] = Counter()
        self._reference, self._settings = reference, settings
        classes, self._unlabelled = reference.classes, None
        if settings.unlabelled is not None:
            (name,) = match_classes([settings.unlabelled], classes)
            self._unlabelled = class_index(str(name), classes, "unlabelled")
        self._delay = settings.label_delay or 0
        self._wait_periods = -(-max(settings.label_wait, self._delay) // settings.window)
        # Enough to wait for a label, and to replay a past in which labels took as long.
        kept = 2 * self._wait_periods + HISTORY
        self._periods = Periods(settings, len(classes), self.readings.width, kept, self._unlabelled)
        self._trimmed_at: int | None = None
        # The stream's time when a label last came.
        self._last_label: int | None = None
        # The total age of labels and their number, both exponentially weighted.
        self._age_sum = self._age_count = 0.0
        self._corrections: dict[_Key, _Correction | None] = {}

    def class_indexes(self, labels: Sequence[str | None]) -> Ints:
        """NO_LABEL for a blank, and K for a class that the reference lacks, which is noted."""
        classes, names = self._reference.classes, list(dict.fromkeys(labels))
        known = {None: NO_LABEL} | {name: index for index, name in enumerate(classes)}
        found = (known.get(name, len(classes)) for name in match_classes(names, classes))
        indexes = dict(zip(names, found, strict=True))
        if len(classes) in indexes.values():
            self._note_new([str(name) for name in labels if indexes[name] == len(classes)])
        found_all = np.fromiter(map(indexes.__getitem__, labels), np.int64, len(labels))
        self.outcomes["blank"] += int((found_all == NO_LABEL).sum())
        return found_all

    def add_events(self, events: Events, times: Ints, now: int | None) -> None:
        """Learn from whole events that have labels."""
        classes = self.class_indexes(events.labels or [None] * len(times))
        names, segments = number_segments(events.segments, len(times))
        some = classes != NO_LABEL
        readings = self.readings.of_rows(events.rows.take(some))
        weights = np.ones(some.sum()) if events.weights is None else events.weights[some]
        self.add(Labels(times[some], names, segments[some], classes[some], readings, weights), now)

    def add(self, labels: Labels, now: int | None) -> None:
        """`now` is the stream's time, or its row number."""
        periods = labels.times // self._settings.window
        timely = np.ones(len(periods), bool)
        if (current := self._periods.current) is not None:
            timely = periods >= current - self._periods.kept
            self.outcomes["too_old"] += int((~timely & (labels.weights > 0)).sum())
        self.outcomes["learned"] += int(np.sign(labels.weights[timely]).sum())
        if not timely.any():
            return
        self._corrections.clear()
        self._note_arrival(labels.times[timely & (labels.weights > 0)], now)
        self._periods.add_labels(labels, periods, timely)

    def observe(self, rows: Closed, names: Sequence[str | None]) -> None:
        """Take in closed panes. `names` are the live segments, by index."""
        # Trimming waits for the next call, so that the estimates of these panes come first.
        if (current := self._periods.current) is not None and current != self._trimmed_at:
            self._trimmed_at = current
            self._keep_corrections(lambda period: period >= current)
            self._periods.trim()
        self._read_windows(self._periods.add_panes(rows, names), reported=True)

    def preview(self, rows: Closed, names: Sequence[str | None]) -> "Learner":
        """This learner as it would be, were these open panes closed. It takes no labels."""
        last_period = rows.panes.max() // self._settings.window_panes
        if not self._periods.labels or last_period == self._periods.current:
            return self
        ahead = copy(self)
        ahead._periods, ahead._corrections = self._periods.fork(), {}
        ahead._read_windows(ahead._periods.add_panes(rows, names), reported=False)
        return ahead

    def correct(self, solved: Solutions, whose: Iterable[tuple[str, int]]) -> Solutions:
        """Correct the solutions of windows. `whose` gives each one's segment and last pane."""
        if not self._periods.labels:
            return solved
        together: dict[_Key, list[int]] = {}
        for row, (name, pane) in enumerate(whose):
            together.setdefault(self._key(name, pane), []).append(row)
        unaided = [solved.events, solved.posterior, solved.mix]
        unaided += [solved.ratios, solved.lower, solved.upper]
        ratios, lower, upper = solved.ratios.copy(), solved.lower.copy(), solved.upper.copy()
        rectifier = Rectifier.none(*ratios.shape) if solved.derived_model else None
        for key, rows in together.items():
            if (correction := self._correction(key)) and correction.blend:
                windows = Unaided(*(column[rows] for column in unaided))
                _, period, _ = key
                staleness = self._staleness(period, correction)
                ratios[rows], lower[rows], upper[rows] = correction.blend.correct(
                    windows, staleness
                )
                if rectifier and correction.rectifier:
                    rectifier.put(rows, correction.rectifier, staleness)
        return replace(solved, ratios=ratios, lower=lower, upper=upper, rectifier=rectifier)

    @property
    def far_ahead(self) -> bool:
        return self._periods.far_ahead

    def forget(self, names: Sequence[str]) -> None:
        """Of segments that have expired."""
        self._periods.forget(names)
        self._corrections.clear()

    def view(self, names: Iterable[str], pane: int, now: int | None) -> LabelsView:
        audits: dict[str, SegmentAudit] = {}
        for name in names:
            key = self._key(name, pane)
            if (correction := self._correction(key)) is None:
                continue
            if correction.audit is None:
                correction.audit = audit_segment(
                    correction.evidence,
                    self._reference.classes,
                    self._settings,
                    correcting=correction.blend is not None,
                    selective=correction.selective,
                    unfinished=correction.unfinished,
                )
            audits[name] = correction.audit
        return LabelsView(
            outcomes=dict(self.outcomes),
            new_classes=dict(self.new_classes),
            delay=self._age_sum / self._age_count if self._age_count else None,
            silence=None
            if now is None or self._last_label is None
            else max(now - self._last_label, 0),
            audits=audits,
        )

    def to_state(self) -> LearnerState:
        return LearnerState(
            identity=self._identity,
            outcomes=dict(self.outcomes),
            new_classes=dict(self.new_classes),
            periods=self._periods.to_state(),
            last_label=self._last_label,
            age_sum=self._age_sum,
            age_count=self._age_count,
        )

    def restore(self, state: LearnerState, *, sums: bool) -> list[str]:
        """`sums` says that the stream's own were kept. Returns notices of what was not."""
        self.outcomes.update(state.outcomes)
        if not sums or state.identity != self._identity:
            lost = "What the labels taught does not carry over: the correction starts again."
            return [lost] if state.periods.labels else []
        self.new_classes.update(state.new_classes)
        self._periods.restore(state.periods)
        self._last_label = state.last_label
        self._age_sum, self._age_count = state.age_sum, state.age_count
        return []

    @property
    def _identity(self) -> tuple[str, int]:
        return self._reference.fingerprint, self._settings.window

    def _note_new(self, names: list[str]) -> None:
        self.outcomes["new_class"] += len(names)
        for name, count in Counter(name[:_LONGEST_NAME] for name in names).items():
            if name in self.new_classes or len(self.new_classes) < _NEW_CLASSES_NAMED:
                self.new_classes[name] += count

    def _note_arrival(self, times: Ints, now: int | None) -> None:
        if not len(times):
            return
        now = int(times.max()) if now is None else now
        # Labels that are read before their events count as of their own time, if it is not absurd.
        ahead = times[times <= now + self._periods.kept * self._settings.window].max(initial=now)
        last = int(ahead) + self._delay
        self._last_label = last if self._last_label is None else max(last, self._last_label)
        ages = np.maximum(now - times, self._delay)
        decay = 0.5 ** (len(ages) / _DELAY_HALF_LIFE_LABELS)
        self._age_sum = decay * self._age_sum + float(ages.sum(dtype=float))
        self._age_count = decay * self._age_count + len(ages)

    def _read_windows(self, ended: list[Ended], *, reported: bool) -> None:
        """Keep what these periods read as without labels, and what was `reported` with them."""
        fewest = self._settings.min_events
        ended = [each for each in ended if each.events >= fewest and each.segment != OVERFLOW]
        if not ended:
            return
        periods, names, counts, sums = (np.array(column) for column in zip(*ended, strict=True))
        self._keep_corrections(lambda period: period <= periods[0])
        solved = self._reference.solver.solve(counts, sums, self._settings.tolerance)
        reading = self.readings.of_sums(counts, sums)
        rows = {name: np.flatnonzero(names == name) for name in set(names.tolist())}
        for name, own in rows.items():
            columns = {
                "events": counts[own],
                "reading": reading[own],
                "estimate": solved.ratios[own],
                "mix": solved.mix[own],
                "reported": np.zeros((len(own), 3, len(solved.classes))),
            }
            self._periods.windows.setdefault(name, Series()).add(periods[own], columns)
        if not reported:
            return
        ends = (periods + 1) * self._settings.window_panes - 1
        shown = self.correct(solved, zip(names.tolist(), ends.tolist(), strict=True))
        bounds = np.stack([shown.ratios, shown.lower, shown.upper], axis=1)
        for name, own in rows.items():
            self._periods.windows[name].add(periods[own], {"reported": bounds[own]})

    def _key(self, name: str, pane: int) -> _Key:
        settings = self._settings
        period = pane // settings.window_panes
        wait = self._delay if self._unlabelled is None else max(self._delay, settings.label_wait)
        now = (pane + 1) * settings.pane
        if self._unlabelled is not None and self._last_label is not None:
            # While the labels' source may be down, a missing label says nothing.
            now = min(now, self._last_label + settings.window)
        return name, period, min((now - wait) // settings.window, period) - 1

    def _keep_corrections(self, wanted: Callable[[int], bool]) -> None:
        self._corrections = {
            (name, period, newest): correction
            for (name, period, newest), correction in self._corrections.items()
            if wanted(period)
        }

    def _correction(self, key: _Key) -> _Correction | None:
        if key not in self._corrections:
            self._corrections[key] = self._learn(*key)
        return self._corrections[key]

    def _learn(self, name: str, period: int, newest: int) -> _Correction | None:
        evidence = self._periods.evidence(name, newest)
        if evidence is None:
            return None
        waiting = evidence.periods + self._wait_periods >= period
        unfinished = selection.unfinished(evidence, ~waiting)
        evidence = evidence.take(~unfinished)
        selective = selection.selective(evidence)
        evidence = evidence.take(~selective)
        blend = rectifier = None
        if evidence.labels.sum() >= _FEWEST_LABELS:
            lag = period - int(evidence.periods[-1])
            recent = evidence.take(slice(-HISTORY * max(lag // USUAL_LAG, 1), None))
            blend = Blend(recent, lag, self._reference.solver.shares, self.readings.class_means)
            if model := self._reference.solver.derived_model:
                rectifier = learn_rectifier(model, recent, self.readings.blocks["attribution"], lag)
        return _Correction(evidence, int(selective.sum()), int(unfinished.sum()), blend, rectifier)

    def _staleness(self, period: int, correction: _Correction) -> float:
        """0 while labels come, and nearly 1 once they have been silent for many times their lag."""
        if self._last_label is None:
            return 0.0
        last = min(self._last_label // self._settings.window, period)
        patience = 2 * max(last - int(correction.evidence.periods[-1]), USUAL_LAG)
        return float(1 - 0.5 ** (max(period - last - patience, 0) / patience))

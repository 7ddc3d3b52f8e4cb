"""Late labels, added up by period, segment and class, and the estimates that they correct.

A period is a window that ends at a multiple of the window's length: periods lie back to back.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from driftcr.data.rows import Events
from driftcr.data.types import Bools, Floats, Floats32, Ints, State
from driftcr.data.values import match_classes
from driftcr.errors import InputError, quote, suggest
from driftcr.labels import selection
from driftcr.labels.blend import HISTORY, USUAL_LAG, Blend, Windows
from driftcr.labels.hindsight import learn_hindsight
from driftcr.labels.live_audit import LabelsView, SegmentAudit, audit_segment
from driftcr.labels.readings import Readings
from driftcr.labels.series import Evidence, Series
from driftcr.model.figures import Hindsight
from driftcr.model.reference import Reference
from driftcr.model.solver import Solutions
from driftcr.stream.panes import group, number_segments
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.view import OVERFLOW, WHOLE_STREAM

NO_LABEL = -1
OUTCOMES = (
    "learned",
    "repeated",
    "corrected",
    "no_event",
    "early",
    "not_sampled",
    "too_old",
    "new_class",
    "blank",
)

# Fewer labels than this say less about a segment than its unlabelled events do.
_FEWEST_LABELS = 50
# Past the newest periods, only as many are kept as fit in this many numbers.
_NEWEST_PERIODS = 128
_NUMBERS, _NUMBERS_PER_SEGMENT = 1_000_000, 50_000
_NEW_CLASSES_NAMED, _LONGEST_NAME = 20, 80
_DELAY_HALF_LIFE_LABELS = 10_000

# Of periods that have ended: the period, a segment, and its events and sums.
_Finished = list[tuple[int, str, int, Floats]]


@dataclass(frozen=True)
class Labels:
    """Labelled events. `times` are row numbers on a row clock, and `segments` index `names`.

    `classes` is K for one that the reference lacks. A label stands for `weights` events, and a
    negative weight takes a label back.
    """

    times: Ints
    names: Sequence[str]
    segments: Ints
    classes: Ints
    readings: Floats32
    weights: Floats


@dataclass
class Lesson:
    """What one segment's labels teach, for the windows of one period."""

    evidence: Evidence
    # Periods whose labels were left out: since they favour some events, or are not all there yet.
    selective: int
    unfinished: int
    blend: Blend | None
    hindsight: Hindsight | None
    # Made when it is first asked for.
    audit: SegmentAudit | None = None


class Learner:
    """With a `delay`, as in a replay, no label is used until so long after its event."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        self.readings = Readings(reference)
        self.outcomes = Counter(dict.fromkeys(OUTCOMES, 0))
        self.new_classes: Counter[str] = Counter()
        self._reference, self._settings = reference, settings
        self._unlabelled = _class_index(settings.unlabelled, reference.classes)
        self._delay = settings.label_delay or 0
        self._wait_periods = -(-max(settings.label_wait, self._delay) // settings.window)
        self._windows: dict[str, Series] = {}
        self._labels: dict[str, Series] = {}
        # The period that is being filled, its last pane, and each segment's events and sums in it.
        self._period: int | None = None
        self._trimmed_at: int | None = None
        self._open: dict[str, tuple[int, Floats]] = {}
        # The stream's time when a label last came, and a fading sum and count of labels' ages.
        self._heard: int | None = None
        self._ages = np.zeros(2)
        self._lessons: dict[tuple[str, int, int], Lesson | None] = {}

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
        readings, weights = self.readings.of_rows(events.rows.take(some)), np.ones(some.sum())
        self.add(Labels(times[some], names, segments[some], classes[some], readings, weights), now)

    def add(self, labels: Labels, now: int | None) -> None:
        """`now` is the stream's time, or its row number."""
        periods = labels.times // self._settings.window
        timely = np.ones(len(periods), bool)
        if self._period is not None:
            timely = periods >= self._period - self._kept_periods
            self.outcomes["too_old"] += int((~timely & (labels.weights > 0)).sum())
        self.outcomes["learned"] += int(np.sign(labels.weights[timely]).sum())
        if not timely.any():
            return
        self._lessons.clear()
        self._hear(labels.times[timely & (labels.weights > 0)], now)
        self._add_to(WHOLE_STREAM, labels, periods, np.flatnonzero(timely))
        if set(labels.names) == {WHOLE_STREAM}:
            return
        order = np.flatnonzero(timely)[np.argsort(labels.segments[timely], kind="stable")]
        for rows in np.split(order, np.flatnonzero(np.diff(labels.segments[order])) + 1):
            name = labels.names[labels.segments[rows[0]]]
            room = len(self._labels) < 2 * self._settings.max_segments + 2
            if name != WHOLE_STREAM and (room or name in self._labels or name in self._open):
                self._add_to(name, labels, periods, rows)

    def observe(self, rows: Closed, names: Sequence[str | None]) -> None:
        """Take in closed panes. `names` are the live segments, by index."""
        if self._period != self._trimmed_at:
            self._trim()
        self._finish(self._fill(rows, names), reported=True)

    def preview(self, rows: Closed, names: Sequence[str | None]) -> "Learner":
        """This learner as it would be, were these open panes closed. It takes no labels."""
        if not self._labels or rows.panes.max() // self._settings.window_panes == self._period:
            return self
        ahead = copy(self)
        ahead._windows = {
            name: Series.from_state(s.to_state()) for name, s in self._windows.items()
        }
        ahead._open, ahead._lessons = dict(self._open), {}
        ahead._finish(ahead._fill(rows, names), reported=False)
        return ahead

    def correct(
        self, solved: Solutions, sums: Floats, whose: Iterable[tuple[str, int]]
    ) -> Solutions:
        """The solutions of windows, in the labels' light. Each has a segment and a last pane."""
        if not self._labels:
            return solved
        together: dict[tuple[str, int, int], list[int]] = {}
        for row, (name, pane) in enumerate(whose):
            together.setdefault(self._key(name, pane), []).append(row)
        unaided = [solved.events, solved.posterior, solved.mix]
        unaided += [solved.ratios, solved.lower, solved.upper]
        ratios, lower, upper = solved.ratios.copy(), solved.lower.copy(), solved.upper.copy()
        hindsight = Hindsight.none(*ratios.shape) if solved.figure_model else None
        for key, rows in together.items():
            if (lesson := self._lesson(key)) and lesson.blend:
                windows = Windows(*(column[rows] for column in unaided))
                staleness = self._staleness(key[1], lesson)
                ratios[rows], lower[rows], upper[rows] = lesson.blend.correct(windows, staleness)
                if hindsight and lesson.hindsight:
                    hindsight.put(rows, lesson.hindsight, staleness)
        return replace(solved, ratios=ratios, lower=lower, upper=upper, hindsight=hindsight)

    @property
    def far_ahead(self) -> bool:
        """Whether the labels of periods that have not come will soon have no room."""
        periods = self._labels.get(WHOLE_STREAM, Series()).periods
        ahead = len(periods) if self._period is None else (periods > self._period).sum()
        return bool(ahead > self._kept_periods // 4)

    def lesson(self, name: str, pane: int) -> Lesson | None:
        """What the labels teach about a segment's window that ends at this pane."""
        return self._lesson(self._key(name, pane))

    def forget(self, names: Sequence[str]) -> None:
        """Of segments that have expired."""
        for name in names:
            for kept in (self._windows, self._labels, self._open):
                kept.pop(name, None)
        self._lessons.clear()

    def _trim(self) -> None:
        """Drop what is too old to matter, once the estimates that could use it have been made."""
        assert self._period is not None
        self._trimmed_at = self._period
        self._lessons = {key: v for key, v in self._lessons.items() if key[1] >= self._period}
        for kept in (self._windows, self._labels):
            for name, series in list(kept.items()):
                series.keep(self._worth_keeping(name, series.periods))
                if not len(series):
                    del kept[name]

    def view(self, names: Iterable[str], pane: int, now: int | None) -> LabelsView:
        audits: dict[str, SegmentAudit] = {}
        for name in names:
            key = self._key(name, pane)
            if (lesson := self._lesson(key)) is None:
                continue
            if lesson.audit is None:
                lesson.audit = audit_segment(
                    lesson.evidence,
                    self._reference.classes,
                    self._settings,
                    correcting=lesson.blend is not None,
                    selective=lesson.selective,
                    unfinished=lesson.unfinished,
                )
            audits[name] = lesson.audit
        return LabelsView(
            outcomes=dict(self.outcomes),
            new_classes=dict(self.new_classes),
            delay=float(self._ages[0] / self._ages[1]) if self._ages[1] else None,
            silence=None if now is None or self._heard is None else max(now - self._heard, 0),
            audits=audits,
        )

    def to_state(self) -> State:
        return {
            "identity": self._identity,
            "outcomes": dict(self.outcomes),
            "new_classes": dict(self.new_classes),
            "windows": {name: series.to_state() for name, series in self._windows.items()},
            "labels": {name: series.to_state() for name, series in self._labels.items()},
            "period": self._period,
            "open": {name: {"events": n, "sums": sums} for name, (n, sums) in self._open.items()},
            "heard": self._heard,
            "ages": self._ages.copy(),
        }

    def restore(self, state: State, *, sums: bool) -> list[str]:
        """`sums` says that the stream's own were kept. Returns notices of what was not."""
        self.outcomes.update(state["outcomes"])
        if not sums or state["identity"] != self._identity:
            lost = "What the labels taught does not carry over: the correction starts again."
            return [lost] if state["labels"] else []
        self._heard, self._ages = state["heard"], state["ages"].copy()
        self.new_classes.update(state["new_classes"])
        self._windows = {name: Series.from_state(s) for name, s in state["windows"].items()}
        self._labels = {name: Series.from_state(s) for name, s in state["labels"].items()}
        self._period = state["period"]
        self._open = {name: (item["events"], item["sums"]) for name, item in state["open"].items()}
        return []

    @property
    def _identity(self) -> list[str | int]:
        return [self._reference.fingerprint, self._settings.window]

    @property
    def _kept_periods(self) -> int:
        """Enough to wait for a label, and to play again a past in which labels took as long."""
        return 2 * self._wait_periods + HISTORY

    def _worth_keeping(self, name: str, periods: Ints) -> Bools:
        assert self._period is not None
        classes, width = len(self._reference.classes), self.readings.width
        numbers = (classes + 3) * (width + 6) * self._kept_periods
        # An odd stride does not fall in step with the hours of a day.
        stride = numbers // (_NUMBERS if name == WHOLE_STREAM else _NUMBERS_PER_SEGMENT) | 1
        ages = self._period - periods
        sampled = (ages <= _NEWEST_PERIODS) | (periods % stride == 0)
        # Labels may come before their events, but times that are far ahead must not pile up.
        ahead = (np.cumsum(ages < 0) > self._kept_periods) & (self._settings.label_delay is None)
        return np.asarray(sampled & (ages <= self._kept_periods) & ~ahead)

    def _note_new(self, names: list[str]) -> None:
        self.outcomes["new_class"] += len(names)
        for name, count in Counter(name[:_LONGEST_NAME] for name in names).items():
            if name in self.new_classes or len(self.new_classes) < _NEW_CLASSES_NAMED:
                self.new_classes[name] += count

    def _hear(self, times: Ints, now: int | None) -> None:
        if not len(times):
            return
        now = int(times.max()) if now is None else now
        # Labels that are read ahead of their events show that they have come so far, within reason.
        ahead = times[times <= now + self._kept_periods * self._settings.window].max(initial=now)
        heard = int(ahead) + self._delay
        self._heard = heard if self._heard is None else max(heard, self._heard)
        ages = np.maximum(now - times, self._delay)
        self._ages *= 0.5 ** (len(ages) / _DELAY_HALF_LIFE_LABELS)
        self._ages += ages.sum(dtype=float), len(ages)

    def _add_to(self, name: str, labels: Labels, periods: Ints, rows: Ints) -> None:
        classes = len(self._reference.classes) + 1
        distinct, places = np.unique(periods[rows], return_inverse=True)
        weights, readings = labels.weights[rows], labels.readings[rows].astype(float).T
        count, cells = len(distinct), places * classes + labels.classes[rows]
        sums = [np.bincount(cells, weights * column, count * classes) for column in readings]
        squares = [np.bincount(places, weights * column**2, count) for column in readings]
        columns = {
            "labels": np.bincount(places, np.sign(weights), count),
            "counts": np.bincount(cells, weights, count * classes).reshape(count, classes),
            "sums": np.stack(sums, axis=1).reshape(count, classes, -1),
            "squares": np.stack(squares, axis=1),
        }
        self._labels.setdefault(name, Series()).add(distinct, columns)

    def _fill(self, rows: Closed, names: Sequence[str | None]) -> _Finished:
        periods = rows.panes // self._settings.window_panes
        first, groups = group(periods, rows.indexes, len(names))
        counts = np.bincount(groups, rows.counts).astype(np.int64).tolist()
        order = np.argsort(groups, kind="stable")
        sums = np.add.reduceat(rows.sums[order], np.searchsorted(groups[order], range(len(first))))
        finished: _Finished = []
        for at, row in enumerate(first.tolist()):
            if periods[row] != self._period:
                finished += [(self._period or 0, n, *item) for n, item in self._open.items()]
                self._period, self._open = int(periods[row]), {}
            name = str(names[rows.indexes[row]])
            count, total = self._open.get(name, (0, 0))
            self._open[name] = count + counts[at], total + sums[at]
        return finished

    def _finish(self, finished: _Finished, *, reported: bool) -> None:
        fewest = self._settings.min_events
        finished = [item for item in finished if item[2] >= fewest and item[1] != OVERFLOW]
        if not finished:
            return
        periods, names, counts, sums = (np.array(column) for column in zip(*finished, strict=True))
        self._lessons = {key: v for key, v in self._lessons.items() if key[1] <= periods[0]}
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
            self._windows.setdefault(name, Series()).add(periods[own], columns)
        if not reported:
            return
        ends = (periods + 1) * self._settings.window_panes - 1
        said = self.correct(solved, sums, zip(names.tolist(), ends.tolist(), strict=True))
        bounds = np.stack([said.ratios, said.lower, said.upper], axis=1)
        for name, own in rows.items():
            self._windows[name].add(periods[own], {"reported": bounds[own]})

    def _key(self, name: str, pane: int) -> tuple[str, int, int]:
        """The segment, the pane's period, and the newest period whose labels may be used."""
        settings = self._settings
        period = pane // settings.window_panes
        wait = self._delay if self._unlabelled is None else max(self._delay, settings.label_wait)
        now = (pane + 1) * settings.pane
        if self._unlabelled is not None and self._heard is not None:
            # Silence is no label while the labels' source may be down.
            now = min(now, self._heard + settings.window)
        return name, period, min((now - wait) // settings.window, period) - 1

    def _lesson(self, key: tuple[str, int, int]) -> Lesson | None:
        if key not in self._lessons:
            self._lessons[key] = self._learn(*key)
        return self._lessons[key]

    def _learn(self, name: str, period: int, newest: int) -> Lesson | None:
        evidence = self._evidence(name, newest)
        if evidence is None:
            return None
        waiting = evidence.periods + self._wait_periods >= period
        unfinished = selection.unfinished(evidence, ~waiting)
        evidence = evidence.take(~unfinished)
        selective = selection.selective(evidence)
        evidence = evidence.take(~selective)
        blend = hindsight = None
        if evidence.labels.sum() >= _FEWEST_LABELS:
            lag = period - int(evidence.periods[-1])
            recent = evidence.take(slice(-HISTORY * max(lag // USUAL_LAG, 1), None))
            blend = Blend(recent, lag, self._reference.solver.shares, self.readings.class_means)
            if model := self._reference.solver.figure_model:
                hindsight = learn_hindsight(model, recent, self.readings.blocks["attribution"], lag)
        return Lesson(evidence, int(selective.sum()), int(unfinished.sum()), blend, hindsight)

    def _evidence(self, name: str, newest: int) -> Evidence | None:
        windows, labels = self._windows.get(name), self._labels.get(name)
        if windows is None or labels is None:
            return None
        places = np.minimum(np.searchsorted(labels.periods, windows.periods), len(labels) - 1)
        matched = labels.periods[places] == windows.periods
        usable = windows.periods <= newest
        if self._unlabelled is None:
            usable &= matched & (labels.columns["labels"][places] > 0.5)
        else:
            # Labels may have begun after the events did, or not have been read this far yet.
            whole = self._labels[WHOLE_STREAM].periods
            usable &= (windows.periods >= whole[0]) & (windows.periods <= whole[-1])
        if not usable.any():
            return None
        sums = {column: values[places[usable]] for column, values in labels.columns.items()}
        for values in sums.values():
            values[~matched[usable]] = 0
        seen = {column: values[usable] for column, values in windows.columns.items()}
        evidence = Evidence(windows.periods[usable], **seen, **sums)
        return evidence if self._unlabelled is None else evidence.completed(self._unlabelled)

    def _staleness(self, period: int, lesson: Lesson) -> float:
        """0 while labels come, and nearly 1 once they have been silent for many times their lag."""
        if self._heard is None:
            return 0.0
        heard = min(self._heard // self._settings.window, period)
        patience = 2 * max(heard - int(lesson.evidence.periods[-1]), USUAL_LAG)
        return float(1 - 0.5 ** (max(period - heard - patience, 0) / patience))


def _class_index(name: str | None, classes: Sequence[str]) -> int | None:
    if name is None:
        return None
    matched = match_classes([name], classes)[0]
    if matched not in classes:
        raise InputError(
            f"unlabelled names {quote(name)}, which is not a class of the reference."
            + suggest(name, classes)
        )
    return classes.index(matched)

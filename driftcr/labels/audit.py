"""Estimates and alarms, checked against labels that have since arrived."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from driftcr.data.rows import Events
from driftcr.data.types import State
from driftcr.labels.labelled import LabelTracker, Truth
from driftcr.model.estimate import Estimate
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.view import WHOLE_STREAM, Alarm, Update

_SCORE = 1.96
_ROUNDING = 1e-9

# The first and last pane of each spell of shift alarm, by segment and class.
_Spells = defaultdict[tuple[str, str | None], list[list[float]]]


@dataclass
class _Errors:
    windows: int = 0
    total: float = 0.0
    largest: float = 0.0
    covered: float = 0.0

    def add(self, estimate: Estimate, truth: Truth) -> None:
        labelled, classes = sum(truth.classes), len(truth.classes)
        self.windows += 1
        for (name, ratio), count in zip(estimate.ratios.items(), truth.classes, strict=True):
            share = count / labelled
            # Labels for only some of the events leave the truth itself uncertain.
            doubt = _SCORE * math.sqrt(share * (1 - share) * (1 / labelled - 1 / truth.events))
            edge = estimate.upper[name] if share > ratio else estimate.lower[name]
            self.covered += (
                abs(share - ratio) <= math.hypot(edge - ratio, doubt) + _ROUNDING
            ) / classes
            self.total += abs(share - ratio) / classes
            self.largest = max(self.largest, abs(share - ratio))

    def mean(self, total: float) -> float | None:
        return total / self.windows if self.windows else None


class Audit:
    """Give it the events that the tracker gets, with their labels, and the tracker's updates.

    A true shift is one that the same monitor would have found from the labels themselves.
    """

    def __init__(self, reference: Reference, settings: Settings) -> None:
        self._settings, self._classes = settings, reference.classes
        self._labels = LabelTracker(reference, settings)
        self._events = 0
        self._whole, self._segments = _Errors(), _Errors()
        self._true: _Spells = defaultdict(list)
        self._raised: _Spells = defaultdict(list)
        # The first panes of alarms that the labels cannot check, or plainly bear out.
        self._unchecked: set[tuple[str, str | None, float]] = set()
        self._borne_out: set[tuple[str, str | None, float]] = set()
        self._misfit_alarms = 0
        self._recorded_until = -math.inf

    def add(self, events: Events) -> None:
        truths = self._labels.truths
        for key in [key for key in truths if key[1] < self._recorded_until]:
            del truths[key]
        self._events += len(events.rows)
        self._labels.add(events)
        self._note_true(self._labels.advance())

    def record(self, updates: Iterable[Update]) -> None:
        for update in updates:
            if isinstance(update, Alarm):
                self._record_alarm(update)
            elif truth := self._truth(update):
                (self._whole if update.segment == WHOLE_STREAM else self._segments).add(
                    update, truth
                )
            if update.time is not None:
                self._recorded_until = self._settings.pane_ending(update.time)

    def true_shares(self, estimate: Estimate) -> dict[str, float] | None:
        """The labels' shares in the window of a recent estimate, if it holds enough of them."""
        return self._shares(truth) if (truth := self._truth(estimate)) else None

    def summary(self) -> State:
        """Errors are absolute, in shares; what could not be measured is None."""
        raised, false = self._unmatched(self._raised, self._true)
        shifts, missed = self._unmatched(self._true, self._raised)
        unchecked = self._unchecked.intersection(false)
        return {
            "events": self._events,
            "labelled_events": self._labels.labelled,
            "unknown_labels": self._labels.unknown,
            "windows": self._whole.windows,
            "mean_error": self._whole.mean(self._whole.total),
            "largest_error": self._whole.largest if self._whole.windows else None,
            "coverage": self._whole.mean(self._whole.covered),
            "segment_mean_error": self._segments.mean(self._segments.total),
            "segment_coverage": self._segments.mean(self._segments.covered),
            "shift_alarms": raised,
            "false_alarms": len(set(false) - unchecked - self._borne_out),
            "unchecked_alarms": len(unchecked),
            "true_shifts": shifts,
            "missed_alarms": len(missed),
            "misfit_alarms": self._misfit_alarms,
        }

    def _truth(self, update: Update) -> Truth | None:
        if update.time is None:
            return None
        pane = self._settings.pane_ending(update.time)
        if self._labels.is_open(pane):
            # The tracker has been flushed.
            self._note_true(self._labels.flush())
        truth = self._labels.truths.get((update.segment, pane))
        return truth if truth and sum(truth.classes) >= self._settings.min_events else None

    def _shares(self, truth: Truth) -> dict[str, float]:
        labelled = sum(truth.classes)
        return {name: n / labelled for name, n in zip(self._classes, truth.classes, strict=True)}

    def _record_alarm(self, alarm: Alarm) -> None:
        if alarm.class_name is None:
            self._misfit_alarms += alarm.firing
            return
        self._note(self._raised, alarm)
        if not alarm.firing:
            return
        pane = self._settings.pane_ending(alarm.time)
        truth, usual = self._truth(alarm), self._labels.baseline_in(alarm.segment, pane)
        if truth is None or usual is None:
            self._unchecked.add((alarm.segment, alarm.class_name, pane))
            return
        # Sparse labels may show a move plainly, and yet be too few for an alarm of their own.
        share, before = self._shares(truth)[alarm.class_name], usual[alarm.class_name]
        moved = (share - before) * math.copysign(1, alarm.estimate - alarm.baseline)
        noise = math.sqrt(2 * max(before * (1 - before), share * (1 - share)) / sum(truth.classes))
        if moved > self._settings.tolerance.width(before) + _SCORE * noise:
            self._borne_out.add((alarm.segment, alarm.class_name, pane))

    def _note_true(self, updates: list[Update]) -> None:
        for update in updates:
            if isinstance(update, Alarm):
                self._note(self._true, update)

    def _note(self, spells: _Spells, alarm: Alarm) -> None:
        own, pane = spells[alarm.segment, alarm.class_name], self._settings.pane_ending(alarm.time)
        if alarm.firing:
            own.append([pane, math.inf])
        elif own:
            own[-1][1] = pane

    def _unmatched(
        self, spells: _Spells, others: _Spells
    ) -> tuple[int, list[tuple[str, str | None, float]]]:
        """How many spells there are, and those that none of the others comes within a window of."""
        window = self._settings.window_panes
        alone = [
            (*key, first)
            for key, own in spells.items()
            for first, last in own
            if not any(a <= last + window and first <= b + window for a, b in others.get(key, ()))
        ]
        return sum(map(len, spells.values())), alone

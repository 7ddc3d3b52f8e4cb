"""The monitor that instant labels would allow: the same panes and tests, on each event's class."""

from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple, cast

import numpy as np

from driftcr.data.rows import Events, Rows
from driftcr.data.types import Floats, Ints
from driftcr.data.values import match_classes
from driftcr.model.readout import Readout
from driftcr.model.reference import Reference
from driftcr.model.tolerance import Tolerance
from driftcr.stream.panes import PaneSums
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker
from driftcr.stream.view import Update

_UNLABELLED, _UNKNOWN = -1, -2


class Truth(NamedTuple):
    """A window's events, and how many of them are labelled as each class."""

    events: int
    classes: list[float]


class LabelTracker(Tracker):
    """Reports alarms only. `truths` gains the window of each (segment, pane) that closes."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        model = _Labels(reference.solver.shares)
        stand_in = SimpleNamespace(classes=reference.classes, embedding=model, solver=model)
        super().__init__(
            cast(Reference, stand_in), replace(settings, learns=False, label_delay=None)
        )
        self.truths: dict[tuple[str | None, int], Truth] = {}
        self.labelled = self.unknown = 0

    def add(self, events: Events, *, partition: int = 0, now_us: int | None = None) -> None:
        classes = self.reference.classes
        numbers = {None: _UNLABELLED} | {name: number for number, name in enumerate(classes)}
        labels = match_classes(events.labels or [None] * len(events.rows), classes)
        codes = np.array([numbers.get(label, _UNKNOWN) for label in labels], np.float32)
        self.labelled += int((codes >= 0).sum())
        self.unknown += int((codes == _UNKNOWN).sum())
        rows = Rows(codes[:, None], np.zeros((len(codes), 0), bool))
        labelled = Events(rows, events.kept, times_us=events.times_us, segments=events.segments)
        super().add(labelled, partition=partition, now_us=now_us)

    def is_open(self, pane: int) -> bool:
        last = self._segments.last_pane
        return pane >= self._inlet.closed and (last is None or pane > last)

    def _run(self, part: PaneSums, ages: Ints, estimates: bool) -> list[Update]:
        rows, names = self._segments.place(part, ages), self._segments.names
        counts, sums = self._windows.push(rows)
        keys = zip([names[slot] for slot in rows.slots.tolist()], rows.panes.tolist(), strict=True)
        self.truths.update(zip(keys, map(Truth, counts.tolist(), sums.tolist()), strict=True))
        labelled = rows.sums.sum(axis=1).astype(np.int64)
        if not (some := labelled > 0).any():
            return []
        rows = Closed(rows.panes, rows.ages, rows.slots, labelled, rows.sums).take(some)
        alarms = self._detector.step(rows, names)
        self._note(alarms)
        return [*alarms]


class _Labels:
    """Plays embedding and solver: an event's features are its class, so nothing is uncertain."""

    def __init__(self, shares: Floats) -> None:
        self.shares, self.width = shares, len(shares)
        self.residual_variance, self.watched = np.ones((self.width, 1)), 1
        self.checks = SimpleNamespace(means=np.eye(self.width), variances=self.residual_variance)

    def sum_groups(self, rows: Rows, groups: Ints, count: int) -> Floats:
        codes = rows.values[:, 0].astype(np.int64)
        cells = np.bincount((groups * self.width + codes)[codes >= 0], None, count * self.width)
        return cells.reshape(count, self.width).astype(np.float64)

    def readout(self, mix: Floats) -> Readout:
        none, exact = np.zeros(self.width), np.zeros((self.width, self.width))
        return Readout(np.eye(self.width), none, exact, exact, np.full(self.width, 1e12), none)

    def solve(self, counts: Floats, sums: Floats, tolerance: Tolerance) -> SimpleNamespace:
        return SimpleNamespace(ratios=sums / counts[:, None])

    def residuals(self, counts: Floats, sums: Floats) -> Floats:
        return np.zeros((len(counts), 1))

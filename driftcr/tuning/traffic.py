"""What a history says of its traffic: the rate, the disorder, and any daily or weekly cycle."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftcr.data.rows import Events, Rows
from driftcr.data.types import Floats, Ints
from driftcr.data.values import match_classes
from driftcr.model.reference import Reference
from driftcr.model.tolerance import Tolerance
from driftcr.stream.durations import DAY_US, HOUR_US, MINUTE_US, SECOND_US

# A cycle counts if the other cycles predict this much of each one's variance.
_CYCLE_EXPLAINS = 0.2
_GRAINS = (DAY_US, HOUR_US, MINUTE_US, SECOND_US)


@dataclass(frozen=True)
class Traffic:
    """Events in time order. `times` are row numbers unless `timed`.

    `labels` are class numbers, or -1. `lateness` is how far behind the newest event all but a
    thousandth of them came.
    """

    reference: Reference
    rows: Rows
    times: Ints
    segments: list[str | None] | None
    labels: Ints
    timed: bool
    lateness: int

    @classmethod
    def of(cls, reference: Reference, batches: Sequence[Events]) -> "Traffic":
        events = Events.join(batches)
        rows, segments, timed = events.rows, events.segments, events.times_us is not None
        times = np.arange(len(rows)) if events.times_us is None else events.times_us
        names = events.labels or [None] * len(rows)
        numbers: dict[str | None, int] = {name: at for at, name in enumerate(reference.classes)}
        labels = np.array([numbers.get(n, -1) for n in match_classes(names, reference.classes)])
        # A stray date, such as 1970, would stretch the history over nothing.
        early, late = np.quantile(times, [0.01, 0.99])
        sane = np.flatnonzero((times >= 2 * early - late) & (times <= 2 * late - early))
        lateness = np.quantile(np.maximum.accumulate(times[sane]) - times[sane], 0.999)
        order = sane[np.argsort(times[sane], kind="stable")]
        ordered = [segments[at] for at in order.tolist()] if segments else None
        return cls(
            reference, rows.take(order), times[order], ordered, labels[order], timed, int(lateness)
        )

    @cached_property
    def grain(self) -> int:
        """The unit in which the times are given: a pane cannot usefully be shorter."""
        if not self.timed:
            return 1
        return next(
            (unit for unit in _GRAINS if not ((self.times - self.times[0]) % unit).any()), 1
        )

    @property
    def span(self) -> int:
        return int(self.times[-1] - self.times[0]) + self.grain

    @property
    def labelled(self) -> bool:
        """Whether the labels are enough to judge by."""
        return bool((self.labels >= 0).mean() >= 0.1)

    def events_in(self, length: int) -> float:
        """In the median one of the stretches of this length that have any."""
        return float(np.median(np.unique(self.times // length, return_counts=True)[1]))

    def shares(self, length: int) -> tuple[Ints, Floats, Floats]:
        """Stretches of this length that have events: their numbers, counts and shares.

        The shares are the labels' if there are enough, and else the estimator's.
        """
        numbers, groups = np.unique(self.times // length, return_inverse=True)
        if not self.labelled:
            counts = np.bincount(groups).astype(np.float64)
            sums = self.reference.embedding.sum_groups(self.rows, groups, len(numbers))
            return numbers, counts, self.reference.solver.solve(counts, sums, Tolerance()).ratios
        classes, known = len(self.reference.classes), self.labels >= 0
        cells = np.bincount((groups * classes + self.labels)[known], None, len(numbers) * classes)
        cells = cells.reshape(-1, classes)
        counts = cells.sum(axis=1).astype(np.float64)
        return numbers, counts, cells / np.maximum(counts, 1)[:, None]

    def cycles(self) -> tuple[int | None, int | None]:
        """The cycle of the rate and that of the mix: a day, a week or None."""
        of_rate = of_mix = None
        for cycle, slot in ((DAY_US, HOUR_US), (7 * DAY_US, DAY_US)):
            if not self.timed or self.span < 2 * cycle or self.grain > slot:
                continue
            numbers, counts = np.unique(self.times // slot, return_counts=True)
            every = np.arange(numbers[0], numbers[-1] + 1)
            rates = np.bincount(numbers - numbers[0], counts).astype(np.float64)[:, None]
            if _repeats(every, np.ones(len(every)), rates, cycle // slot):
                of_rate = cycle
            if _repeats(*self.shares(slot), cycle // slot):
                of_mix = cycle
        return of_rate, of_mix


def _repeats(numbers: Ints, weights: Floats, values: Floats, slots: int) -> bool:
    """Whether a slot's values, less their cycle's mean, are predicted by the other cycles."""

    def totals(groups: Ints, of: Floats) -> tuple[Floats, Floats]:
        sums = np.zeros((groups.max() + 1, of.shape[1]))
        np.add.at(sums, groups, weights[:, None] * of)
        return sums[groups], np.bincount(groups, weights).astype(np.float64)[groups, None]

    sums, mass = totals((numbers - numbers[0]) // slots, values)
    moves = values - sums / np.maximum(mass, 1e-9)
    sums, mass = totals(numbers % slots, moves)
    predicted = (sums - weights[:, None] * moves) / np.maximum(mass - weights[:, None], 1e-9)
    left, total = (weights @ (each**2).sum(axis=1) for each in (moves - predicted, moves))
    return bool(left < (1 - _CYCLE_EXPLAINS) * total)

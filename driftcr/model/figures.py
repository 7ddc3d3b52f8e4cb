"""The figures beyond the shares: a classifier's performance, and the classes' amounts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.amounts import Totals
from driftcr.model.attribution import Attribution
from driftcr.model.performance import Confusion, Range

# How far drift moves a log odds ratio and a log mean amount, and the drift that has half that
# variance. Larger ones widen the intervals in benchmarks/quality.py for little more coverage.
_ODDS_DRIFT, _MEAN_DRIFT, _HALF_DRIFT = 1.0, 0.35, 0.005
# The part of that variance which stays with labels: past errors do not predict all drift.
_DRIFT_WITH_LABELS = 0.15
# Places along the second axis of a `Hindsight`. In `shifts`, the means take two.
ODDS, MEANS = 0, 1


class Hindsight(NamedTuple):
    """What late labels add, for G windows.

    `shifts` (G, 3, K) add to the log odds ratios, and to the log means of gains and of losses.
    `variances` (G, 2, K) are those of the odds and the means, and count by `trust` (G, 2, 1),
    from 0 to 1. `known` (G, 1) is the share of events whose class the reference has.
    """

    shifts: Floats
    variances: Floats
    trust: Floats
    known: Floats

    @classmethod
    def none(cls, windows: int, classes: int) -> "Hindsight":
        shifts, variances = np.zeros((windows, 3, classes)), np.zeros((windows, 2, classes))
        return cls(shifts, variances, np.zeros((windows, 2, 1)), np.ones((windows, 1)))

    def put(self, windows: list[int], one: "Hindsight", staleness: float) -> None:
        """Give some windows the hindsight of `one`. `staleness` nears 1 once labels stop."""
        for own, given in zip(self, one, strict=True):
            own[windows] = given
        self.trust[windows] *= 1 - staleness

    def variance(self, which: int, sampled: Floats, drifted: Floats) -> Floats:
        """Without labels it is `sampled` + `drifted`. Once they stop, their shifts are in doubt."""
        learned = self.variances[:, which] + _DRIFT_WITH_LABELS * drifted
        stale = np.maximum(sampled + drifted + self.shifts[:, which] ** 2, learned)
        trust = self.trust[:, which]
        return np.asarray(trust * learned + (1 - trust) * stale)


@dataclass(frozen=True)
class FigureModel:
    """Each class's `means` (K, width) of the attribution, from `rows` (K,) unseen rows."""

    attribution: Attribution
    means: Floats
    rows: Floats

    @cached_property
    def _by_class(self) -> dict[str, Floats]:
        return self.attribution.split(self.means)

    def confusion(self, means: Floats) -> Confusion:
        return Confusion(self.attribution.split(means), self._by_class, self.rows)

    def totals(self, means: Floats) -> Totals:
        return Totals(self.attribution.split(means), self._by_class, self.rows)

    def read(
        self,
        events: Floats,
        means: Floats,
        shares: Range,
        drift: Floats,
        hindsight: Hindsight | None = None,
    ) -> "Figures":
        """For windows with these `means` (G, width) of the attribution, and this `drift` (G,)."""
        learned = hindsight or Hindsight.none(*shares.value.shape)
        drifting = (drift / (drift + _HALF_DRIFT))[:, None]
        ranges: dict[str, Range] = {}
        predicted = amounted = None
        if self.attribution.predicts:
            table = self.confusion(means)
            predicted = events * table.covered[:, 0]
            true = Range(
                *(table.among_covered(each * learned.known, shares.value) for each in shares)
            )
            variance = learned.variance(ODDS, table.reference_variance, _ODDS_DRIFT**2 * drifting)
            odds = table.odds(shares.value) + learned.shifts[:, ODDS]
            ranges |= table.figures(events, true, odds, variance)
        if (unit := self.attribution.unit) is not None:
            totals = self.totals(means)
            amounted = events * means[:, self.attribution.parts["present"]].sum(axis=1)
            variance = learned.variance(MEANS, totals.reference_variance, _MEAN_DRIFT**2 * drifting)
            lifts = learned.shifts[:, MEANS:].swapaxes(0, 1)
            found = totals.figures(events, shares, lifts, variance)
            ranges["amounts"] = Range(*(each * events[:, None] * unit for each in found))
        return Figures(ranges, events, predicted, amounted)


@dataclass(frozen=True)
class Figures:
    """`ranges` by their names in an Estimate, and how many `events` (G,) had each column."""

    ranges: dict[str, Range]
    events: Floats
    with_prediction: Floats | None
    with_amount: Floats | None

    def of(self, window: int, classes: Sequence[str]) -> dict[str, Any]:
        """An Estimate's fields. A figure that no event had the column for is left out."""
        found: dict[str, Any] = {}
        counted = {"prediction": self.with_prediction, "amount": self.with_amount}
        having = {role: round(n[window]) for role, n in counted.items() if n is not None}
        for role, count in having.items():
            found[f"without_{role}"] = max(int(self.events[window]) - count, 0)
        for name, ends in self.ranges.items():
            if having["amount" if name == "amounts" else "prediction"]:
                for key, values in zip((name, f"{name}_lower", f"{name}_upper"), ends, strict=True):
                    own = values[window].tolist()
                    found[key] = own if name == "accuracy" else dict(zip(classes, own, strict=True))
        return found

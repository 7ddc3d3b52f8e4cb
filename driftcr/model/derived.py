"""Estimates derived from the shares: a classifier's performance, and the classes' amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.amounts import Totals
from driftcr.model.attribution import Attribution
from driftcr.model.performance import Confusion, Interval
from driftcr.model.sampling import of_share, of_total

# How far drift moves a log odds ratio and a log mean amount, and the drift that has half that
# variance. Larger ones widen the intervals in benchmarks/quality.py for little more coverage.
_ODDS_DRIFT, _MEAN_DRIFT, _HALF_DRIFT = 1.0, 0.35, 0.005
# The part of that variance which stays with labels: past errors do not predict all drift.
_DRIFT_WITH_LABELS = 0.15


class Rectifier(NamedTuple):
    """What late labels have measured, for G windows.

    `shifts` (G, 2, K) add to the log means of gains and of losses. Their `variances` (G, K) count
    by `credibility` (G, 1), from 0 to 1. `known` (G, 1) is the share of events whose class the
    reference has. `rates` (G, 2 K) are the precisions and then the false omission rates, within
    `margins`; they are NaN without labels.
    """

    shifts: Floats
    variances: Floats
    credibility: Floats
    known: Floats
    rates: Floats
    margins: Floats

    @classmethod
    def none(cls, windows: int, classes: int) -> "Rectifier":
        shifts, variances = np.zeros((windows, 2, classes)), np.zeros((windows, classes))
        rates, margins = np.full((2, windows, 2 * classes), np.nan)
        return cls(shifts, variances, np.zeros((windows, 1)), np.ones((windows, 1)), rates, margins)

    def put(self, windows: list[int], one: "Rectifier", staleness: float) -> None:
        """Give some windows the rectifier `one`. `staleness` nears 1 once labels stop."""
        for own, given in zip(self, one, strict=True):
            own[windows] = given
        self.credibility[windows] *= 1 - staleness

    def variance(self, sampled: Floats, drifted: Floats) -> Floats:
        """Without labels it is `sampled` + `drifted`. Once they stop, their shifts may be error."""
        learned = self.variances + _DRIFT_WITH_LABELS * drifted
        stale = np.maximum(sampled + drifted + self.shifts.swapaxes(0, 1) ** 2, learned)
        return np.asarray(self.credibility * learned + (1 - self.credibility) * stale)


@dataclass(frozen=True)
class DerivedModel:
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

    def unusable_predictions(self, events: int, sums: Floats) -> float | None:
        """The share that is missing or names no class, beyond what any mix and chance explain."""
        if not self.attribution.predicts:
            return None
        usable = np.clip(self._by_class["predicted"].sum(axis=1).min(), 0, 1)
        margin = 3 * np.sqrt(usable * (1 - usable) * (1 / events + 1 / self.rows.min()))
        found = self.attribution.split(sums)["predicted"].sum() / events
        return round(max(float(usable - margin - found), 0.0), 6)

    def read(
        self,
        events: Floats,
        means: Floats,
        shares: Interval,
        drift: Floats,
        rectifier: Rectifier | None = None,
    ) -> "DerivedEstimates":
        """For windows with these `means` (G, width) of the attribution, and this `drift` (G,)."""
        learned = rectifier or Rectifier.none(*shares.value.shape)
        drifting = (drift / (drift + _HALF_DRIFT))[:, None]
        intervals: dict[str, Interval] = {}
        predicted = amounted = None
        if self.attribution.predicts:
            table = self.confusion(means)
            predicted = events * table.covered[:, 0]
            true = Interval(
                *(table.among_covered(each * learned.known, shares.value) for each in shares)
            )
            variance = table.reference_variance + _ODDS_DRIFT**2 * drifting
            intervals |= table.intervals(events, true, table.odds(shares.value), variance)
            if (labelled := ~np.isnan(learned.rates[:, 0])).any():
                for name, by_labels in table.measured(true, learned.rates, learned.margins).items():
                    for end, measured in zip(intervals[name], by_labels, strict=True):
                        end[labelled] = measured[labelled]
        if (unit := self.attribution.unit) is not None:
            totals = self.totals(means)
            amounted = events * means[:, self.attribution.parts["present"]].sum(axis=1)
            variance = learned.variance(totals.reference_variance, _MEAN_DRIFT**2 * drifting)
            log_ratios = learned.shifts.swapaxes(0, 1)
            found = totals.intervals(events, shares, log_ratios, variance)
            intervals["amounts"] = Interval(*(each * events[:, None] * unit for each in found))
        return DerivedEstimates(intervals, events, predicted, amounted)

    def of_sample(
        self, found: "DerivedEstimates", means: Floats, shares: Floats, fraction: float
    ) -> "DerivedEstimates":
        """For all of the windows' events, from what was `found` of a random `fraction`."""
        parts, events, intervals = self.attribution.split(means), found.events[:, None], {}
        for name, each in found.intervals.items():
            if name == "amounts":
                squares = events * parts["power"] * np.square(self.attribution.unit or 0)
                intervals[name] = of_total(each, squares, fraction)
            else:
                among = parts["predicted"] if name == "precision" else shares
                counts = events * among if each.value.ndim > 1 else found.events
                intervals[name] = of_share(each, counts, fraction)
        return replace(found, intervals=intervals)


@dataclass(frozen=True)
class DerivedEstimates:
    """`intervals` by their names in an Estimate, and how many `events` (G,) had each column."""

    intervals: dict[str, Interval]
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
        for name, ends in self.intervals.items():
            if having["amount" if name == "amounts" else "prediction"]:
                for key, values in zip((name, f"{name}_lower", f"{name}_upper"), ends, strict=True):
                    own = values[window].tolist()
                    found[key] = own if name == "accuracy" else dict(zip(classes, own, strict=True))
        return found

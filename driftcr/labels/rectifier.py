"""How far mean amounts and a score's curves were off when the shares were right, by the labels."""

import numpy as np

from driftcr.data.types import Floats, Ints
from driftcr.labels.correction import USUAL_LAG, decayed_sums
from driftcr.labels.evidence import Evidence
from driftcr.labels.rates import WITH_COLUMN
from driftcr.model.derived import DerivedModel, Rectifier
from driftcr.model.performance import TINY, cells, log_odds, odds_variance

# In labelled periods. On the real streams, any half-life from 2 to 20 has the same error.
_HALF_LIFE, _ERRORS_HALF_LIFE, _PERIODS = 4.0, 16.0, 60
# Labels added to both sides of each ratio, which pull it towards no correction.
_PRIOR_LABELS = 2.0
# The periods of labels at which their errors count as much as the reference's own variance.
_EVEN_PERIODS = 2.0


def learn_rectifier(model: DerivedModel, evidence: Evidence, block: slice, lag: int) -> Rectifier:
    """For one window that comes `lag` periods after the evidence, whose readings have `block`."""
    evidence = evidence.take(slice(-_PERIODS - lag, None))
    found, windows, sample = model.no_rectifier(1), evidence.windows, evidence.sample
    counts = decayed_sums(sample.counts * sample.labels[:, None], _HALF_LIFE)[-1]
    found.known[:] = 1 - counts[-1] / counts.sum()

    def having(name: str) -> Evidence:
        """Labels that are whole events may have been exported without the column."""
        part = model.attribution.parts.get(name, slice(0))
        of_all = windows.reading[:, block][:, part].sum(axis=1)
        of_labelled = sample.sums[:, :, block][:, :, part].sum(axis=(1, 2))
        return evidence.take((of_labelled > WITH_COLUMN * of_all) & (of_all * windows.events > 0.5))

    if usable := having("present"):
        found.shifts[0], found.variances[0] = _Past(model, usable, block, lag).log_ratios()
        found.credibility[0] = len(usable) / (len(usable) + _EVEN_PERIODS)
    if usable := having("scored"):
        found.odds[0], found.odds_variance[0] = _Past(model, usable, block, lag).log_odds()
    return found


class _Past:
    """Arrays have a row for each period (T), unless their shape is given."""

    def __init__(self, model: DerivedModel, evidence: Evidence, block: slice, lag: int) -> None:
        self._model, self._evidence = model, evidence
        self._unit = max(lag / USUAL_LAG, 1.0)
        self._labels = evidence.sample.labels[:, None]
        self._means = evidence.windows.reading[:, block]
        self._all = model.attribution.split(self._means)
        # The labelled events' mean features, each class's part of them apart (T, K + 1, K).
        self._labelled = model.attribution.split(evidence.sample.sums[:, :, block])
        mix = np.maximum(evidence.truth, TINY)
        self._mix = mix / mix.sum(axis=1, keepdims=True)
        # How many periods had their labels when each was estimated.
        self._then: Ints = np.searchsorted(evidence.periods, evidence.periods - lag, side="right")

    def log_ratios(self) -> tuple[Floats, Floats]:
        """The shifts (2, K) of the log mean gains and losses, and their variance (K,)."""
        totals = self._model.totals(self._means)
        # A period counts by its labels, however large its amounts are.
        whole, some = np.maximum(totals.whole, TINY), totals.whole > TINY
        found = np.clip(np.stack([self._true("gain"), self._true("loss")]) / whole, -1, 2) * some
        estimated = totals.portions(self._mix) * some
        shifts = np.log(self._pooled(found) / self._pooled(estimated))

        expected = totals.portions(self._mix, shifts[self._then].swapaxes(0, 1))
        parts = whole / whole.sum(axis=0)
        errors = ((found - expected * some) * parts).sum(axis=0)
        noise = self._all["square"] / whole.sum(axis=0) ** 2 / self._labels
        scale = np.square((expected * (1 - expected) * parts).sum(axis=0)) + TINY
        beyond = self._typical((errors**2 - noise) / scale, scale)
        own = self._typical(noise / scale, scale) / min(len(errors), _HALF_LIFE)
        return shifts[-1], beyond + own

    def log_odds(self) -> tuple[Floats, Floats]:
        """The shifts (S, B) of the log odds ratios at the thresholds, and their variance."""
        curves, labelled = self._model.curves(self._means), self._labelled
        assert self._model.attribution.thresholds
        at = self._model.attribution.thresholds.classes
        hit = curves.shaped(labelled["above"])[:, at, np.arange(len(at))]
        hit = hit + curves.shaped(self._all["above_hit"] - labelled["above_hit"].sum(axis=1))
        true = self._true("scored")[:, at, None] / curves.covered
        mix = curves.among_scored(self._mix, self._mix)
        estimated = curves.hits(mix, curves.odds(self._mix))

        def pooled(*margins: Floats | float) -> Floats:
            counts = np.stack(np.broadcast_arrays(*margins), 1) * self._labels[..., None, None]
            return cells(*decayed_sums(counts, _HALF_LIFE * self._unit)[-1]) + _PRIOR_LABELS

        table = pooled(hit / curves.covered, true, curves.above, 1)
        ours = pooled(estimated, mix[:, at, None], curves.above, 1)
        return log_odds(table) - log_odds(ours), odds_variance(table)

    def _true(self, part: str) -> Floats:
        """What all events add to each class's `part`, plus its mean error on the labelled ones."""
        labelled = self._labelled[part]
        own = labelled[:, : self._evidence.classes].sum(axis=2)
        return np.asarray(self._all[part] + own - labelled.sum(axis=1))

    def _pooled(self, shares: Floats) -> Floats:
        """Of shares (parts, T, K), the exponentially weighted counts of labels with their prior.

        They are (T + 1, parts, K): before each period, and after the last.
        """
        counts = shares.swapaxes(0, 1) * self._labels[:, None]
        return np.maximum(decayed_sums(counts, _HALF_LIFE * self._unit), 0) + _PRIOR_LABELS

    def _typical(self, values: Floats, weights: Floats) -> Floats:
        total, weight = (
            decayed_sums(each, _ERRORS_HALF_LIFE * self._unit)[-1]
            for each in (values * weights, weights)
        )
        return np.asarray(np.maximum(total / weight, 0))

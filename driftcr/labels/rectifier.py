"""The rectifier of prediction-powered inference, for the classifier's metrics and the amounts.

The shares are corrected by the blend. What is left to learn is how far the odds ratios and the mean
amounts were off when the shares were right, and how far that itself was off a label's delay later.
"""

import numpy as np

from driftcr.data.types import Floats, Ints
from driftcr.labels.blend import USUAL_LAG, decayed_sums
from driftcr.labels.evidence import Evidence
from driftcr.model.derived import MEANS, ODDS, DerivedModel, Rectifier
from driftcr.model.performance import SIGNS, TINY, cells, hits, log_odds, odds_variance

# In labelled periods. On the real streams, any half-life from 2 to 20 has the same error.
_HALF_LIFE, _ERRORS_HALF_LIFE, _PERIODS = 4.0, 16.0, 60
# Labels added to both sides of each ratio, which pull it towards no correction.
_PRIOR_LABELS = 2.0
# The periods of labels at which their errors count as much as the reference's own variance.
_EVEN_PERIODS = 2.0
# Labelled events must have a column this often, against all events, to say anything of it.
_WITH_COLUMN = 0.7


def learn_rectifier(model: DerivedModel, evidence: Evidence, block: slice, lag: int) -> Rectifier:
    """For one window that comes `lag` periods after the evidence, whose readings have `block`."""
    evidence = evidence.take(slice(-_PERIODS - lag, None))
    found = Rectifier.none(1, evidence.classes)
    for which, presence in ((ODDS, "covered"), (MEANS, "present")):
        if (part := model.attribution.parts.get(presence)) is None:
            continue
        # Labels that are whole events may have been exported without the column.
        of_all = evidence.reading[:, block][:, part].sum(axis=1)
        of_labelled = evidence.sums[:, :, block][:, :, part].sum(axis=(1, 2)) / evidence.labelled
        usable = (of_labelled > _WITH_COLUMN * of_all) & (of_all * evidence.events > 0.5)
        if not usable.any():
            continue
        past = _Past(model, evidence.take(usable), block, lag)
        if which == ODDS:
            found.shifts[0, ODDS], found.variances[0, ODDS] = past.odds()
        else:
            found.shifts[0, MEANS:], found.variances[0, MEANS] = past.log_ratios()
        found.credibility[0, which] = usable.sum() / (usable.sum() + _EVEN_PERIODS)
    counts = decayed_sums(evidence.counts, _HALF_LIFE)[-1]
    found.known[:] = 1 - counts[-1] / counts.sum()
    return found


class _Past:
    """Arrays have a row for each period (T), unless their shape is given."""

    def __init__(self, model: DerivedModel, evidence: Evidence, block: slice, lag: int) -> None:
        self._model, self._evidence = model, evidence
        self._unit = max(lag / USUAL_LAG, 1.0)
        self._labels = evidence.labels[:, None]
        self._means = evidence.reading[:, block]
        self._all = model.attribution.split(self._means)
        sums = evidence.sums[:, :, block] / evidence.labelled[:, None, None]
        # The labelled events' mean features, each class's part of them apart (T, K + 1, K).
        self._labelled = model.attribution.split(sums)
        mix = np.maximum(evidence.truth, TINY)
        self._mix = mix / mix.sum(axis=1, keepdims=True)
        # How many periods had their labels when each was estimated.
        self._then: Ints = np.searchsorted(evidence.periods, evidence.periods - lag, side="right")

    def odds(self) -> tuple[Floats, Floats]:
        """The shift (K,) of the log odds ratios, and its variance."""
        table, k = self._model.confusion(self._means), self._evidence.classes
        covered = np.maximum(table.covered, TINY)
        true = np.clip(self._true("covered") / covered, 0, 1)
        own = np.einsum("tkk->tk", self._labelled["predicted"][:, :k])
        estimated = cells(hits(true, table.predicted, table.odds(self._mix)), true, table.predicted)
        # Not clipped before it is pooled, or a cell that is 0 on average would gain by it.
        found = estimated + (self._true("hit", own) / covered - estimated[0]) * SIGNS[:, None, None]
        found, estimated = found * table.covered, estimated * table.covered
        all_found, all_estimated = (self._pooled(t).swapaxes(0, 1) for t in (found, estimated))
        shifts = log_odds(all_found) - log_odds(all_estimated)

        expected = hits(true, table.predicted, table.odds(self._mix) + shifts[self._then])
        counts = cells(expected, true, table.predicted) * table.covered * self._labels
        actual = np.maximum(found, 0) * self._labels
        errors = log_odds(actual + 0.5) - log_odds(counts + 0.5)
        noise = odds_variance((counts + actual) / 2)
        beyond = self._typical(errors**2 - noise, 1 / (noise + 1))
        return shifts[-1], beyond + odds_variance(all_found[:, -1])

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

    def _true(self, part: str, own: Floats | None = None) -> Floats:
        """What all events add to each class's `part`, plus its mean error on the labelled ones."""
        labelled = self._labelled[part]
        own = labelled[:, : self._evidence.classes].sum(axis=2) if own is None else own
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

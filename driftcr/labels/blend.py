"""A window's shares as a blend of several guesses, weighted by how well each has done.

The past is replayed: for each labelled period, what every guess would have said from the labels
that were as old then as the newest are now. The weights minimise the squared error of that, and the
intervals are the errors that the blend would have made. So a result depends on which labels there
are, and not on the order in which they came.

The constants were chosen on real streams, by `benchmarks/labels/streams.py`, and checked on
the same streams backwards.
"""

from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Floats, Ints
from driftcr.labels.evidence import ERRORS_95, Evidence
from driftcr.model.simplex import minimise_shares

# Half-lives and lengths count labelled periods, and grow in step with a longer lag than this.
USUAL_LAG = 4
_SHORT, _RECENT, _LONG = 1.0, 4.0, 24.0
_WEIGHTS_HALF_LIFE = 32.0
# The periods that are replayed, and the most and the fewest of their errors that set an interval.
_REPLAYED, _ERRORS, _FEWEST_ERRORS = 120, 60, 3
HISTORY = 2 * _REPLAYED
_ERRORS_HALF_LIFE = 16.0
# The plain quantile covered 93%: errors come in runs, and are known late. Few are less sure still.
_WIDENING, _FEW_ERRORS = 1.1, 3
# One past incident would hold the quantile up for long, so it ends at twice any recent error.
_PAST_RECENT, _RECENT_ERRORS = 2.0, 10
# In windows' worth of error, the pull of the weights: half to the estimate, and half to all alike.
_RIDGE = 0.3
# In labels, the pull of a class's recent mean towards the reference's.
_PRIOR_LABELS = 20.0
# Class means cost the cube of the classes for each period, and need labels for every class.
_MOST_CLASSES_FOR_MEANS = 32
_SMALL_SHARE = 0.002
# With a half-life of one row, the weights of this many stay far inside the range of a float.
_DECAY_BLOCK = 512


@dataclass(frozen=True)
class Unaided:
    """What is known of windows without labels. All but `events` (G,) are (G, K)."""

    events: Floats
    posterior: Floats
    mix: Floats
    estimate: Floats
    lower: Floats
    upper: Floats


class Guesses:
    """Running means of the evidence. Row 0 of each is before any label, and row t after t periods.

    `shares` (K,) is the reference's mix, and `means` (K, K) each class's mean posterior there.
    """

    def __init__(self, evidence: Evidence, shares: Floats, means: Floats, unit: float) -> None:
        k, labels = evidence.classes, evidence.labels[:, None]

        def mean(values: Floats, half_life: float) -> Floats:
            weight = decayed_sums(labels, half_life * unit)
            return (decayed_sums(labels * values, half_life * unit) + 1e-9 * shares) / (
                weight + 1e-9
            )

        self._truth = {h: mean(evidence.truth, h) for h in (_SHORT, _RECENT, _LONG, np.inf)}
        self._posterior = {h: mean(evidence.posterior, h) for h in (_SHORT, _RECENT)}
        self._estimate = mean(evidence.estimate, _RECENT)
        self._means = {}
        if k <= _MOST_CLASSES_FOR_MEANS:
            scale = (evidence.labels / evidence.labelled)[:, None, None]
            sums, counts = scale * evidence.sums[:, :k, :k], scale * evidence.counts[:, :k, None]
            for h in (_SHORT, _LONG):
                total = decayed_sums(sums, h * unit) + _PRIOR_LABELS * means
                self._means[h] = total / (decayed_sums(counts, h * unit) + _PRIOR_LABELS)

    def at(self, known: Ints, posterior: Floats, mix: Floats, estimate: Floats) -> Floats:
        """The guesses (G, guesses, K) for windows that know of so many periods each."""
        truth = {h: values[known] for h, values in self._truth.items()}
        posterior = _as_shares(posterior)
        guesses = [estimate, posterior, mix, truth[_RECENT], truth[np.inf]]
        guesses.append(estimate + truth[_RECENT] - self._estimate[known])
        for h, past in self._posterior.items():
            off_by = (_as_shares(truth[h]) + _SMALL_SHARE) / (
                _as_shares(past[known]) + _SMALL_SHARE
            )
            guesses.append((posterior + _SMALL_SHARE) * off_by - _SMALL_SHARE)
        for h, means in self._means.items():
            guesses.append(_unmix(posterior, means[known], truth[h]))
        return _as_shares(np.stack(guesses, axis=1))


class Blend:
    """For windows that come `lag` periods after the newest of the evidence."""

    def __init__(self, evidence: Evidence, lag: int, shares: Floats, means: Floats) -> None:
        unit = max(lag / USUAL_LAG, 1.0)
        self._known = len(evidence)
        self._guesses = Guesses(evidence, shares, means, unit)
        stride = max(min(round(unit), len(evidence) // _ERRORS), 1)
        rows = np.arange(len(evidence))[::-stride][:_REPLAYED][::-1]
        past, known = evidence.take(rows), _known_by(evidence.periods, lag)[rows]
        guesses = self._guesses.at(known, past.posterior, past.mix, past.estimate)
        weights = _weights(guesses - past.truth[:, None])
        self._weights = weights[-1]

        # The very first period, which had no labels, counts only while there is little else.
        recent = slice(-int(np.clip((known > 0).sum(), _FEWEST_ERRORS, _ERRORS)), None)
        weights = weights[_known_by(past.periods, lag)][recent]
        past, guesses = past.take(recent), guesses[recent]
        blended, spread = _blended(guesses, weights)
        self._errors = _PastErrors(past, blended, spread)
        self._offsets = (guesses - blended[:, None])[-USUAL_LAG:].mean(axis=0)
        gaps = past.estimate - past.truth
        self._least_gap, self._most_gap = gaps.min(axis=0), gaps.max(axis=0)

    def correct(self, windows: Unaided, staleness: float) -> tuple[Floats, Floats, Floats]:
        """Shares, with their lower and upper bounds. `staleness` nears 1 once labels stop."""
        known = np.full(len(windows.events), self._known)
        guesses = self._guesses.at(known, windows.posterior, windows.mix, windows.estimate)
        shares, spread = _blended(guesses, self._weights[None])
        # Calm times teach the blend to lean on the labels' mix. That must not mute a real move.
        gap, margin = windows.estimate - shares, (windows.upper - windows.lower) / 2
        muted = np.clip(gap, self._least_gap - margin, self._most_gap + margin)
        shares = _as_shares(windows.estimate - muted)

        _, news = _blended(guesses - self._offsets, self._weights[None])
        unaided = np.maximum(shares - windows.lower, windows.upper - shares)
        reach = self._errors.reach(windows.events, spread, news, unaided)
        reach += staleness * np.maximum(unaided - reach, reach)
        return shares, np.maximum(shares - reach, 0), np.minimum(shares + reach, 1)


class _PastErrors:
    """How far off the `blended` shares of the past were, beside the `spread` of their guesses."""

    def __init__(self, past: Evidence, blended: Floats, spread: Floats) -> None:
        errors = np.abs(blended - past.truth)
        recency = np.exp2(np.arange(len(past)) / _ERRORS_HALF_LIFE)
        recency /= recency.sum()
        # Errors are larger where the guesses disagree, so they are measured against that too.
        self._spread = recency @ spread + 1e-6
        both = np.stack([errors, errors / (spread + self._spread)], axis=1)
        plain, relative = np.quantile(both, 0.95, axis=0, weights=recency, method="inverted_cdf")
        plain = np.minimum(plain, _PAST_RECENT * errors[-_RECENT_ERRORS:].max(axis=0))
        bounds = np.array([plain, relative])
        self._plain, self._relative = bounds * _WIDENING * (1 + _FEW_ERRORS / len(past))
        # With few labels, part of an error is the labels' own. How much is known only roughly.
        noise = recency @ past.noise / (recency @ errors**2 + 1e-12)
        doubt = noise * np.sqrt(8 * recency @ recency)
        self._own = np.sqrt(np.clip([1 - noise - doubt, np.maximum(1 - noise, 0) + doubt], 0, 1))
        self._events, self._event_variance = float(np.median(past.events)), past.event_variance
        self._too_few = len(past) < _FEW_ERRORS

    def reach(self, events: Floats, spread: Floats, news: Floats, unaided: Floats) -> Floats:
        """Half an interval. `news` is the part of the spread that the last periods did not have.

        `unaided` is the half-width without labels. It is kept, within the range that errors allow.
        """
        bound = np.minimum(self._relative * (spread + self._spread), self._plain + ERRORS_95 * news)
        reach = np.clip(unaided, *(self._own[:, None] * bound))
        thinner = np.maximum(1 / events - 1 / self._events, 0)[:, None]
        reach = np.sqrt(reach**2 + ERRORS_95**2 * thinner * self._event_variance)
        return np.asarray(np.maximum(reach, unaided) if self._too_few else reach)


def decayed_sums(values: Floats, half_life: float) -> Floats:
    """Exponentially weighted sums of none of the rows, of the first, the first two, and so on."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    for start in range(0, len(values), _DECAY_BLOCK):
        block = values[start : start + _DECAY_BLOCK]
        growth = np.exp2(np.arange(1, len(block) + 1) / half_life)
        growth = growth.reshape(-1, *[1] * (values.ndim - 1))
        sums[start + 1 :][: len(block)] = (sums[start] + np.cumsum(block * growth, axis=0)) / growth
    return sums


def _known_by(periods: Ints, lag: int) -> Ints:
    """How many periods' labels each period would have had.

    For as long as the lag, the first would have had none, and a guess that needs labels would be
    judged without them. So each is given at least the older half of those before it.
    """
    known = np.searchsorted(periods, periods - lag, side="right")
    return np.maximum(known, np.arange(1, len(periods) + 1) // 2)


def _weights(errors: Floats) -> Floats:
    """The best weights after none of these errors (T, guesses, K), after the first, and so on."""
    count = errors.shape[1]
    gram = decayed_sums(errors @ errors.transpose(0, 2, 1), _WEIGHTS_HALF_LIFE)[1:]
    periods = decayed_sums(np.ones(len(errors)), _WEIGHTS_HALF_LIFE)[1:]
    typical = np.einsum("tgg->t", gram) / count / periods + 1e-12
    gram = gram / typical[:, None, None] + _RIDGE * np.eye(count)
    prior = (np.eye(count)[0] + 1 / count) / 2
    weights = minimise_shares(gram, np.tile(_RIDGE * prior, (len(gram), 1, 1)))[:, 0]
    return np.concatenate([np.eye(count)[:1], weights])


def _blended(guesses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The blend, and how far the guesses lie from it. Those without weight count a little."""
    shares = (weights[:, :, None] * guesses).sum(axis=1)
    softened = (weights[:, :, None] + 1 / weights.shape[1]) / 2
    return shares, np.sqrt((softened * (guesses - shares[:, None]) ** 2).sum(axis=1))


def _unmix(posterior: Floats, means: Floats, likely: Floats) -> Floats:
    """The mix of classes with these mean posteriors; `likely`, where they are too much alike."""
    gram = means @ means.transpose(0, 2, 1) + 1e-3 * np.eye(means.shape[1]) + 1
    linear = np.einsum("gkr,gr->gk", means, posterior) + 1e-3 * likely + 1
    return np.asarray(np.linalg.solve(gram, linear[..., None])[..., 0], float)


def _as_shares(values: Floats) -> Floats:
    values = np.maximum(values, 1e-12)
    return np.asarray(values / values.sum(axis=-1, keepdims=True))

"""From the false-alarm budget to the distance that chance does not explain."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.readout import Readout
from driftcr.stream.settings import Settings

# Tests overlap, so about half of the budget is really spent. The rest is room for an unlucky
# baseline, or a tail that is a little off.
_SHIFT_SHARE, _MISFIT_SHARE = 0.95, 0.05
# One or two panes have the least normal tails, and what they miss shows a pane later. So they get
# a higher score, which spends about a quarter as much.
_SHORT_PANES, _SHORT_EXTRA, _SHORT_SPEND = 2, 0.3, 0.25
# Without bursts the light tail is shorter than a normal one, but is trusted only this far.
_LIGHT_TAIL = 0.9
_MOST_NOISE_RATIO = 10.0


def horizons(window_panes: int) -> Ints:
    """The lengths, in panes, that are tested: each at most 1.5 times the last, from 2 on.

    >>> horizons(50).tolist()
    [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 50]
    """
    ladder = sorted([5, 10, *(base << power for base in (1, 3) for power in range(18))])
    return np.array([*(length for length in ladder if length * 1.15 < window_panes), window_panes])


class Budget:
    """Standard scores that chance passes once in `false_alarm_every`, all tests together.

    With segments, the whole stream has half of the budget, and they share the other half.
    """

    def __init__(self, settings: Settings, classes: int) -> None:
        self._per_pane = settings.pane / settings.false_alarm_every
        self._sides = 2 * classes
        lengths = horizons(settings.window_panes)
        short = (lengths <= _SHORT_PANES) & (lengths < settings.window_panes)
        self._extra, spend = short * _SHORT_EXTRA, np.where(short, _SHORT_SPEND, 1)
        self._whole_looks = spend @ [_fresh_share(length) for length in lengths.tolist()]
        # A thin segment's horizon changes more from one of its panes to the next.
        self._segment_looks = spend.sum()

    def shift(self, whole: Bools, segments: Ints) -> Floats:
        """Scores (rows, horizons), given how many segments are tested in each row's pane."""
        looks = self._sides * np.where(whole, self._whole_looks, self._segment_looks)
        scores = _scores(_SHIFT_SHARE * self._share(whole, segments) / looks)
        return np.asarray(scores[:, None] + self._extra)

    def misfit(self, whole: Bools, segments: Ints, looks: int) -> Floats:
        return _scores(_MISFIT_SHARE * self._share(whole, segments) / looks)

    def _share(self, whole: Bools, segments: Ints) -> Floats:
        return self._per_pane / np.where(whole, 1 + (segments > 0), 2 * np.maximum(segments, 1))


def _fresh_share(length: int, score: float = 4.7) -> float:
    """How much of a new test a sliding sum is at each step, by Siegmund's approximation."""
    half = score / math.sqrt(2 * length)
    normal = NormalDist()
    overshoot = (normal.cdf(half) - 0.5) / half / (half * normal.cdf(half) + normal.pdf(half))
    return score**2 / length * overshoot


@cache
def _score(chance: float) -> float:
    return -NormalDist().inv_cdf(min(chance, 0.005))


def _scores(chances: Floats) -> Floats:
    return np.array([_score(chance) for chance in chances.tolist()])


def skew_length(readout: Readout, mix: Floats) -> Floats:
    """The third cumulant of one event's reading over its variance. Rare classes have about 1."""
    spread = readout.class_variance
    third = (
        mix @ readout.class_third_moment
        + 3 * mix * (np.diag(spread) - mix @ spread)
        + mix * (1 - mix) * (1 - 2 * mix)
    )
    return third / (readout.event_variance(mix) + 1e-12)


def burst_skew_length(mix: Floats, variance: Floats, dispersion: Floats) -> Floats:
    """What bursts add to `skew_length`, if they are runs of one class of geometric length."""
    noise_ratio = np.minimum(variance / (mix * (1 - mix) + 1e-12), _MOST_NOISE_RATIO)
    excess = dispersion - 1
    return 1.5 * (1 - 2 * mix) * (noise_ratio * excess + 1) * excess / dispersion


def margin(score: Floats, deviation: Floats, skew: Floats, burst_skew: Floats) -> Floats:
    """The Cornish-Fisher quantile of a mean, on the side for which the skews are given."""
    normal, stretch = score * deviation, (score**2 - 1) / 6
    skewed = np.maximum(normal + stretch * skew, _LIGHT_TAIL * normal)
    return np.asarray(skewed + stretch * np.maximum(burst_skew, 0))

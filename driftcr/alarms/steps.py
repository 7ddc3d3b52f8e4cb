"""Taking sudden moves of the mix out of a history, so that they do not pass for bursts.

Binary segmentation (Scott and Knott, 1974) proposes a few steps, and those that chance explains
are dropped again. Where nearly all of them stand, they are bursts, and none is taken out.
"""

import numpy as np

from driftcr.data.types import Bools, Floats

_PROPOSALS, _MOST_STEPS = 12, 8
# The square of a step, in standard errors.
_LEAST_GAIN = 16.0


def without_steps(totals: Floats, variance: Floats) -> Floats:
    """Running `totals` (ticks, slots, 1 + K) of events and readings, less each stretch's level.

    `variance` (slots, K) is what one event is believed to add.
    """
    slots = np.arange(totals.shape[1])
    ends = np.zeros(totals.shape[:2], bool)
    ends[[0, -1]] = True
    cuts = ends.copy()
    # Neither edge of a short shift looks telling until the other is cut too.
    for _ in range(_PROPOSALS):
        cuts[(_gains(totals, cuts, variance) * ~cuts).argmax(axis=0), slots] = True
    for _ in range(_PROPOSALS):
        gains = np.where(cuts & ~ends, _gains(totals, cuts, variance), np.inf)
        cuts[gains.argmin(axis=0), slots] &= gains.min(axis=0) >= _LEAST_GAIN
    cuts = np.where((cuts & ~ends).sum(axis=0) > _MOST_STEPS, ends, cuts)
    before, after = _at_cuts(totals, cuts)
    levels = _means(after - before)
    drift = (np.diff(totals[..., :1], axis=0) * levels).cumsum(axis=0)
    return np.asarray(totals - np.pad(drift, ((1, 0), (0, 0), (1, 0))))


def _gains(totals: Floats, cuts: Bools, variance: Floats) -> Floats:
    """The squared step (ticks, slots) at each tick, between the cuts on either side of it."""
    before, after = _at_cuts(totals, cuts)
    left, right = totals[1:-1] - before[:-1], after[1:] - totals[1:-1]
    events = left[..., 0] * right[..., 0] / np.maximum(left[..., 0] + right[..., 0], 1)
    gains = events * (np.square(_means(left) - _means(right)) / variance).max(axis=2)
    return np.pad(gains, ((1, 1), (0, 0)))


def _at_cuts(totals: Floats, cuts: Bools) -> tuple[Floats, Floats]:
    """For each gap between ticks, the totals at the nearest cut before it and after it."""
    ticks, slots = np.arange(len(cuts))[:, None], np.arange(cuts.shape[1])
    before = np.maximum.accumulate(np.where(cuts, ticks, 0))
    after = np.minimum.accumulate(np.where(cuts, ticks, len(cuts))[::-1])[::-1]
    return totals[before[:-1], slots], totals[after[1:], slots]


def _means(sums: Floats) -> Floats:
    return np.asarray(sums[..., 1:] / np.maximum(sums[..., :1], 1))

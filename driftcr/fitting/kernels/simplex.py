"""Many small quadratic programs over class shares, solved together."""

import numpy as np

from driftcr.data.types import Floats

_STEPS_PER_CLASS = 12
_SETTLED = 1e-4


def minimise_shares(
    gram: Floats,
    linear: Floats,
    start: Floats,
    lower: Floats | float = 0.0,
    upper: Floats | float = 1.0,
) -> Floats:
    """Minimise θᵀ gram θ - 2 θᵀ linear within the limits, keeping the sum of the feasible `start`.

    `gram` is (..., K, K) and the rest broadcast to (..., programs, K). Each step trades share
    between the two classes that gain most by it, so two classes take one step.
    """
    slope = start @ gram - linear
    shape, classes = slope.shape, slope.shape[-1]
    shares, low, high = (
        np.broadcast_to(array, shape).reshape(-1, classes).copy() for array in (start, lower, upper)
    )
    slope, grams = slope.reshape(-1, classes), gram.reshape(-1, classes, classes)
    open_ = np.arange(len(shares))
    for _ in range(1 if classes == 2 else _STEPS_PER_CLASS * classes):
        now, slopes, which = shares[open_], slope[open_], open_ // shape[-2]
        up = np.where(now < high[open_] - 1e-12, slopes, np.inf).argmin(axis=1)
        down = np.where(now > low[open_] + 1e-12, slopes, -np.inf).argmax(axis=1)
        change = grams[which, up] - grams[which, down]
        each = np.arange(len(open_))
        curvature = np.maximum(change[each, up] - change[each, down], 1e-30)
        room = np.minimum(high[open_, up] - now[each, up], now[each, down] - low[open_, down])
        step = np.maximum(np.minimum((slopes[each, down] - slopes[each, up]) / curvature, room), 0)
        shares[open_, up] += step
        shares[open_, down] -= step
        slope[open_] = slopes + step[:, None] * change
        open_ = open_[(step > _SETTLED) | ((step > 0) & (step == room))]
        if not open_.size:
            break
    return shares.reshape(shape)

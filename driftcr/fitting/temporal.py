"""Temporal variance: how a time-ordered reference's class means vary between its stretches."""

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints

# On real streams, 32 gave 2% less error than 16 or 8, and 64 no less.
_MAX_STRETCHES = 32
_MIN_STRETCH_ROWS = 50
# A direction drifts if its variance is this many times what chance gives the largest.
_OVER_CHANCE = 1.5


def time_stretches(count: int) -> Ints:
    """Each row's stretch, where rows are cut into stretches of time of equal length."""
    return np.arange(count) * int(np.clip(count // _MIN_STRETCH_ROWS, 1, _MAX_STRETCHES)) // count


def without_copies(
    deviations: Floats32 | Floats, stretch_of: Ints, copies: Ints | None
) -> tuple[Floats32 | Floats, Ints]:
    """Rows that were repeated by weight, once each and scaled: copies would pass for drift."""
    if copies is None:
        return deviations, stretch_of
    _, first, counts = np.unique(copies, return_index=True, return_counts=True)
    return deviations[first] * (counts / counts.mean())[:, None], stretch_of[first]


def stretch_residuals(deviations: Floats32 | Floats, stretch_of: Ints) -> tuple[Floats, float]:
    """Each stretch's mean (stretches, any) of rows' `deviations` from their class's mean.

    They come scaled so that their squares add up to a variance, and with the share of one row's
    variance that sampling alone puts into it.
    """
    members = (stretch_of == np.unique(stretch_of)[:, None]).astype(deviations.dtype)
    sizes = members.sum(axis=1, dtype=np.float64)
    if len(sizes) < 2:
        return np.zeros((1, deviations.shape[1])), 0.0
    weights = sizes / sizes.mean() / (len(sizes) - 1)
    return members @ deviations / sizes[:, None] * np.sqrt(weights)[:, None], 1 / sizes.mean()


def temporal_variance(deviations: Floats32 | Floats, stretch_of: Ints) -> Floats:
    """The variance of each column's mean over time, beyond that of sampling."""
    residuals, sampling = stretch_residuals(deviations, stretch_of)
    seen = np.square(residuals).sum(axis=0)
    return np.asarray(np.maximum(seen - sampling * np.square(deviations).mean(axis=0), 0))


def temporal_covariance(deviations: Floats32 | Floats, stretch_of: Ints) -> Floats:
    """The covariance of the columns' means over time, beyond that of sampling."""
    residuals, sampling = stretch_residuals(deviations, stretch_of)
    within = deviations.T @ deviations / len(deviations)
    # Negative parts are dropped where every direction has the same sampling noise.
    sizes, axes = np.linalg.eigh(within)
    root = axes * np.sqrt(np.maximum(sizes, 0) + 1e-6 * sizes[-1] + 1e-20)
    whitened = np.linalg.solve(root, residuals.T)
    seen, directions = np.linalg.eigh(whitened @ whitened.T)
    factor = root @ directions * np.sqrt(np.maximum(seen - sampling, 0))
    return np.asarray(factor @ factor.T)


def drift_directions(deviations: Floats32, stretch_of: Ints) -> Floats32:
    """The directions (any, columns) in which rows surely drift, each as long as its deviation."""
    residuals, sampling = stretch_residuals(deviations, stretch_of)
    _, sizes, directions = np.linalg.svd(residuals, full_matrices=False)
    along = np.square(deviations @ directions.T.astype(np.float32)).mean(axis=0)
    # Chance makes its largest direction about this long (the edge of Marchenko and Pastur's law).
    total = float(np.square(deviations).sum(axis=1).mean())
    chance = sampling * (np.sqrt(along) + np.sqrt(total / len(residuals))) ** 2
    excess = np.square(sizes) - _OVER_CHANCE * chance
    return np.asarray(np.sqrt(excess[excess > 0])[:, None] * directions[excess > 0], np.float32)

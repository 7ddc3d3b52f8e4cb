"""Distances among rows, at a cost that grows only in step with their number."""

from collections.abc import Iterator

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints

_MAX_COLUMNS = 64
# The most rows that are compared all with all, and how many of them a first look judges.
PATCH_ROWS = 2000
PROBE_ROWS = 200


def spread_columns(columns: Ints) -> Ints:
    """Few enough to be cheap. Rows that are twins in all columns are twins in these."""
    return columns[:: -(-len(columns) // _MAX_COLUMNS) or 1]


def patches(points: Floats32, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Halve `rows` along random directions, until no part has more than `PATCH_ROWS`."""
    if len(rows) <= PATCH_ROWS:
        yield rows
        return
    heights = points[rows] @ rng.standard_normal(points.shape[1], np.float32)
    for half in np.array_split(rows[np.argpartition(heights, len(rows) // 2)], 2):
        yield from patches(points, half, rng)


def probe_patch(points: Floats32, rng: np.random.Generator) -> Floats32:
    """One patch in random order, so that its first `PROBE_ROWS` stand for all."""
    rows: Ints = rng.permutation(next(patches(points, np.arange(len(points)), rng)))
    return points[rows]


def squared_distances(points: Floats32, first: int | None = None) -> Floats:
    """From the `first` points to all. Twins are too close for single precision."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    lengths = np.square(centred).sum(axis=1)
    squares: Floats = (-2 * centred[:first]) @ centred.T
    squares += lengths
    squares += lengths[:first, None]
    return np.maximum(squares, 1e-12, out=squares)


def nearest(squares: Floats, count: int) -> Ints:
    """Each row's `count` nearest, the nearest first. One of them is the row itself."""
    found = np.argpartition(squares, count - 1, axis=1)[:, :count]
    order = np.argsort(np.take_along_axis(squares, found, axis=1), axis=1)
    return np.take_along_axis(found, order, axis=1)

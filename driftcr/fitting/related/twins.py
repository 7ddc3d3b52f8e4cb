"""Rows that are far closer to each other than the rest of their neighbourhood explains."""

import numpy as np

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.related.neighbours import (
    PATCH_ROWS,
    PROBE_ROWS,
    nearest,
    patches,
    probe_patch,
    squared_distances,
)

_MIN_ROWS = 40
_MAX_NEIGHBOURS = 100
# A gap counts if chance gives it to one row in e ** this, and if it is this wide in any case.
_SURPRISE = 6.0
_LEAST_GAP = np.log(1.4)
# Any real class has a few tight clusters.
_LEAST_SHARE = 0.25
_LEAST_GROUPS = 15
# Other classes are this many times as far as a twin.
_APART = 1.5
# A tight cluster is this share of its class wide.
_TIGHT = 0.05


def twin_links(points: Floats32, others: Floats32, rng: np.random.Generator) -> Ints:
    """Pairs (2, any) of twins in one class, if they are common. `others` are of other classes."""
    links = [np.empty((2, 0), np.int64)]
    if len(points) < _MIN_ROWS:
        return links[0]
    probe = probe_patch(points, rng)
    with_twin = np.unique(_within(probe, PROBE_ROWS)[0])
    if len(with_twin) < _LEAST_SHARE * min(len(probe), PROBE_ROWS):
        return links[0]
    rows = np.arange(len(points))
    # A second cut joins the twins that the first one parted.
    for _ in range(1 if len(points) <= PATCH_ROWS else 2):
        links += [each[_within(points[each])] for each in patches(points, rows, rng)]
    found = np.concatenate(links, axis=1)
    return links[0] if _are_clusters(points, found, others, rng) else found


def _are_clusters(
    points: Floats32, links: Ints, others: Floats32, rng: np.random.Generator
) -> bool:
    """Whether the clusters are kinds of row, which live events will have too.

    Such clusters are few, or large and loose, or hold rows of other classes.
    """
    groups = len(np.unique(links[0, links[0] == links[1]]))
    pairs = links[:, links[0] != links[1]]
    if groups < _LEAST_GROUPS or not pairs.size:
        return True
    rows, twins = points[rng.permutation(pairs.T)[:PROBE_ROWS].T]
    reach = np.linalg.norm(rows - twins, axis=1)
    squares = squared_distances(np.concatenate([rows, others]), len(rows))
    mixed = np.median(np.sqrt(squares[:, len(rows) :].min(axis=1)) - _APART * reach) < 0
    loose = np.median(reach) > _TIGHT * np.sqrt(np.median(squares[:, : len(rows)]))
    large = len(np.unique(links[0])) / groups > groups
    return bool(mixed or (large and loose))


def _within(points: Floats32, first: int | None = None) -> Ints:
    """Link each of the `first` rows to the first of the neighbours that come before a gap.

    Among independent points in D dimensions, j D log(distance j + 1 / distance j) is exponential.
    """
    squares = squared_distances(points, first)
    count = min(_MAX_NEIGHBOURS, len(points) // 4)
    near = nearest(squares, count + 1)
    logs = np.log(np.take_along_axis(squares, near[:, 1:], axis=1)) / 2
    dimensions = np.log(2) / max(np.median(logs[:, -1] - logs[:, count // 2 - 1]), 1e-3)
    gaps = np.diff(logs, axis=1)
    real = (gaps > _LEAST_GAP) & (gaps * np.arange(1, count) * dimensions > _SURPRISE)
    twins = np.where(real, gaps, 0).argmax(axis=1) + 1
    leaders = np.where(np.arange(count + 1) <= twins[:, None], near, len(points)).min(axis=1)
    rows = np.flatnonzero(real.any(axis=1))
    return np.stack([rows, leaders[rows]])

"""Rows that share exact values in several fields, as the rows of one user do."""

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints
from driftcr.fitting.related.identities import equal_pairs

_ANCHORS = 3
_MAX_PAIRS = 20_000
_MIN_PAIRS = 20
_MAX_KEY_COLUMNS = 8
# An anchor's values are rare: two rows share one at most this often.
_RARE = 0.02
_COMMON = 0.04
# Rows must share the other columns this many times as often as chance has it.
_LEAST_LIFT = 10.0
_LEAST_SHARE = 0.1


def tie_rates(values: Floats32) -> tuple[Floats, Floats]:
    """For each column: how often two rows are equal, and the share of rows that repeat a value."""
    rates = np.empty((2, values.shape[1]))
    for at, column in enumerate(values.T):
        counts = np.unique(column, return_counts=True)[1]
        pairs = (counts * (counts - 1)).sum() / (len(column) * (len(column) - 1))
        rates[:, at] = pairs, 1 - len(counts) / len(column)
    return rates[0], rates[1]


def tie_links(
    values: Floats32, labels: Ints, chance: Floats, repeats: Floats, rng: np.random.Generator
) -> Ints:
    """Pairs (2, any) of rows with the same key: columns that repeat together, and fix the class."""
    anchors = np.flatnonzero((chance < _RARE) & (repeats > _LEAST_SHARE))
    for anchor in anchors[np.argsort(chance[anchors], kind="stable")][:_ANCHORS]:
        order = rng.permutation(len(values))
        order = order[np.argsort(values[order, anchor], kind="stable")]
        pairs = _keyed_pairs(values, order, anchor, chance)
        # A value that many rows have, such as 0 for no reading, is nobody's own.
        _, kinds, counts = np.unique(values[:, anchor], return_inverse=True, return_counts=True)
        pairs = pairs[:, counts[kinds[pairs[0]]] <= _COMMON * len(values)]
        enough = pairs.shape[1] >= max(_MIN_PAIRS, _LEAST_SHARE * len(values))
        if enough and _keeps_class(labels, pairs, order, values[order, anchor]):
            return pairs
    return np.empty((2, 0), np.int64)


def _keyed_pairs(values: Floats32, order: Ints, anchor: int, chance: Floats) -> Ints:
    """Grow a key from the anchor, each time by the column that ties share most beyond chance."""
    codes = np.unique(values[:, anchor], return_inverse=True)[1]
    unused, lift = np.arange(len(chance)) != anchor, 1.0
    for _ in range(_MAX_KEY_COLUMNS):
        pairs = order[equal_pairs(codes[order])]
        left, right = pairs[:, :: 1 + pairs.shape[1] // _MAX_PAIRS]
        shared = (values[left] == values[right]).sum(axis=0)
        expected = chance * len(left)
        lifts = shared / (expected + 1) * (shared > expected + 5 * np.sqrt(expected) + 5) * unused
        # Among copies, a column of the row's own is shared too, but by few of the pairs.
        lifts *= shared >= 0.5 * shared[lifts > 1.5].max(initial=0)
        best = int(lifts.argmax())
        if lifts[best] <= 1.5 or (lift >= _LEAST_LIFT and shared[best] < 0.5 * len(left)):
            break
        unused[best], lift = False, lift * lifts[best]
        kinds = np.unique(values[:, best], return_inverse=True)[1]
        codes = np.unique(codes * len(codes) + kinds, return_inverse=True)[1]
    return equal_pairs(codes) if lift >= _LEAST_LIFT else np.empty((2, 0), np.int64)


def _keeps_class(labels: Ints, pairs: Ints, order: Ints, sorted_anchor: Floats32) -> bool:
    """Whether equal values mean one class far more often than close values do.

    This is what sets a user's fields apart from a price with and without tax.
    """
    close = (np.diff(labels[order]) != 0)[np.diff(sorted_anchor) != 0]
    return bool(np.mean(labels[pairs[0]] != labels[pairs[1]]) < 0.3 * close.mean())

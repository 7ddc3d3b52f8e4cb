"""Joining every sign of related rows into groups of rows."""

from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.folds import copy_groups
from driftcr.fitting.related.neighbours import spread_columns
from driftcr.fitting.related.ties import tie_links, tie_rates
from driftcr.fitting.related.twins import twin_links

# Distances are taken in columns where two rows are seldom equal; categories make gaps by nature.
_FINE = 0.05
_OTHER_ROWS = 10_000
# A larger group is a kind of row, which live events will have too, or a chain of chance links.
_MAX_SHARE = 0.05
_ALWAYS_SMALL = 20
# A sign counts if it joins this share of some class's groups, and this many.
_NOTABLE_SHARE = 0.05
_NOTABLE_COUNT = 15


class Groups(NamedTuple):
    """`leaders` has for each row the first row of its group.

    The `firm` groups leave out what rests on a column's name alone. Live events may well have the
    same identifiers, and a misfit check that allowed for new ones would have no power.
    """

    leaders: Ints
    notices: list[str]
    firm: Ints


def stated_groups(values: Floats32, codes: Ints) -> Groups:
    """The groups that the user has named, joined where they hold copies of one row."""
    _, first, members = np.unique(codes, return_index=True, return_inverse=True)
    groups = _joined(first[members], np.stack([np.arange(len(codes)), copy_groups(values)]))
    return Groups(groups, [], groups)


def find_groups(values: Floats32, labels: Ints, identities: dict[str, Ints]) -> Groups:
    """`identities` holds the pairs of rows with one owner, by the column that says so."""
    rng = np.random.default_rng(0)
    groups = copy_groups(values)
    distinct = np.flatnonzero(groups == np.arange(len(groups)))
    rows, classes = values if len(distinct) == len(values) else values[distinct], labels[distinct]
    chance, repeats = tie_rates(rows)
    fine = spread_columns(np.flatnonzero(chance < _FINE))
    signs = {
        "the same values in several fields": distinct[
            tie_links(rows, classes, chance, repeats, rng)
        ],
        "nearly the same values": distinct[_twins_by_class(rows, classes, fine, rng)],
    }
    firm, reasons = _with_signs(groups, labels, signs)
    groups, named = _with_signs(firm, labels, {f"the same {k}": v for k, v in identities.items()})
    return Groups(groups, [_notice(groups, reasons + named)] if reasons or named else [], firm)


def _with_signs(groups: Ints, labels: Ints, signs: dict[str, Ints]) -> tuple[Ints, list[str]]:
    reasons = []
    for reason, links in signs.items():
        joined = _joined(groups, links)
        before, after = _by_class(groups, labels), _by_class(joined, labels)
        if (before - after >= np.maximum(_NOTABLE_SHARE * before, _NOTABLE_COUNT)).any():
            reasons.append(reason)
            groups = joined
    return groups, reasons


def _twins_by_class(values: Floats32, labels: Ints, fine: Ints, rng: np.random.Generator) -> Ints:
    links = [np.empty((2, 0), np.int64)]
    for label in np.unique(labels) if len(fine) > 1 and np.ptp(labels) else ():
        members = np.flatnonzero(labels == label)
        points = values[np.ix_(members, fine)]
        rest = np.flatnonzero(labels != label)
        others = values[np.ix_(rest[:: 1 + len(rest) // _OTHER_ROWS], fine)]
        links.append(members[twin_links(_unrounded(points, rng), others, rng)])
    return np.concatenate(links, axis=1)


def _unrounded(points: Floats32, rng: np.random.Generator) -> Floats32:
    """In place: spread each value over its column's step, since rounding makes gaps of its own."""
    for column in points.T:
        steps = np.diff(np.unique(column))
        column += (np.median(steps) if len(steps) else 1) * rng.random(len(column), np.float32)
    return points


def _joined(groups: Ints, links: Ints) -> Ints:
    """Merge the linked groups, but for those that would grow too large."""
    if not links.size:
        return groups
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(groups)
    ends = np.concatenate([links, [np.arange(count), groups]], axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    parts = connected_components(graph, directed=False)[1]
    _, first, sizes = np.unique(parts, return_index=True, return_counts=True)
    return np.where(sizes[parts] > max(_MAX_SHARE * count, _ALWAYS_SMALL), groups, first[parts])


def _by_class(groups: Ints, labels: Ints) -> Ints:
    """How many groups each class leads."""
    return np.bincount(labels[np.unique(groups)], minlength=labels.max() + 1)


def _notice(groups: Ints, reasons: list[str]) -> str:
    return (
        f"The {len(groups):,} rows are {len(np.unique(groups)):,} groups of related rows, "
        f"which have {' or '.join(reasons)}. The intervals allow for that, and take live "
        "events to come from new groups. Only more groups will narrow them. If a column "
        "names the groups, and live events do come from new ones, say so with --group."
    )

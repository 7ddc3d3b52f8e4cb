"""Rows that lie on the straight line between two others of their class, as SMOTE makes them."""

import numpy as np

from driftcr.data.classes import MIN_CLASS_ROWS
from driftcr.data.fields import uncompressed
from driftcr.data.types import Bools, Floats, Floats32, Ints
from driftcr.errors import listed
from driftcr.fitting.related.neighbours import (
    PROBE_ROWS,
    nearest,
    patches,
    probe_patch,
    spread_columns,
    squared_distances,
)
from driftcr.fitting.training import Training

_GLANCE_ROWS = 300
_MIN_ROWS = 20
# In a plane, or on a grid, three rows are often in line by chance.
_MIN_COLUMNS = 3
# Seen from this many deviations away, the rest of a class is a point, and in line with anything.
_FAR = 100
_NEAR_ENDS = 12
_FAR_ENDS = 200
_MAX_ROUNDS = 12
# How far from straight such a line may be, in radians: if the file was rounded, and if not.
_BENDS = (0.04, 0.002)
# Zeros and saturated scores line up along axes, so a telling line moves this much in three columns.
_SLANT = 0.1
_LEAST_SHARE = 0.2
# Beyond this many rows, they are only reported: finding them all would take minutes.
_MAX_SEARCHED_ROWS = 100_000
_ADVICE = "Fit on the original rows: the classes need not be balanced."


def without_smote_rows(training: Training) -> Training:
    """Such rows crowd the middle of their class, so they misstate it even as members of a group."""
    synthetic, unsearched = _find_synthetic(training)
    notices = list(training.notices)
    if unsearched:
        notices.append(
            f"Many rows of {listed(unsearched)} lie between two others, as SMOTE makes them. "
            f"The ratios will be biased, and the intervals too narrow. {_ADVICE}"
        )
    if not synthetic.any():
        return training._replace(notices=notices)
    names = [training.classes[k] for k in np.unique(training.labels[synthetic])]
    notices.append(
        f"Left out {synthetic.sum():,} of {len(synthetic):,} rows, which lie between two other "
        f"rows of {listed(names)}, as SMOTE makes them. Some may remain, and bias the ratios. "
        + _ADVICE
    )
    places = np.cumsum(~synthetic) - 1
    return training._replace(
        rows=training.rows.take(~synthetic),
        labels=training.labels[~synthetic],
        notices=notices,
        kept=training.kept[~synthetic],
        stated_groups=None if (stated := training.stated_groups) is None else stated[~synthetic],
        identities={
            name: places[pairs[:, ~synthetic[pairs].any(axis=0)]]
            for name, pairs in training.identities.items()
        },
    )


def _find_synthetic(training: Training) -> tuple[Bools, list[str]]:
    """The synthetic rows, and the classes that have some but are too large to search."""
    rng = np.random.default_rng(0)
    synthetic, unsearched, budget = np.zeros(len(training.labels), bool), [], _MAX_SEARCHED_ROWS
    for label, name in enumerate(training.classes):
        members, points = _points(training, np.flatnonzero(training.labels == label))
        if len(members) < _MIN_ROWS or (bend := _bend_of_lines(points, rng)) is None:
            continue
        if len(members) > budget:
            unsearched.append(name)
            continue
        budget -= len(members)
        found = _search(points, bend, rng)
        if (~found).sum() >= MIN_CLASS_ROWS:
            synthetic[members] = found
    return synthetic, unsearched


def _points(training: Training, members: Ints) -> tuple[Ints, Floats32]:
    """The members that can be judged, and their finely measured numbers on a straight scale."""
    values = training.rows.values
    gains = np.zeros(values.shape[1], np.float32)
    for field in training.schema.fields:
        gains[field.start : field.start + len(field.scaling.gain)] = field.scaling.gain
    glance = np.sort(values[members[:: 1 + len(members) // _GLANCE_ROWS]], axis=0)
    varied = (glance[1:] != glance[:-1]).sum(axis=0) > len(glance) / 2
    columns = spread_columns(np.flatnonzero(varied & (gains > 0)))
    points = uncompressed(values[np.ix_(members, columns)] / gains[columns])
    usable = (np.abs(points) < _FAR).all(axis=1) & (len(columns) >= _MIN_COLUMNS)
    return members[usable], points[usable]


def _bend_of_lines(points: Floats32, rng: np.random.Generator) -> float | None:
    """A bend under which lines are common, while near misses, which chance would give, are not."""
    bends = _bends(probe_patch(points, rng), PROBE_ROWS, least_slant=_SLANT)
    for bend in _BENDS:
        straight = bends < bend
        common = straight.any(axis=1).sum() >= max(_LEAST_SHARE * len(bends), _MIN_ROWS / 2)
        near_misses = (bends < 3 * bend).sum() - straight.sum()
        one_line = straight.mean() > 0.25
        if common and not one_line and near_misses < straight.sum() / 3:
            return bend
    return None


def _search(points: Floats32, bend: float, rng: np.random.Generator) -> Bools:
    """Each round thins the crowd, which brings the ends of the remaining lines into view."""
    synthetic = np.zeros(len(points), bool)
    for _ in range(_MAX_ROUNDS):
        left = np.flatnonzero(~synthetic)
        for patch in patches(points, left, rng):
            synthetic[patch] = _bends(points[patch]).min(axis=1) < bend
        if synthetic[left].mean() < 0.005:
            break
    return synthetic


def _bends(points: Floats32, first: int | None = None, least_slant: float = 0) -> Floats:
    """For each of the `first` rows and each neighbour: the straightest way on to a near row."""
    squares = squared_distances(points)
    ends = nearest(squares[:first], min(_FAR_ENDS, len(points)))
    lengths = np.sqrt(np.take_along_axis(squares[:first], ends, axis=1))
    # Rounding leaves no direction to a row this close.
    apart = lengths > 1e-4
    least = np.full(lengths.shape, 4.0)
    for at in range(min(_NEAR_ENDS + 1, len(points))):
        reach = lengths[:, [at]]
        # Twice one plus the cosine of the angle at the row: the square of a small bend.
        square = ((lengths + reach) ** 2 - squares[ends[:, [at]], ends]) / (reach * lengths)
        steps = np.sort(np.abs(points[ends[:, at]] - points[:first]), axis=1)
        slanted = steps[:, [-_MIN_COLUMNS]] >= least_slant * reach
        np.minimum(least, square, out=least, where=apart & apart[:, [at]] & slanted)
    return np.asarray(np.sqrt(np.maximum(least, 0)))

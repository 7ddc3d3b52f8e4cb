"""Summing up each class in prototypes, and measuring how far its held-out rows lie from them."""

from collections.abc import Iterator

import numpy as np

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.learn.task import balanced_sample
from driftcr.model.prototypes import MAX_PROTOTYPES, Prototypes

FOLDS = 5
# Familiarity falls from 1 to 0 between these quantiles of held-out rows' distances. Lower ones find
# more of a new class that lies close, and add noise: see benchmarks/unknown.py.
_NEAR, _FAR = 0.62, 0.91
# An event of many classes costs more anyway, so it can afford more prototypes.
_LEAST_PROTOTYPES, _PER_CLASS = 96, 32
# A prototype is the mean of about this many rows or more; and more than the most add nothing.
_LEAST_ROWS, _MOST_ROWS = 4, 64
_MOST_NUMBERS = 5_000_000
_ROUNDS = 5
# A class's radius is drawn towards the others' as by this many rows.
_PRIOR_ROWS = 50
# No squared radius is less than this part of the rows' variance: many may be copies.
_LEAST_RADIUS = 0.02
_BLOCK_ROWS = 1024


def learn_prototypes(
    values: Floats32, labels: Ints, folds: Ints, rng: np.random.Generator
) -> tuple[Prototypes, Floats32]:
    """The prototypes, and each row's familiarity by prototypes that never saw its fold."""
    classes = int(labels.max()) + 1
    count = int(np.clip(_PER_CLASS * classes, _LEAST_PROTOTYPES, MAX_PROTOTYPES))
    # A column that never varied has no scale to judge a distance by. The probes watch it.
    used = (np.ptp(values, axis=0) > 0).astype(np.float32)
    order = rng.permutation(len(labels))
    most = min(_MOST_ROWS * count, _MOST_NUMBERS // values.shape[1])
    order = order[balanced_sample(labels[order], most)]

    def learned(kept: Ints) -> list[Floats32]:
        return [_k_means(values[kept[labels[kept] == k]], count // classes) for k in range(classes)]

    without = {fold: learned(order[folds[order] != fold]) for fold in np.unique(folds)}
    distances = np.empty((len(order), classes), np.float32)
    for fold, block in _blocks(folds[order]):
        distances[block] = _nearest(values[order[block]], without[fold])
    least = _LEAST_RADIUS * max(float(values[order].var(axis=0).sum()), 1e-3)
    near, far = _ramps(distances, labels[order], least)

    def with_ramps(centres: list[Floats32]) -> Prototypes:
        owners = np.repeat(np.arange(classes), list(map(len, centres)))
        return Prototypes(np.concatenate(centres), used, near[owners], far[owners])

    judges = {fold: with_ramps(centres) for fold, centres in without.items()}
    held_out = np.empty(len(labels), np.float32)
    for fold, block in _blocks(folds):
        held_out[block] = judges[fold].familiarity(values[block].T)
    # From as many rows as a fold's had, or live events would lie nearer than held-out ones did.
    kept = [each[: len(each) - len(each) // FOLDS] for each in _by_class(order, labels)]
    return with_ramps(learned(np.concatenate(kept))), held_out


def _blocks(folds: Ints) -> Iterator[tuple[int, Ints]]:
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        for start in range(0, len(rows), _BLOCK_ROWS):
            yield fold, rows[start : start + _BLOCK_ROWS]


def _by_class(rows: Ints, labels: Ints) -> list[Ints]:
    return [rows[labels[rows] == k] for k in range(labels.max() + 1)]


def _ramps(distances: Floats32, labels: Ints, least: float) -> tuple[Floats32, Floats32]:
    """Each class's near and far distance, so that all classes are about as familiar."""
    own = np.clip(distances[np.arange(len(labels)), labels], least, 1e9)
    sizes = np.bincount(labels)
    logs = np.log(
        [np.quantile(each, _FAR) for each in (own[labels == k] for k in np.unique(labels))]
    )
    radii = np.exp((sizes * logs + _PRIOR_ROWS * np.median(logs)) / (sizes + _PRIOR_ROWS))
    relative = (np.maximum(distances, least) / radii).min(axis=1)
    weights = 1 / (sizes + _PRIOR_ROWS)[labels]
    near, far = np.quantile(relative, [_NEAR, _FAR], weights=weights, method="inverted_cdf")
    ends = np.maximum(near * radii, least), np.maximum(max(far, 1.1 * near) * radii, 1.1 * least)
    return ends[0].astype(np.float32), ends[1].astype(np.float32)


def _nearest(rows: Floats32, centres: list[Floats32]) -> Floats32:
    """The squared distance (rows, classes) to each class's nearest centre."""
    return np.array([_squared(each, rows).min(axis=0, initial=np.inf) for each in centres]).T


def _squared(first: Floats32, second: Floats32) -> Floats32:
    lengths = np.einsum("ij,ij->i", first, first)[:, None] + np.einsum("ij,ij->i", second, second)
    return np.asarray(lengths - 2 * first @ second.T)


def _k_means(rows: Floats32, most: int) -> Floats32:
    """Lloyd's method, on rows in random order. A centre of too few rows would give them away."""
    firsts = np.sort(np.unique(rows.sum(axis=1, dtype=np.float64), return_index=True)[1])
    centres = rows[firsts[: int(np.clip(len(rows) // _LEAST_ROWS, 1, most))]]
    for _ in range(_ROUNDS if len(rows) else 0):
        members = _squared(centres, rows).argmin(axis=0) == np.arange(len(centres))[:, None]
        sizes = members.sum(axis=1, dtype=np.float32)
        kept = sizes >= min(sizes.max(), _LEAST_ROWS - 1)
        centres = members[kept].astype(np.float32) @ rows / sizes[kept, None]
    return centres

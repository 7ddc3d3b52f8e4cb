"""Rehearsals of the estimate: sets resampled at known shares, as seen by every kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints
from driftcr.model.simplex import minimise_shares

SETS = 110
_SET_EVENTS = 100
_FOLDS = 5
# Work grows with the cube of the classes, so with more than this each fold takes a group of them.
_FOLD_CLASSES = 10
_MAX_FOLDS = 22

# For each class, the rows that make its mean and the rows that sets are drawn from.
Split = list[tuple[Ints, Ints]]


class Trials(NamedTuple):
    """Inner products under each kernel: all that the estimate needs of the rows."""

    grams: Floats  # (kernels, folds, K, K): class mean with class mean
    cross: Floats  # (kernels, folds, sets, K): set mean with class mean
    truth: Floats  # (folds, sets, K)

    def combine(self, weights: Floats) -> tuple[Floats, Floats]:
        """`grams` and `cross` for each row of `weights`, as a sum of kernels."""
        return np.tensordot(weights, self.grams, 1), np.tensordot(weights, self.cross, 1)

    def errors(self, weights: Floats) -> Floats:
        """The mean absolute error of the estimated shares, for each row of `weights`."""
        shares = minimise_shares(*self.combine(weights))
        errors: Floats = np.abs(shares - self.truth).mean(axis=(1, 2, 3))
        return errors

    def separation(self) -> Floats:
        """The mean squared distance of a class mean from their centre, under each kernel."""
        own = np.diagonal(self.grams, axis1=2, axis2=3).mean(axis=(1, 2))
        return np.asarray(np.maximum(own - self.grams.mean(axis=(1, 2, 3)), 1e-12))


def split_fold(class_rows: Sequence[Ints], fold: int, folds: int) -> Split:
    """Hold out one fold of each class. Only a class with a single row has it on both sides."""
    split = []
    for rows in class_rows:
        parts = min(folds, len(rows))
        held = np.arange(len(rows)) % parts == fold % parts
        split.append((rows[~held] if parts > 1 else rows, rows[held]))
    return split


def cross_splits(class_rows: Sequence[Ints]) -> list[Split]:
    return [split_fold(class_rows, fold, _FOLDS) for fold in range(_FOLDS)]


def rehearse(
    features: Sequence[Floats32], splits: Sequence[Split], rng: np.random.Generator
) -> Trials:
    """About `SETS` sets, shared among the splits, at shares that are uniform on the simplex."""
    classes = len(splits[0])
    size = min(classes, _FOLD_CLASSES)
    count = min(max(len(splits), -(-2 * classes // size) if classes > size else 0), _MAX_FOLDS)
    groups = np.sort(np.resize(rng.permutation(classes), (count, size)))
    folds = [
        _rehearse_fold(features, [splits[i % len(splits)][k] for k in group], SETS // count, rng)
        for i, group in enumerate(groups)
    ]
    grams, cross, truth = zip(*folds, strict=True)
    return Trials(np.stack(grams, axis=1), np.stack(cross, axis=1), np.stack(truth))


def _rehearse_fold(
    features: Sequence[Floats32], split: Split, sets: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Sets share no row with the class means: narrow kernels would win by memorising it."""
    mean_rows, held_rows = zip(*split, strict=True)
    sizes = np.array([len(rows) for rows in mean_rows])
    averaging = np.repeat(np.diag(1 / sizes), sizes, axis=0).astype(np.float32)
    counts = rng.multinomial(_SET_EVENTS, rng.dirichlet(np.ones(len(split)), sets))
    draws = np.hstack(
        [
            rng.multinomial(count, np.full(len(rows), 1 / len(rows)))
            for count, rows in zip(counts.T, held_rows, strict=True)
        ]
    )
    known, held = np.concatenate(mean_rows), np.concatenate(held_rows)
    means = [(averaging.T @ block[known]).astype(np.float64) for block in features]
    likeness = np.array([block[held] @ mean.T for block, mean in zip(features, means, strict=True)])
    grams = np.array([mean @ mean.T for mean in means])
    return grams, draws @ likeness / _SET_EVENTS, counts / _SET_EVENTS

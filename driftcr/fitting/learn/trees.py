"""Gradient boosting of oblivious trees (Prokhorenkova et al., 2018), all folds at once."""

import numpy as np
from numpy.typing import NDArray

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.learn.task import Task
from driftcr.model.classifier import BoostedTrees, own_fold, softmax, to_grid

_MAX_TREES = 160
_RATE = 0.5
_PENALTY = 4.0
_BINS = 64
_COLUMNS_TRIED = 16
# Rows of a class, on average, that make deeper trees pay.
_PLENTY = 2000
_TREES_PER_LOOK = 4


def learn_trees(task: Task, rng: np.random.Generator) -> BoostedTrees:
    """Add trees while the held-out loss falls by more than they cost."""
    booster = _Booster(task, rng)
    trees, best_count, best_loss = [], 0, np.inf
    for count in range(1, _MAX_TREES // task.fold_count + 1):
        trees.append(booster.add_tree())
        if count % _TREES_PER_LOOK == 0:
            loss = task.loss(own_fold(booster.logits, task.folds))
            if (loss := task.priced(loss, _joined(trees).cost)) < best_loss:
                best_count, best_loss = count, loss
            elif count > best_count + _TREES_PER_LOOK:
                break
    return _joined(trees[:best_count])


def _joined(trees: list[BoostedTrees]) -> BoostedTrees:
    return BoostedTrees(
        np.concatenate([tree.columns for tree in trees], axis=2),
        np.concatenate([tree.cuts for tree in trees], axis=2),
        np.concatenate([tree.outer for tree in trees], axis=1),
    )


class _Booster:
    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self._task, self._rng = task, rng
        self._depth = 8 if len(task) >= _PLENTY * task.classes else 6
        self._leaves = 2**self._depth
        grid = to_grid(task.inputs[:-1])
        self._cuts = np.array([_cuts(column, task.weights) for column in grid])
        self._bins = np.array(list(map(np.searchsorted, self._cuts, grid)), np.uint8)
        # Half-way to balanced classes: rare rows count, and are not memorised.
        weights = np.sqrt(task.weights)
        self._weights = (weights / weights.mean() * task.trains)[:, None]
        self._priors = np.log(task.targets @ weights)[:, None]
        self._promise = np.ones((task.fold_count, len(grid)))
        self.logits = np.zeros((task.fold_count, *task.targets.shape), np.float32)

    def add_tree(self) -> BoostedTrees:
        posteriors = softmax(self.logits + self._priors)
        slopes = (self._task.targets - posteriors) * self._weights
        curvatures = posteriors * (1 - posteriors) * self._weights
        columns, bins, leaves = self._grow(slopes, curvatures.mean(axis=1))
        folds, classes, _ = slopes.shape
        keys = leaves[:, None] + self._leaves * np.arange(folds * classes).reshape(
            folds, classes, 1
        )
        slope, curvature = (
            np.bincount(keys.ravel(), each.ravel(), folds * classes * self._leaves)
            for each in (slopes, curvatures)
        )
        # With two classes, both logits move, and by the same amount.
        rate, penalty = (_RATE / 2, _PENALTY) if classes == 2 else (_RATE, _PENALTY / 3)
        values = (rate * np.clip(slope / (curvature + penalty), -4, 4)).astype(np.float32)
        self.logits += values[keys]
        values = values.reshape(folds, 1, classes, self._leaves).transpose(0, 1, 3, 2)
        cuts = self._cuts[columns, bins]
        return BoostedTrees(columns[..., None], cuts[..., None], values[..., 1:] - values[..., :1])

    def _grow(self, slopes: Floats32, curvatures: Floats32) -> tuple[Ints, Ints, Ints]:
        """The columns and bins (depth, folds) to split at, and each row's leaf (folds, rows)."""
        folds, rows, sampled = self._sample(slopes, curvatures)
        leaves = np.zeros(curvatures.shape, np.int64)
        every_fold, splits = np.arange(len(leaves)), []
        for level in range(self._depth):
            tried = self._columns_to_try()
            nodes = (folds << level) + leaves[folds, rows]
            bins = self._bins[tried[folds].T, rows]
            gains = _gains(bins, nodes, sampled, len(leaves), 1 << level)
            self._remember(tried, gains.max(axis=2))
            which, cut = np.divmod(gains.reshape(len(leaves), -1).argmax(axis=1), _BINS - 1)
            splits.append((tried[every_fold, which], cut))
            leaves += leaves + (self._bins[splits[-1][0]] > cut[:, None])
        columns, cuts = np.array(splits).transpose(1, 0, 2)
        return columns, cuts, leaves

    def _sample(self, slopes: Floats32, curvatures: Floats32) -> tuple[Ints, Ints, Floats32]:
        """Folds and rows drawn by how much they matter, with their curvatures, then slopes.

        Many classes' slopes are seen along two random directions (Iosipoi and Vakhrushev, 2022).
        """
        classes, count = slopes.shape[1:]
        sizes = np.sqrt(np.square(slopes).mean(axis=1) + 4 * np.square(curvatures))
        wanted = max(1000, count // 8)
        chances = np.minimum(wanted * sizes / (sizes.sum(axis=1, keepdims=True) + 1e-20), 0.7)
        folds, rows = np.nonzero(self._rng.random(chances.shape) < chances)
        directions = self._rng.standard_normal((classes, min(2, classes - 1)))
        directions = np.linalg.qr(directions - directions.mean(axis=0))[0]
        sampled = np.vstack([curvatures[folds, rows], (slopes[folds, :, rows] @ directions).T])
        return folds, rows, sampled / chances[folds, rows]

    def _columns_to_try(self) -> Ints:
        width = self._promise.shape[1]
        count = min(max(_COLUMNS_TRIED, width // 16), (7 * width + 9) // 10, 64)
        race = self._rng.exponential(size=self._promise.shape) / self._promise
        return np.argsort(race, axis=1)[:, :count]

    def _remember(self, tried: Ints, gains: Floats32) -> None:
        """Columns that gave good splits are tried more often."""
        merit = np.maximum(gains, 0) / np.maximum(gains.max(axis=1, keepdims=True), 1e-9) + 0.03
        before = np.take_along_axis(self._promise, tried, axis=1)
        np.put_along_axis(self._promise, tried, 0.7 * before + 0.3 * merit, axis=1)


def _gains(
    bins: NDArray[np.uint8], nodes: Ints, sampled: Floats32, folds: int, leaves: int
) -> Floats32:
    """The fall in loss (folds, columns, cuts) from splitting all leaves of a tree at one cut."""
    columns = len(bins)
    cells = folds * leaves * columns
    keys = (bins * np.int64(cells) + nodes * columns + np.arange(columns)[:, None]).ravel()
    curvature, *slopes = (
        np.tri(_BINS, dtype=np.float32)
        @ np.bincount(keys, np.tile(each, columns), _BINS * cells)
        .astype(np.float32)
        .reshape(_BINS, cells)
        for each in sampled
    )
    left, right = 1 / (curvature + _PENALTY), 1 / (curvature[-1] - curvature + _PENALTY)
    scores = np.sum([s * s * left + np.square(s[-1] - s) * right for s in slopes], axis=0)
    totals = scores.reshape(_BINS, folds, leaves, columns).sum(axis=2)
    return np.asarray(totals[:-1] - totals[-1]).transpose(1, 2, 0)


def _cuts(column: NDArray[np.int16], weights: Floats32) -> NDArray[np.int16]:
    """Cuts half-way between values, at quantiles in which no one value takes more than a bin."""
    values, which = np.unique(column, return_inverse=True)
    mass = np.minimum(np.bincount(which, weights), 1 / _BINS).cumsum()
    below = np.searchsorted(mass, np.arange(1, _BINS) / _BINS * mass[-1])
    above = np.minimum(below + 1, len(values) - 1)
    return np.asarray((values[np.maximum(above - 1, 0)].astype(int) + values[above]) // 2, np.int16)

"""Kernel ridge regression on a few centres (Nyström's method), which does best on scarce rows."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.learn.task import Task, against_first
from driftcr.model.classifier import KernelRidge, with_ones
from driftcr.model.fourier import median_distance

_CENTRES = 192
_MAX_ROWS = 12_000
_SHARPNESSES = (0.5, 2.0, 8.0)
_PENALTIES = (0.003, 0.03, 0.3, 2.0)
_LOGITS_PER_TARGET = 6


def learn_kernel_ridge(task: Task, rng: np.random.Generator) -> KernelRidge:
    task = task.thinned(_MAX_ROWS)
    centres, homes = _centres(task, rng)
    unit = max(median_distance(task.values, rng), 0.01) ** -2 * task.varies.astype(np.float32)
    shapes = (KernelRidge(centres, s * unit, centres[:0]) for s in _SHARPNESSES)
    fits = (fit for shape in shapes for fit in _fits(task, shape, homes))
    return min(fits, key=lambda fit: fit[0])[1]


def _centres(task: Task, rng: np.random.Generator) -> tuple[Floats32, Ints]:
    """Means of clusters of rows, and their folds. A cluster keeps to one class and one fold."""
    chances = np.sqrt(task.weights, dtype=np.float64)
    seeds = rng.choice(len(task), min(_CENTRES, len(task)), False, chances / chances.sum())
    cells = task.labels * task.fold_count + task.folds
    apart = cells[seeds, None] != cells
    centres = task.values[seeds]
    distances = np.square(centres).sum(axis=1, keepdims=True) - 2 * centres @ task.inputs[:-1]
    nearest = np.where(apart, np.inf, distances).argmin(axis=0)
    members = ((nearest == np.arange(len(seeds))[:, None]) & ~apart).astype(np.float32)
    sizes = members.sum(axis=1)
    used = sizes > 0
    return members[used] @ task.values / sizes[used, None], task.folds[seeds[used]]


def _fits(task: Task, shape: KernelRidge, homes: Ints) -> Iterator[tuple[float, KernelRidge]]:
    """The held-out loss and the model for each penalty. A fold does without its own centres."""
    heights = shape.heights(task.inputs)
    kernel = shape.heights(with_ones(shape.centres.T)) + 1e-4 * np.eye(len(homes))
    targets = _LOGITS_PER_TARGET * (task.targets - 1 / task.classes)
    grams, pulls = [], []
    for held in ~task.trains:
        weighted = heights[:, held] * task.weights[held].astype(np.float64)
        grams.append(weighted @ heights[:, held].T)
        pulls.append(weighted @ targets[:, held].T)
    allowed = (homes != np.arange(task.fold_count)[:, None])[..., None]
    gram, pull = sum(grams) - np.array(grams), (sum(pulls) - np.array(pulls)) * allowed
    for penalty in _PENALTIES:
        system = gram + penalty / len(task) * kernel
        system = np.where(allowed & allowed.transpose(0, 2, 1), system, np.eye(len(homes)))
        model = structs.replace(
            shape, outer=against_first(np.linalg.solve(system, pull).transpose(0, 2, 1))
        )
        logits = np.zeros_like(task.targets)
        for outer, held in zip(model.outer, ~task.trains, strict=True):
            logits[1:, held] = (outer @ heights)[:, held]
        yield task.loss(logits), model

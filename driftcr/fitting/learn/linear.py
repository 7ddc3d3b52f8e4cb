"""Linear discriminants, with the covariance shrunk as far as held-out rows ask."""

import numpy as np

from driftcr.data.types import Floats
from driftcr.fitting.learn.task import Task, against_first
from driftcr.model.classifier import Linear

_SHRINKAGES = (1e-4, 3e-3, 0.03, 0.15, 0.6, 3.0)
# Wider events are first reduced to their leading directions.
_MAX_COLUMNS = 1024


def learn_linear(task: Task, rng: np.random.Generator) -> Linear:
    axes = _leading_axes(task, rng)
    values = task.values if axes is None else task.values @ axes
    by_fold = [_discriminants(task, values[rows], rows) for rows in task.trains]
    candidates = []
    for weights in np.stack(by_fold, axis=1):
        if axes is not None:
            weights = np.concatenate([weights[..., :-1] @ axes.T, weights[..., -1:]], axis=2)
        candidates.append(Linear(against_first(weights)))
    return min(candidates, key=lambda each: task.judged.loss(task.judged.held_out(each)))


def _discriminants(task: Task, values: np.ndarray, rows: np.ndarray) -> Floats:
    """Weights and offsets (shrinkages, classes, width + 1)."""
    members = task.targets[:, rows]
    means = members @ values / np.maximum(members.sum(axis=1, keepdims=True), 1)
    deviations = (values - members.T @ means) * np.sqrt(task.weights[rows])[:, None]
    sizes, axes = np.linalg.eigh((deviations.T @ deviations).astype(np.float64))
    sizes = np.maximum(sizes, 0) / max(task.weights[rows].sum(), 1e-9)
    centre = means.mean(axis=0)
    gaps = (means - centre) @ axes
    found = []
    for shrinkage in _SHRINKAGES:
        shrunk = (sizes + shrinkage * (sizes.mean() + 1e-3)) / (1 + shrinkage)
        weights = gaps / shrunk @ axes.T
        offsets = -np.einsum("kc,kc->k", weights, (means + centre) / 2)
        found.append(np.column_stack([weights, offsets]))
    return np.array(found)


def _leading_axes(task: Task, rng: np.random.Generator) -> np.ndarray | None:
    """A randomised range finder (Halko, Martinsson and Tropp, 2011). It uses no labels."""
    if task.values.shape[1] <= _MAX_COLUMNS:
        return None
    mixtures = rng.standard_normal((len(task), min(_MAX_COLUMNS, len(task))), np.float32)
    return np.asarray(np.linalg.qr(task.values.T @ mixtures)[0])

"""PE-DR (du Plessis and Sugiyama, 2012), reconstructed: match by Pearson divergence.

The ratio of the mixture's density to the test density is fitted by least squares on a constant and
Gaussians at training rows. Width and penalty are chosen for each test set, by that fit's loss on
held-out rows at the training mix.
"""

import numpy as np
from scipy.spatial.distance import cdist, pdist

from benchmarks.paper.mmd import class_averaging
from benchmarks.paper.protocol import Task
from driftcr.data.types import Floats
from driftcr.model.simplex import minimise_shares

_CENTRES = 100
_WIDTH_FACTORS = (0.25, 0.5, 1.0, 2.0)
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)


def pe_dr(task: Task) -> Floats:
    train, pool, _ = task.encode()
    rng = np.random.default_rng(task.seed)
    centres = train[rng.permutation(len(train))[:_CENTRES]]
    widths = np.median(pdist(train)) * np.array(_WIDTH_FACTORS)
    bases = [(_basis(train, centres, width), _basis(pool, centres, width)) for width in widths]
    averaging = class_averaging(task)
    estimates = []
    for rows in task.tests:
        shuffled = rng.permutation(rows)
        candidates = [(known, unknown[shuffled]) for known, unknown in bases]
        losses = np.array([_held_out_losses(*candidate) for candidate in candidates])
        width, penalty = np.unravel_index(losses.argmin(), losses.shape)
        known, unknown = candidates[width]
        estimates.append(_match(known.T @ averaging, _moments(unknown), _PENALTIES[penalty]))
    return np.array(estimates)


def _basis(values: Floats, centres: Floats, width: float) -> Floats:
    gaussians = np.exp(-cdist(values, centres, "sqeuclidean") / (2 * width**2))
    return np.hstack([np.ones((len(values), 1)), gaussians])


def _moments(basis: Floats) -> Floats:
    return basis.T @ basis / len(basis)


def _fit(moments: Floats, target: Floats, penalty: float) -> Floats:
    all_but_constant = np.diag(np.arange(len(moments)) > 0)
    return np.linalg.solve(moments + penalty * all_but_constant, target)


def _held_out_losses(known: Floats, unknown: Floats) -> Floats:
    losses = np.zeros(len(_PENALTIES))
    for fold in (0, 1):
        moments, target = _moments(unknown[fold::2]), known[fold::2].mean(axis=0)
        ratios = np.array([_fit(moments, target, penalty) for penalty in _PENALTIES]).T
        losses += np.square(unknown[1 - fold :: 2] @ ratios).mean(axis=0) / 2
        losses -= (known[1 - fold :: 2] @ ratios).mean(axis=0)
    return losses


def _match(class_means: Floats, moments: Floats, penalty: float) -> Floats:
    fitted = _fit(moments, class_means, penalty)
    divergence = class_means.T @ fitted - fitted.T @ moments @ fitted / 2
    return minimise_shares(divergence, np.zeros((1, len(divergence))))[0]

"""Weights for a bank of kernels, by cross-validation on the error of the shares.

`features` holds each kernel's features of the same rows, and `class_rows` numbers those rows.
"""

from collections.abc import Sequence

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints
from driftcr.fitting.kernels.mkl import Costs, learn_weights
from driftcr.fitting.kernels.trials import cross_splits, rehearse, split_fold

# B and C, from the setting that keeps the fewest kernels to the one that keeps the most.
_COSTS = Costs(*(axis.ravel() for axis in np.meshgrid([0.1, 0.5], [1.0, 4.0, 16.0])))
# Errors this close to the least are a tie, which the setting with fewer kernels wins.
_TIE = 1.1
_OUTER_FOLDS = 3
_CV_REPEATS = 3
_NEGLIGIBLE_SHARE = 0.005
# Every live event pays for each feature of each kernel that is kept.
_MAX_FEATURES = 4096


def best_single_kernel(
    features: Sequence[Floats32], class_rows: Sequence[Ints], rng: np.random.Generator
) -> Floats:
    each_alone = np.eye(len(features))
    errors = np.zeros(len(features))
    for _ in range(_CV_REPEATS):
        splits = cross_splits([rng.permutation(rows) for rows in class_rows])
        errors += rehearse(features, splits, rng).errors(each_alone)
    weights: Floats = each_alone[errors.argmin()]
    return weights


def best_kernel_sum(
    features: Sequence[Floats32], class_rows: Sequence[Ints], rng: np.random.Generator
) -> Floats:
    """Learn the weights, with B and C chosen on rows that the learning did not see."""
    errors = np.zeros(len(_COSTS.slack))
    for fold in range(_OUTER_FOLDS):
        split = split_fold(class_rows, fold, _OUTER_FOLDS)
        training = rehearse(features, cross_splits([rows for rows, _ in split]), rng)
        errors += rehearse(features, [split], rng).errors(learn_weights(training, _COSTS))
    trials = rehearse(features, cross_splits(class_rows), rng)
    candidates = learn_weights(trials, _COSTS)
    # Where the classes are much alike, a cheap slack leaves no weight at all.
    errors[~candidates.any(axis=1)] = np.inf
    if np.isinf(errors.min()):
        return best_single_kernel(features, class_rows, rng)
    weights = candidates[np.argmax(errors <= _TIE * errors.min())]
    sizes = np.array([block.shape[1] for block in features])
    return _pruned(weights, weights * trials.separation(), sizes)


def _pruned(weights: Floats, effects: Floats, sizes: Ints) -> Floats:
    """Judged by effect, not by weight: a wide kernel needs a great weight to count at all."""
    order = np.argsort(-effects, kind="stable")
    affordable = order[sizes[order].cumsum() <= _MAX_FEATURES]
    kept = np.zeros_like(weights)
    kept[affordable] = (weights * (effects >= _NEGLIGIBLE_SHARE * effects.sum()))[affordable]
    return np.asarray(kept / kept.sum())

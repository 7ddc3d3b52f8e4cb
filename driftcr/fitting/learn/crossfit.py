"""Cross-fitting: every labelled row gets its class probabilities from models that never saw it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints
from driftcr.fitting.learn.kernel_ridge import learn_kernel_ridge
from driftcr.fitting.learn.linear import learn_linear
from driftcr.fitting.learn.network import learn_network
from driftcr.fitting.learn.task import Task, balanced_sample
from driftcr.fitting.learn.trees import learn_trees
from driftcr.fitting.temporal import drift_directions
from driftcr.model.classifier import (
    ClassProbabilities,
    Posteriors,
    Scorer,
    scaled,
    softmax,
    with_ones,
)

# Without the trees, the error of benchmarks/accuracy.py is 2% higher; without the network, 5%;
# without the linear one, 12%, most of that on one set.
# The kernel ridge gains nothing there, and 3% on the streams, so only rows in time order get one.
_LEARNERS: dict[str, Callable[[Task, np.random.Generator], Scorer]] = {
    "linear": learn_linear,
    "kernel_ridge": learn_kernel_ridge,
    "trees": learn_trees,
    "network": learn_network,
}
# Beyond these, more rows go into the class means only.
_MAX_ROWS = 100_000
_MAX_INPUT_NUMBERS = 20_000_000
_MAX_TARGET_NUMBERS = 1_000_000
# By the most classes that they suit: a solve costs the cube of classes times odds. With two
# classes, making one likelier makes the other rarer. The soft labels rely on 1 coming first.
_PRIOR_ODDS = ((2, (1, 8)), (10, (1, 8, 1 / 8)), (32, (1, 8)), (np.inf, (1,)))
# Drift never averages away, so in a window it weighs like noise this many times as large.
_DRIFT_NOISE = 8
# Nanoseconds an event, times the task's allowance, that the scorers may cost together.
_BUDGET = 1150
_WEIGHT_PENALTY = 0.04


def fold_count(rows: int) -> int:
    """More folds waste fewer rows, but each live event is scored by all of them."""
    return 10 if rows <= 800 else 6 if rows <= 2000 else 4


def learn_block(
    values: Floats32,
    labels: Ints,
    folds: Ints,
    stretch_of: Ints,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> ClassProbabilities:
    """`stretch_of` gives each row's stretch of time."""
    classes = int(labels.max()) + 1
    most = min(_MAX_ROWS, _MAX_INPUT_NUMBERS // values.shape[1], _MAX_TARGET_NUMBERS // classes)
    order = rng.permutation(len(labels))
    rows = order[balanced_sample(labels[order], most)]
    task = Task(with_ones(values[rows].T), labels[rows], folds[rows], classes, int(folds.max()) + 1)
    scorers = {}
    for kind, learn in _LEARNERS.items():
        if kind != "kernel_ridge" or stretch_of.any():
            scorers[kind] = learn(task, rng)
        on_progress(len(scorers) / (len(_LEARNERS) + 1))
    prior_odds = next(
        prior_odds for most_classes, prior_odds in _PRIOR_ODDS if classes <= most_classes
    )
    return ClassProbabilities(
        (stack(task.judged, scorers, prior_odds), *_drift_proof_view(task, stretch_of[rows], rng))
    )


def _drift_proof_view(task: Task, stretch_of: Ints, rng: np.random.Generator) -> list[Posteriors]:
    """If fields drift, a model that ignores it, trained with noise in the same directions.

    The solve then weighs this view against the sharper one, as the size of a window demands.
    """
    means = task.targets @ task.values / task.targets.sum(axis=1, keepdims=True)
    directions = drift_directions(task.values - means[task.labels], stretch_of)
    if not len(directions):
        return []
    noise = (
        _DRIFT_NOISE * directions.T @ rng.standard_normal((len(directions), len(task)), np.float32)
    )
    noisy = replace(task, inputs=with_ones(task.inputs[:-1] + noise))
    return [stack(noisy.judged, {"linear": learn_linear(noisy, rng)}, (1,))]


class _Stack(NamedTuple):
    loss: float
    weights: dict[str, float]
    bias: Floats


def stack(task: Task, scorers: dict[str, Scorer], prior_odds: tuple[float, ...]) -> Posteriors:
    logits = {kind: task.held_out(scorer) for kind, scorer in scorers.items()}

    def cost(kinds: Iterable[str]) -> float:
        return sum(scorers[kind].cost for kind in kinds)

    # The linear scorer costs next to nothing, so every stack has it.
    extras = [kind for kind in scorers if kind != "linear"]
    choices = [choice for size in range(len(scorers)) for choice in combinations(extras, size)]
    stacks = (
        _fit_stack(task, {kind: logits[kind] for kind in ("linear", *choice)})
        for choice in choices
        if len(choice) < 2 or cost(choice) <= _BUDGET * task.allowance
    )
    best = min(stacks, key=lambda each: task.priced(each.loss, cost(each.weights)))
    return Posteriors(
        {kind: scaled(scorers[kind], weight) for kind, weight in best.weights.items()},
        np.tile(best.bias.astype(np.float32), (task.fold_count, 1)),
        np.array(prior_odds, np.float32),
    )


def _fit_stack(task: Task, logits: dict[str, Floats32]) -> _Stack:
    """The non-negative weights and the class offsets with the least log loss."""
    from scipy.optimize import minimize

    stacked = np.array(list(logits.values()))
    stacked -= stacked.mean(axis=1, keepdims=True)
    sizes = stacked.std(axis=(1, 2)) + 1e-3
    stacked /= sizes[:, None, None]
    count = len(stacked)
    penalties = np.repeat([_WEIGHT_PENALTY, 1], [count, task.classes]) / len(task)

    def objective(point: Floats) -> tuple[float, Floats]:
        weights, bias = np.split(point.astype(np.float32), [count])
        posteriors = softmax(np.tensordot(weights, stacked, 1) + bias[:, None])
        errors = (posteriors - task.targets) * task.weights
        gradient = np.concatenate([np.tensordot(stacked, errors, 2), errors.sum(axis=1)])
        return task.log_loss(posteriors) + penalties @ point**2 / 2, gradient + penalties * point

    found = minimize(
        objective,
        np.concatenate([np.minimum(sizes, 3) / count, np.zeros(task.classes)]),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * count + [(None, None)] * task.classes,
        options={"maxiter": 40, "ftol": 1e-5},
    )
    weights = dict(zip(logits, (found.x[:count] / sizes).tolist(), strict=True))
    return _Stack(float(found.fun), weights, found.x[count:])

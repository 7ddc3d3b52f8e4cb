"""Blending the scorers by their held-out logits, and leaving out those not worth their cost."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Floats32
from driftcr.fitting.learn.task import Task
from driftcr.model.posterior import Posteriors, softmax
from driftcr.model.scorers import Scorer, scaled

# Nanoseconds an event, times the task's allowance, that the scorers may cost together.
_BUDGET = 1150
_WEIGHT_PENALTY = 0.04


class _Blend(NamedTuple):
    loss: float
    weights: dict[str, float]
    bias: Floats


def stack(task: Task, scorers: dict[str, Scorer], tilts: tuple[float, ...]) -> Posteriors:
    logits = {kind: task.held_out(scorer) for kind, scorer in scorers.items()}

    def cost(kinds: Iterable[str]) -> float:
        return sum(scorers[kind].cost for kind in kinds)

    # The linear scorer costs next to nothing, so every blend has it.
    extras = [kind for kind in scorers if kind != "linear"]
    teams = [team for size in range(len(scorers)) for team in combinations(extras, size)]
    blends = (
        _blend(task, {kind: logits[kind] for kind in ("linear", *team)})
        for team in teams
        if len(team) < 2 or cost(team) <= _BUDGET * task.allowance
    )
    best = min(blends, key=lambda blend: task.priced(blend.loss, cost(blend.weights)))
    return Posteriors(
        {kind: scaled(scorers[kind], weight) for kind, weight in best.weights.items()},
        np.tile(best.bias.astype(np.float32), (task.fold_count, 1)),
        np.array(tilts, np.float32),
    )


def _blend(task: Task, logits: dict[str, Floats32]) -> _Blend:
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
    return _Blend(float(found.fun), weights, found.x[count:])

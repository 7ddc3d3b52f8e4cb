"""Learning the tuned block, such that every labelled row has features from models it never met."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from driftcr.data.types import Floats32, Ints
from driftcr.fitting.learn.bumps import learn_bumps
from driftcr.fitting.learn.forest import learn_forest
from driftcr.fitting.learn.linear import learn_linear
from driftcr.fitting.learn.network import learn_network
from driftcr.fitting.learn.stack import stack
from driftcr.fitting.learn.task import Task, balanced_sample
from driftcr.fitting.wander import wander_directions
from driftcr.model.posterior import Learned, Posteriors
from driftcr.model.scorers import Scorer, with_ones

_LEARNERS: dict[str, Callable[[Task, np.random.Generator], Scorer]] = {
    "linear": learn_linear,
    "bumps": learn_bumps,
    "forest": learn_forest,
    "network": learn_network,
}
# Beyond these, more rows go into the class means only.
_MAX_ROWS = 100_000
_MAX_INPUT_NUMBERS = 20_000_000
_MAX_TARGET_NUMBERS = 1_000_000
# By the most classes that they suit: a solve costs the cube of classes times tilts. With two
# classes, making one likelier makes the other rarer. The soft labels rely on 1 coming first.
_TILTS = ((2, (1, 8)), (10, (1, 8, 1 / 8)), (32, (1, 8)), (np.inf, (1,)))
# Wander never averages away, so in a window it weighs like noise this many times as large.
_SHAKE = 8


def fold_count(rows: int) -> int:
    """More folds waste fewer rows, but each live event is scored by all of them."""
    return 10 if rows <= 800 else 6 if rows <= 2000 else 4


def learn_block(
    values: Floats32,
    labels: Ints,
    folds: Ints,
    blocks: Ints,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> Learned:
    """`blocks` gives each row's stretch of time."""
    classes = int(labels.max()) + 1
    most = min(_MAX_ROWS, _MAX_INPUT_NUMBERS // values.shape[1], _MAX_TARGET_NUMBERS // classes)
    order = rng.permutation(len(labels))
    rows = order[balanced_sample(labels[order], most)]
    task = Task(with_ones(values[rows].T), labels[rows], folds[rows], classes, int(folds.max()) + 1)
    scorers = {}
    for kind, learn in _LEARNERS.items():
        scorers[kind] = learn(task, rng)
        on_progress(len(scorers) / (len(_LEARNERS) + 1))
    tilts = next(tilts for most_classes, tilts in _TILTS if classes <= most_classes)
    return Learned((stack(task.judged, scorers, tilts), *_steady_view(task, blocks[rows], rng)))


def _steady_view(task: Task, blocks: Ints, rng: np.random.Generator) -> list[Posteriors]:
    """If fields wander, a model taught to ignore that by rows shaken the same way, but harder.

    The solve then weighs this view against the sharper one, as the size of a window demands.
    """
    means = task.targets @ task.values / task.targets.sum(axis=1, keepdims=True)
    directions = wander_directions(task.values - means[task.labels], blocks)
    if not len(directions):
        return []
    shakes = _SHAKE * directions.T @ rng.standard_normal((len(directions), len(task)), np.float32)
    shaken = replace(task, inputs=with_ones(task.inputs[:-1] + shakes))
    return [stack(shaken.judged, {"linear": learn_linear(shaken, rng)}, (1,))]

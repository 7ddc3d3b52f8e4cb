"""The labelled rows that every learner trains on, and the one measure that judges them all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftcr.data.types import Bools, Floats32, Ints
from driftcr.model.classifier import Scorer, own_fold, softmax

# A class of very few rows counts as if it had this many more, so that no single row rules a fit.
_SPARE_ROWS = 3
_TEMPERATURES = np.array([0.25, 0.35, 0.5, 0.7, 1, 1.4, 2], np.float32)
_JUDGED_NUMBERS = 60_000
_BLOCK_ROWS = 1024
# The rise in loss that is worth one nanosecond an event, for events of a few fields.
_PRICE = 3e-5
# Below this loss the ratios are as good as exact.
_NEGLIGIBLE_LOSS = 0.003


@dataclass(frozen=True)
class Task:
    """`inputs` (width + 1, rows) in random order. A fold's models never see that fold's rows."""

    inputs: Floats32
    labels: Ints
    folds: Ints
    classes: int
    fold_count: int

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def values(self) -> Floats32:
        return self.inputs[:-1].T

    @cached_property
    def weights(self) -> Floats32:
        """Of each row, summing to 1, with about the same total for every class."""
        weights = 1 / (np.bincount(self.labels)[self.labels] + _SPARE_ROWS)
        return np.asarray(weights / weights.sum(), np.float32)

    @cached_property
    def targets(self) -> Floats32:
        """One-hot (classes, rows)."""
        return np.asarray(self.labels == np.arange(self.classes)[:, None], np.float32)

    @cached_property
    def trains(self) -> Bools:
        """Whether a fold's models may see a row: (folds, rows)."""
        return np.asarray(self.folds != np.arange(self.fold_count)[:, None])

    @cached_property
    def judged(self) -> "Task":
        """Enough of the rows to compare models by, quickly."""
        return self.thinned(max(5000, _JUDGED_NUMBERS // self.classes))

    def thinned(self, count: int) -> "Task":
        if len(self) <= count:
            return self
        rows = balanced_sample(self.labels, count)
        inputs = np.ascontiguousarray(self.inputs[:, rows])
        return Task(inputs, self.labels[rows], self.folds[rows], self.classes, self.fold_count)

    @cached_property
    def varies(self) -> Bools:
        """Which columns take more than one value. No model may depend on the others."""
        return np.asarray(np.ptp(self.inputs[:-1], axis=1) > 0)

    @property
    def allowance(self) -> float:
        """How much more than the simplest an event may cost, for its fields and classes."""
        return 1 + len(self.inputs) / 40 + self.classes / 10

    def held_out(self, scorer: Scorer) -> Floats32:
        """The logits (classes, rows) that each row gets from the fold that never saw it."""
        logits = np.zeros((self.classes, len(self)), np.float32)
        for start in range(0, len(self), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            logits[1:, block] = own_fold(scorer.scores(self.inputs[:, block]), self.folds[block])
        return logits

    def log_loss(self, posteriors: Floats32) -> float:
        return -float(np.log(posteriors[self.labels, np.arange(len(self))]) @ self.weights)

    def loss(self, logits: Floats32) -> float:
        """The log loss at about the best temperature, as calibration will find it."""
        return min(self.log_loss(softmax(logits * heat)) for heat in _TEMPERATURES)

    def priced(self, loss: float, cost: float) -> float:
        """A loss, marked up for what its model would cost on every live event."""
        return (loss + _NEGLIGIBLE_LOSS) * (1 + _PRICE * cost / self.allowance)


def against_first(weights: np.ndarray) -> Floats32:
    """Weights (folds, classes, any) for logits, as weights for log odds against the first class."""
    return np.ascontiguousarray(weights[:, 1:] - weights[:, :1], np.float32)


def balanced_sample(labels: Ints, count: int) -> Ints:
    """The first rows of each class, about `count` in all, thinning only the larger classes."""
    sizes = np.sort(np.bincount(labels))
    caps = (count - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)
    cap = max(caps.max(), 1)
    return np.sort(np.concatenate([np.flatnonzero(labels == k)[:cap] for k in range(len(sizes))]))

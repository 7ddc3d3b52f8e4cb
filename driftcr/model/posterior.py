"""The tuned block of `auto`: class posteriors of cross-fitted models, under several priors."""

from dataclasses import dataclass

import numpy as np

from driftcr.data import stored
from driftcr.data.types import Floats32, Ints, State
from driftcr.model.scorers import KINDS, Scorer, Shape, with_ones

_MAX_FOLDS = 16
_MAX_TILTS = 8
_MAX_VIEWS = 4


@dataclass(frozen=True)
class Posteriors:
    """`scorers` and `bias` (folds, classes) add up to each fold's logits.

    The features are posteriors with each class in turn made `tilts` times as likely. The posterior
    under the true mix is the best feature there is, and these nearly span it for any mix.
    """

    scorers: dict[str, Scorer]
    bias: Floats32
    tilts: Floats32

    @classmethod
    def from_state(cls, state: State, inputs: int, classes: int) -> "Posteriors":
        bias = stored.array(state, "bias", (None, classes), np.float32)
        scorers = stored.entry(state, "scorers", dict)
        tilts = stored.array(state, "tilts", (None,), np.float32, low=1e-3, high=1e3)
        counts_fit = 0 < len(bias) <= _MAX_FOLDS and 0 < len(tilts) <= _MAX_TILTS
        if not (counts_fit and scorers.keys() <= KINDS.keys()):
            raise stored.damaged("scorers")
        shape = Shape(len(bias), classes - 1, inputs)
        kinds = (kind for kind in KINDS if kind in scorers)
        return cls({k: KINDS[k].from_state(scorers[k], shape) for k in kinds}, bias, tilts)

    @property
    def width(self) -> int:
        return len(self.tilts) * len(self.bias[0])

    @property
    def feature_count(self) -> int:
        return len(self.bias) * self.width + sum(each.units for each in self.scorers.values())

    def logits(self, inputs: Floats32) -> Floats32:
        """(folds, classes, events)."""
        logits = np.repeat(self.bias[..., None], inputs.shape[1], axis=2)
        for scorer in self.scorers.values():
            logits[:, 1:] += scorer.scores(inputs)
        return logits

    def by_fold(self, inputs: Floats32) -> Floats32:
        """The features (folds, width, events)."""
        even, tilts = softmax(self.logits(inputs))[:, None], self.tilts[:, None, None]
        features = even * (1 - 1 / tilts)
        features += 1 / tilts
        return np.divide(even, features, out=features).reshape(len(even), self.width, -1)


@dataclass(frozen=True)
class Learned:
    """One or more `views` of the classes, side by side.

    A live event gets the mean of the folds' features. On average that equals what a labelled row
    gets from the one fold that never saw it.
    """

    views: tuple[Posteriors, ...]

    @classmethod
    def from_state(cls, state: State, inputs: int, classes: int) -> "Learned":
        views = stored.entry(state, "views", list)
        if not 0 < len(views) <= _MAX_VIEWS:
            raise stored.damaged("views")
        return cls(tuple(Posteriors.from_state(view, inputs, classes) for view in views))

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)

    @property
    def feature_count(self) -> int:
        return sum(view.feature_count for view in self.views)

    def features(self, columns: Floats32) -> Floats32:
        inputs = with_ones(columns)
        return np.concatenate([view.by_fold(inputs).mean(axis=0) for view in self.views])

    def held_out(self, columns: Floats32, folds: Ints) -> Floats32:
        """The features (width, rows) of labelled rows, each from the fold that never saw it."""
        inputs = with_ones(columns)
        return np.concatenate([own_fold(view.by_fold(inputs), folds) for view in self.views])


def own_fold(scores: Floats32, folds: Ints) -> Floats32:
    """From (folds, any, rows), what each row's own fold gave it: (any, rows)."""
    return scores[folds, :, np.arange(len(folds))].T


def softmax(logits: Floats32) -> Floats32:
    """Of (..., classes, events)."""
    odds: Floats32 = logits - logits.max(axis=-2, keepdims=True)
    # Clipping keeps clear of subnormal numbers, which are slow.
    np.exp(np.maximum(odds, -30, out=odds), out=odds)
    odds /= odds.sum(axis=-2, keepdims=True)
    return odds

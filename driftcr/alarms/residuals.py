"""What no mix of the classes explains, and two ways to size a change in it.

`Overall` adds up all directions, and sees a small change in many. `ByField` takes the worst
statistic of any one field, and sees a broken field among hundreds.
"""

import math
from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.solver import Solver

# The score at which shift alarms begin to allow for a change of the features.
_SUSPICIOUS = 2.7
_TAIL = 1.25
# Real data has rare events that lie ten times as far out as the rest. A few may come together.
_ODD_EVENTS_REACH = 40.0
# Fields with a few values leave almost no residual, yet a new value lies as far out as ever.
_LEAST_VARIANCE = 25.0
# One odd event moves a field's statistic by 1 at most.
_ODD_FIELD_REACH = 2.0
# Changes that never fire, however long the window: the noise of this many events, and this many
# standard deviations of one field.
_NEGLIGIBLE_EVENTS, _NEGLIGIBLE_FIELD = 5000, 0.1
# Room for what a true change of mix, or time, does to the residual, over its expected square.
_ROOM, _FIELD_ROOM = 3.0, 16.0
# The reading's own scale may be this far off, and a new mix then leaves that much in a field.
_SCALE_ERROR = 0.08


@dataclass(frozen=True)
class Evidence:
    """Arrays are (rates, rows, ...) or broadcast to it. A measure sees only its own columns."""

    change: Floats
    # Squares of each class's move, and the mix now.
    moved: Floats
    mix: Floats
    # 1 / the events behind the mean, and behind the warm-up's.
    inverse: Floats
    error: Floats
    # The usual noise over what independent events would give, and its relative variance.
    dispersion: Floats
    spread: Floats
    # Squares (rows, columns) of the warm-up's residual: in all, and of its changes over time.
    steady: Floats
    wander: Floats
    scores: Floats


class Overall:
    # A `size` that is plainly a change.
    plain = 0.04

    def __init__(self, solver: Solver, class_rows: Floats) -> None:
        variances = solver.residual_variance
        self.columns = slice(0, variances.shape[1])
        self.own_variance = variances.sum(axis=1)
        lacking = np.maximum(_LEAST_VARIANCE - self.own_variance, 0)
        self._variances = variances = variances + lacking[:, None] / variances.shape[1]
        self.own_error = self.own_variance / class_rows
        self.variance, self._overlap = variances.sum(axis=1), variances @ variances.T
        self.class_error = self.variance / class_rows

    def variances(self, mix: Floats) -> Floats:
        return np.asarray(mix @ self._variances)

    def size(self, residuals: Floats, mix: Floats) -> Floats:
        """A square, in units of one event's."""
        return np.asarray(squared(residuals) / (mix @ self.variance))

    def weigh(self, seen: Evidence) -> tuple[Floats, Floats]:
        """The change over the limit at which it fires, and its size if it is suspicious."""
        size, steady = squared(seen.change), seen.steady.sum(axis=-1).clip(0)
        variance = seen.mix @ self.variance
        overlap = ((seen.mix @ self._overlap) * seen.mix).sum(axis=-1)
        spread = np.maximum(seen.spread, 2 * overlap / variance**2)
        dispersion = np.maximum(seen.dispersion, 1)
        noise = variance * (dispersion * seen.inverse + dispersion[-1] * seen.error)
        # Each class has a steady residual of its own, so a new mix has a new one.
        by_mix = np.maximum(seen.moved @ self.class_error, steady * seen.moved.sum(axis=-1))
        explained = _ROOM * (by_mix + seen.wander.sum(axis=-1).clip(0))
        suspicious = size > noise * _quantile(_SUSPICIOUS, spread) + explained
        odd = _ODD_EVENTS_REACH * np.sqrt(variance) * seen.inverse
        limit = (np.sqrt(_TAIL * noise * _quantile(seen.scores, spread)) + odd) ** 2
        limit += explained + steady + variance / _NEGLIGIBLE_EVENTS
        beyond = suspicious * np.maximum(size - noise - explained, 0)
        return size / limit, np.sqrt(beyond * variance / overlap)


class ByField:
    plain = 2.0

    def __init__(self, solver: Solver, class_rows: Floats) -> None:
        self.width, start = solver.watched, solver.residual_variance.shape[1]
        self.columns = slice(start, start + self.width)
        self.means = solver.checks.means[:, -self.width :]
        self._variances = solver.checks.variances[:, -self.width :]
        self._range = np.ptp(self.means, axis=0)
        self._class_error = self._variances / class_rows[:, None]

    def variances(self, mix: Floats) -> Floats:
        return mix @ self._variances

    def size(self, residuals: Floats, mix: Floats) -> Floats:
        return np.asarray((residuals**2 / self.variances(mix)).max(axis=-1))

    def weigh(self, seen: Evidence) -> tuple[Floats, Floats]:
        """As `Overall.weigh`."""
        deviation, steady = np.sqrt(self.variances(seen.mix)), np.sqrt(seen.steady.clip(0))
        moved = np.sqrt(seen.moved.sum(axis=-1, keepdims=True))
        explained = np.sqrt(
            _FIELD_ROOM * seen.moved @ self._class_error + _ROOM * seen.wander.clip(0)
        )
        explained += moved * (_ROOM * steady + _SCALE_ERROR * self._range)
        explained += _ODD_FIELD_REACH * seen.inverse[..., None]
        size = (np.abs(seen.change) - explained) / deviation
        worst, past_steady = size.max(axis=-1), (size - steady / deviation).max(axis=-1).clip(0)
        suspicious = worst > self._chance(seen, _SUSPICIOUS)
        limit = math.sqrt(_TAIL) * self._chance(seen, seen.scores) + _NEGLIGIBLE_FIELD
        return (past_steady / limit) ** 2, suspicious * worst

    def _chance(self, seen: Evidence, score: Floats | float) -> Floats:
        """The worst of many normal scores, or what this stream's own worst has been, if more."""
        normal = score**2 + 2 * math.log(2 * self.width)
        square = np.maximum(normal, seen.dispersion * _quantile(score, seen.spread))
        return np.asarray(np.sqrt(square * (seen.inverse + seen.error)))


def squared(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("...r,...r->...", vectors, vectors))


def _quantile(score: Floats | float, spread: Floats) -> Floats:
    """Wilson and Hilferty's quantile of a gamma variable with mean 1 and variance `spread`."""
    ninth = np.clip(spread, 0, 4) / 9
    return np.asarray((1 - ninth + score * np.sqrt(ninth)) ** 3)

"""The models that score live events, each holding one version of itself for every fold.

All take `inputs` with one column an event, and give the log odds of each class against the first:
(folds, classes - 1, events), in float32. `cost` is about the nanoseconds that an event takes,
and `units` the number of nonlinear features that it works out.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from driftcr.data import stored
from driftcr.data.types import Floats32, Ints, State

# The number of a leaf is one byte.
_MAX_DEPTH = 8
_STEPS_PER_UNIT = 1024
_PRODUCT_COST = 0.025
_LARGEST_WEIGHT = 1e9
# Units, centres or trees of one fold in a stored model. It bounds the memory for a block of events.
_MAX_PARTS = 512


class Shape(NamedTuple):
    folds: int
    outputs: int
    columns: int


def with_ones(columns: Floats32) -> Floats32:
    """The scorers' inputs: `columns` (width, events), and a row of ones."""
    inputs = np.ones((len(columns) + 1, columns.shape[1]), np.float32)
    inputs[:-1] = columns
    return inputs


def to_grid(columns: Floats32) -> NDArray[np.int16]:
    """Values as trees see them: 16-bit numbers compare twice as fast."""
    return np.clip(columns * _STEPS_PER_UNIT, -32000, 32000).astype(np.int16)


@dataclass(frozen=True)
class Linear:
    outer: Floats32

    @classmethod
    def from_state(cls, state: State, shape: Shape) -> "Linear":
        return cls(_weights(state, "outer", (shape.folds, shape.outputs, shape.columns + 1)))

    @property
    def cost(self) -> float:
        return _PRODUCT_COST * self.outer.size

    @property
    def units(self) -> int:
        return 0

    def scores(self, inputs: Floats32) -> Floats32:
        return _combine(self.outer, inputs)


@dataclass(frozen=True)
class Network:
    """Fourier features whose frequencies and phases, `inner`, were learned."""

    inner: Floats32
    outer: Floats32

    @classmethod
    def from_state(cls, state: State, shape: Shape) -> "Network":
        outer = _weights(state, "outer", (shape.folds, shape.outputs, None))
        return cls(
            _weights(state, "inner", (shape.folds, outer.shape[2], shape.columns + 1)), outer
        )

    @property
    def cost(self) -> float:
        return _PRODUCT_COST * (self.inner.size + self.outer.size) + 1.5 * self.units

    @property
    def units(self) -> int:
        return self.inner[..., 0].size

    def scores(self, inputs: Floats32) -> Floats32:
        phases = _combine(self.inner, inputs)
        return self.outer @ np.sin(phases, out=phases)


@dataclass(frozen=True)
class Bumps:
    """A kernel machine: sums of 1 / (1 + distance²) to `centres` that the folds share.

    `sharpness` is the weight of each column in the distance.
    """

    centres: Floats32
    sharpness: Floats32
    outer: Floats32

    @classmethod
    def from_state(cls, state: State, shape: Shape) -> "Bumps":
        outer = _weights(state, "outer", (shape.folds, shape.outputs, None))
        return cls(
            _weights(state, "centres", (outer.shape[2], shape.columns)),
            stored.array(
                state, "sharpness", (shape.columns,), np.float32, low=0, high=_LARGEST_WEIGHT
            ),
            outer,
        )

    @property
    def cost(self) -> float:
        return _PRODUCT_COST * (self.centres.size + self.outer.size) + 0.9 * self.units

    @property
    def units(self) -> int:
        return len(self.centres)

    def heights(self, inputs: Floats32) -> Floats32:
        """Each bump (centres, events) at each event."""
        lengths = self.sharpness @ np.square(inputs[:-1])
        divisors = self._expansion @ np.concatenate([inputs, lengths[None]])
        return np.asarray(np.divide(1, divisors, out=divisors))

    def scores(self, inputs: Floats32) -> Floats32:
        return _combine(self.outer, self.heights(inputs))

    @cached_property
    def _expansion(self) -> Floats32:
        # The excess over 1 outweighs rounding, so no divisor comes near 0.
        offsets = 1 + 1.0001 * np.square(self.centres) @ self.sharpness
        return np.column_stack([-2 * self.centres * self.sharpness, offsets, np.ones_like(offsets)])


@dataclass(frozen=True)
class Forest:
    """Boosted oblivious trees: each level of a tree asks one question, so a leaf is a bit pattern.

    `columns` and `cuts` are (depth, folds, trees); `outer` is (folds, trees, leaves, outputs).
    """

    columns: Ints
    cuts: NDArray[np.int16]
    outer: Floats32

    @classmethod
    def from_state(cls, state: State, shape: Shape) -> "Forest":
        depth = len(stored.array(state, "cuts", (None, shape.folds, None), np.int16))
        if not 0 < depth <= _MAX_DEPTH:
            raise stored.damaged("cuts")
        outer = _weights(state, "outer", (shape.folds, None, 2**depth, shape.outputs))
        questions = (depth, *outer.shape[:2])
        return cls(
            stored.array(state, "columns", questions, np.int64, low=0, high=shape.columns - 1),
            stored.array(state, "cuts", questions, np.int16),
            outer,
        )

    @property
    def cost(self) -> float:
        return 0.5 * self.units + (2 + 1.1 * int(self.outer.shape[3])) * self.units / len(self.cuts)

    @property
    def units(self) -> int:
        return self.columns.size

    def scores(self, inputs: Floats32) -> Floats32:
        folds, trees, _, outputs = self.outer.shape
        grid = to_grid(inputs)
        leaves = np.zeros((folds, trees, inputs.shape[1]), np.uint8)
        for columns, cuts in zip(self.columns, self.cuts, strict=True):
            leaves += leaves
            leaves += (grid.take(columns, axis=0) > cuts[..., None]).view(np.uint8)
        totals = np.empty((folds, inputs.shape[1], self._table.shape[2]), np.float32)
        starts = np.arange(trees)[:, None] << len(self.cuts)
        # A fold at a time stays in the cache.
        for table, found, total in zip(self._table, leaves, totals, strict=True):
            values = table.take(found + starts, axis=0, mode="clip").reshape(trees, -1)
            np.matmul(np.ones(trees, np.float32), values, out=total.reshape(-1))
        return totals[..., :outputs].transpose(0, 2, 1)

    @cached_property
    def _table(self) -> Floats32:
        outputs = self.outer.shape[3]
        # numpy gathers rows of 1, 2, 4 or 8 numbers by a faster path.
        padded = next((size for size in (1, 2, 4, 8) if size >= outputs), outputs)
        table = self.outer.reshape(len(self.outer), -1, outputs)
        return np.pad(table, ((0, 0), (0, 0), (0, padded - outputs)))


Scorer: TypeAlias = Linear | Network | Bumps | Forest
KINDS: dict[str, type[Scorer]] = {
    "linear": Linear,
    "bumps": Bumps,
    "forest": Forest,
    "network": Network,
}


def scaled(scorer: Scorer, factor: float) -> Scorer:
    return replace(scorer, outer=scorer.outer * np.float32(factor))


def _combine(weights: Floats32, rows: Floats32) -> Floats32:
    """All folds in one matrix product."""
    return (weights.reshape(-1, weights.shape[2]) @ rows).reshape(*weights.shape[:2], -1)


def _weights(state: State, key: str, shape: tuple[int | None, ...]) -> Floats32:
    weights = stored.array(
        state, key, shape, np.float32, low=-_LARGEST_WEIGHT, high=_LARGEST_WEIGHT
    )
    free = [size for size, wanted in zip(weights.shape, shape, strict=True) if wanted is None]
    if not all(0 < size <= _MAX_PARTS for size in free):
        raise stored.damaged(key)
    return weights

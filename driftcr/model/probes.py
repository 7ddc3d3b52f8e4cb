"""A few statistics of each field by itself, so that a broken field can be named."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data import stored
from driftcr.data.types import Floats32, Ints, State

_MAX_PROBES_PER_FIELD = 6
_SOFTNESS = 0.4


@dataclass(frozen=True)
class Probes:
    """The bounded level and spread of single `columns`, then of `mixtures` of a wide field's.

    `owners` gives the field of each probe.
    """

    columns: Ints
    mixtures: Floats32
    owners: Ints

    @classmethod
    def choose(
        cls, fields: Sequence[slice], values: Floats32, rng: np.random.Generator
    ) -> "Probes":
        singles, mixed, mixtures = [], [], [np.zeros((0, values.shape[1]))]
        for owner, span in enumerate(fields):
            if span.stop - span.start <= _MAX_PROBES_PER_FIELD:
                singles += [(owner, column) for column in range(span.start, span.stop)]
                continue
            mixture = np.zeros((_MAX_PROBES_PER_FIELD, values.shape[1]))
            mixture[:, span] = rng.standard_normal((len(mixture), span.stop - span.start))
            size = np.sqrt(np.square(values[:2000] @ mixture.T).mean(axis=0))
            mixtures.append(mixture / np.maximum(size, 0.1)[:, None])
            mixed += [owner] * len(mixture)
        return cls(
            np.array([column for _, column in singles], np.int64),
            np.concatenate(mixtures).astype(np.float32),
            np.array([owner for owner, _ in singles] + mixed, np.int64),
        )

    @classmethod
    def from_state(cls, state: State, inputs: int, fields: int) -> "Probes":
        columns = stored.array(state, "columns", (None,), np.int64, low=0, high=inputs - 1)
        mixtures = stored.array(state, "mixtures", (None, inputs), np.float32)
        count = len(columns) + len(mixtures)
        owners = stored.array(state, "owners", (count,), np.int64, low=0, high=fields - 1)
        if not 0 < count <= inputs:
            raise stored.damaged("owners")
        return cls(columns, mixtures, owners)

    @property
    def width(self) -> int:
        return 2 * len(self.owners)

    def write(self, columns: Floats32, out: Floats32) -> None:
        """Put the features (width, events) of `columns` (inputs, events) into `out`."""
        levels = out[: len(self.owners)]
        levels[: len(self.columns)] = columns[self.columns]
        np.matmul(self.mixtures, columns, out=levels[len(self.columns) :])
        levels *= _SOFTNESS
        np.square(np.tanh(levels, out=levels), out=out[len(self.owners) :])

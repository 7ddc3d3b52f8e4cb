"""Random Fourier features (Rahimi and Recht, 2007)."""

from dataclasses import dataclass

import numpy as np

from driftcr.data import stored
from driftcr.data.types import Floats32, State

_DISTANCE_PAIRS = 4000


@dataclass(frozen=True)
class Waves:
    """The cosine and sine of each of `frequencies` (F, inputs) times an event."""

    frequencies: Floats32

    @classmethod
    def gaussian(
        cls, inputs: int, bandwidth: float, count: int, rng: np.random.Generator
    ) -> "Waves":
        """Waves whose inner product over `count` tends to exp(-distance² / (2 bandwidth²))."""
        return cls((rng.standard_normal((count, inputs)) / bandwidth).astype(np.float32))

    @classmethod
    def from_state(cls, state: State, inputs: int) -> "Waves":
        waves = cls(stored.array(state, "frequencies", (None, inputs), np.float32))
        if not 0 < waves.width <= stored.MAX_UNITS:
            raise stored.damaged("frequencies")
        return waves

    @property
    def width(self) -> int:
        return 2 * len(self.frequencies)

    def features(self, columns: Floats32) -> Floats32:
        """Features (2F, events) of `columns` (inputs, events)."""
        out = np.empty((self.width, columns.shape[1]), np.float32)
        self.write(columns, out)
        return out

    def write(self, columns: Floats32, out: Floats32) -> None:
        cosines, sines = out[: len(self.frequencies)], out[len(self.frequencies) :]
        np.matmul(self.frequencies, columns, out=sines)
        np.cos(sines, out=cosines)
        np.sin(sines, out=sines)


@dataclass(frozen=True)
class ProjectedWaves:
    """The paper's features, seen only along the `directions` in which class means differ.

    Plain least squares looks nowhere else, so a sketch need not keep the rest.
    """

    waves: Waves
    directions: Floats32

    @classmethod
    def from_state(cls, state: State, inputs: int, classes: int) -> "ProjectedWaves":
        waves = Waves.from_state(stored.entry(state, "waves", dict), inputs)
        return cls(waves, stored.array(state, "directions", (classes - 1, waves.width), np.float32))

    @property
    def width(self) -> int:
        return len(self.directions)

    @property
    def feature_count(self) -> int:
        return self.waves.width

    def features(self, columns: Floats32) -> Floats32:
        return self.directions @ self.waves.features(columns)


def median_distance(values: Floats32, rng: np.random.Generator) -> float:
    """The median distance between rows that differ."""
    first, second = rng.integers(len(values), size=(2, _DISTANCE_PAIRS))
    distances = np.linalg.norm(values[first] - values[second], axis=1)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0

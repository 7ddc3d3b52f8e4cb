"""Random Fourier features (Rahimi and Recht, 2007)."""

# So that naming a random generator does not import one.
from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Struct

from driftcr.data.types import Floats, Floats32, Shape

_DISTANCE_PAIRS = 4000


@dataclass(frozen=True)
class FourierFeatures:
    """The cosine and sine of each of `frequencies` times an event."""

    frequencies: Annotated[Floats32, Shape("frequencies inputs")]

    @classmethod
    def gaussian(
        cls, inputs: int, bandwidth: float, count: int, rng: np.random.Generator
    ) -> FourierFeatures:
        """Features whose inner product over `count` tends to exp(-distance² / (2 bandwidth²))."""
        return cls((rng.standard_normal((count, inputs)) / bandwidth).astype(np.float32))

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


class ProjectedFourier(Struct, frozen=True, tag=True):
    """The paper's features, seen only along the `directions` in which class means differ.

    Plain least squares looks nowhere else, so a sketch need not keep the rest.
    """

    waves: FourierFeatures
    directions: Annotated[Floats32, Shape("K-1 waves")]

    @property
    def width(self) -> int:
        return len(self.directions)

    def features(self, columns: Floats32) -> Floats32:
        return self.directions @ self.waves.features(columns)

    def verify(self) -> None:
        if self.directions.shape[1] != self.waves.width:
            raise ValueError("The directions do not match the frequencies")


def median_distance(values: Floats32, rng: np.random.Generator) -> float:
    """The median distance between rows that differ: most are equal in a sparse field."""
    first, second = rng.integers(len(values), size=(2, _DISTANCE_PAIRS))
    distances = np.linalg.norm(values[first] - values[second], axis=1)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def embed(values: Floats32, frequencies: Floats32) -> Floats32:
    """Features (rows, 2F) of norm 1 for `frequencies` (inputs, F)."""
    features = FourierFeatures(frequencies.T).features(values.T).T
    return features * np.float32(frequencies.shape[1] ** -0.5)


def even_gaussians(size: int, count: int, rng: np.random.Generator) -> Floats:
    """Standard normal columns, spread more evenly than independent draws would be.

    Directions are orthogonal in blocks, and lengths sit at even quantiles of their distribution.
    """
    from scipy.special import gammaincinv

    block = min(size, count)
    bases = np.linalg.qr(rng.standard_normal((-(-count // block), size, block))).Q
    lengths = np.sqrt(2 * gammaincinv(size / 2, (np.arange(count) + 0.5) / count))
    frequencies: Floats = np.hstack(list(bases))[:, :count] * rng.permutation(lengths)
    return frequencies

"""Random Fourier features of one Gaussian kernel."""

import numpy as np

from driftcr.data.types import Floats, Floats32
from driftcr.fitting.kernels.bank import Kernel

_ON_ALL_FIELDS = 256
_ON_ONE_FIELD = 64
# With frequencies at even quantiles, this many give a kernel on one column to a few percent.
_PER_COLUMN = 16


def draw_frequencies(
    kernel: Kernel, width: int, rng: np.random.Generator, count: int | None = None
) -> Floats32:
    """Frequencies (width, count), which are zero outside the kernel's columns."""
    size = len(range(width)[kernel.columns])
    if count is None:
        count = _ON_ALL_FIELDS if kernel.field is None else min(_PER_COLUMN * size, _ON_ONE_FIELD)
    frequencies = np.zeros((width, count), np.float32)
    frequencies[kernel.columns] = _even_gaussians(size, count, rng) / kernel.bandwidth
    return frequencies


def embed(values: Floats32, frequencies: Floats32) -> Floats32:
    """Features (rows, 2 count) of norm 1, whose inner products are close to the kernel."""
    angles = values @ frequencies
    features: Floats32 = np.hstack([np.cos(angles), np.sin(angles)])
    features *= frequencies.shape[1] ** -0.5
    return features


def _even_gaussians(size: int, count: int, rng: np.random.Generator) -> Floats:
    """Standard normal columns, spread more evenly than independent draws would be.

    Directions are orthogonal in blocks, and lengths sit at even quantiles of their distribution.
    """
    from scipy.special import gammaincinv

    block = min(size, count)
    bases = np.linalg.qr(rng.standard_normal((-(-count // block), size, block))).Q
    lengths = np.sqrt(2 * gammaincinv(size / 2, (np.arange(count) + 0.5) / count))
    frequencies: Floats = np.hstack(list(bases))[:, :count] * rng.permutation(lengths)
    return frequencies

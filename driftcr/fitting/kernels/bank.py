"""The Gaussian kernels to choose from: one for each field, and 13 widths on all fields."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints
from driftcr.model.fourier import even_gaussians, median_distance

_ALL_COLUMNS = slice(None)
_WIDTH_FACTORS = 2.0 ** np.arange(-6, 7)
_MAX_FIELD_KERNELS = 64
_ON_ALL_FIELDS = 256
_ON_ONE_FIELD = 64
# With frequencies at even quantiles, this many give a kernel on one column to a few percent.
_PER_COLUMN = 16


class Kernel(NamedTuple):
    """exp(-distance² / (2 bandwidth²)) on the columns of one field, or of all if it is None."""

    field: str | None
    columns: slice
    bandwidth: float


def median_kernel(values: Floats32, rng: np.random.Generator) -> Kernel:
    return Kernel(None, _ALL_COLUMNS, median_distance(values, rng))


def kernel_bank(
    values: Floats32, labels: Ints, fields: Mapping[str, slice], rng: np.random.Generator
) -> list[Kernel]:
    median = median_kernel(values, rng)
    bank = [median._replace(bandwidth=float(median.bandwidth * f)) for f in _WIDTH_FACTORS]
    for name in _promising_fields(values, labels, fields):
        bank.append(Kernel(name, fields[name], median_distance(values[:, fields[name]], rng)))
    return bank


def _promising_fields(values: Floats32, labels: Ints, fields: Mapping[str, slice]) -> list[str]:
    """All fields, or of very many those whose centre or spread differs most between classes."""
    if len(fields) <= _MAX_FIELD_KERNELS:
        return list(fields)
    spread = np.abs(values - np.median(values, axis=0))
    scores = np.maximum(_between_classes(values, labels), _between_classes(spread, labels))
    return sorted(fields, key=lambda name: -scores[fields[name]].max())[:_MAX_FIELD_KERNELS]


def _between_classes(values: Floats32, labels: Ints) -> Floats:
    means = np.array([values[labels == label].mean(axis=0) for label in np.unique(labels)])
    share: Floats = means.var(axis=0) / (values.var(axis=0) + 1e-12)
    return share


def draw_frequencies(
    kernel: Kernel, width: int, rng: np.random.Generator, count: int | None = None
) -> Floats32:
    """Frequencies (width, count), which are zero outside the kernel's columns."""
    size = len(range(width)[kernel.columns])
    if count is None:
        count = _ON_ALL_FIELDS if kernel.field is None else min(_PER_COLUMN * size, _ON_ONE_FIELD)
    frequencies = np.zeros((width, count), np.float32)
    frequencies[kernel.columns] = even_gaussians(size, count, rng) / kernel.bandwidth
    return frequencies

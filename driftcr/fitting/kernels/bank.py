"""The Gaussian kernels to choose from: one for each field, and 13 widths on all fields."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints

_ALL_COLUMNS = slice(None)
_WIDTH_FACTORS = 2.0 ** np.arange(-6, 7)
_MEDIAN_ROWS = 300
_MAX_FIELD_KERNELS = 64
_SAME = 1e-4


class Kernel(NamedTuple):
    """exp(-distance² / (2 bandwidth²)) on the columns of one field, or of all if it is None."""

    field: str | None
    columns: slice
    bandwidth: float


def median_kernel(values: Floats32, rng: np.random.Generator) -> Kernel:
    return Kernel(None, _ALL_COLUMNS, _median_distance(_sample(values, rng)))


def kernel_bank(
    values: Floats32, labels: Ints, fields: Mapping[str, slice], rng: np.random.Generator
) -> list[Kernel]:
    median = median_kernel(values, rng)
    bank = [median._replace(bandwidth=float(median.bandwidth * f)) for f in _WIDTH_FACTORS]
    sample = _sample(values, rng)
    for name in _promising_fields(values, labels, fields):
        bank.append(Kernel(name, fields[name], _median_distance(sample[:, fields[name]])))
    return bank


def _sample(values: Floats32, rng: np.random.Generator) -> Floats32:
    return values[rng.choice(len(values), min(len(values), _MEDIAN_ROWS), replace=False)]


def _median_distance(values: Floats32) -> float:
    """Over pairs that differ, since most pairs are equal in a sparse or categorical field."""
    from scipy.spatial.distance import pdist

    distances = pdist(values)
    apart = distances[distances > _SAME]
    return float(np.median(apart)) if apart.size else 1.0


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

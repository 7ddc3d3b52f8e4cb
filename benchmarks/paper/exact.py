"""Exact Gaussian kernels, where driftcr has random features."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from driftcr.data.types import Floats
from driftcr.fitting.kernels.bank import Kernel


def kernel_matrices(bank: Sequence[Kernel], left: Floats, right: Floats) -> Iterator[Floats]:
    on_all_fields = cdist(left, right, "sqeuclidean")
    for field, columns, bandwidth in bank:
        distances = on_all_fields
        if field is not None:
            distances = cdist(left[:, columns], right[:, columns], "sqeuclidean")
        # The floor keeps subnormal numbers, which are slow, out of narrow kernels.
        yield np.exp(np.maximum(distances * (-0.5 / bandwidth**2), -40))


def exact_features(matrix: Floats) -> Floats:
    """Rows whose inner products are the kernel matrix."""
    return np.linalg.cholesky(matrix + 1e-10 * np.eye(len(matrix)))

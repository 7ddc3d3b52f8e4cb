"""Steadier class moments, from what the calibrated posteriors say of every row.

Where the models make few mistakes, moments measured by label hang on which few they happened to be.
Counting each row in every class by its posterior averages that luck out (Rao and Blackwell). It
relies on the calibration, so it gives way to the labels as their mistakes grow in number.
"""

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints

# The weight of the soft moments without mistakes, and the number of mistakes that halves it.
# A wrong mean biases the ratios, while a wrong covariance mostly costs precision.
_FOR_MEANS = (0.8, 200)
_FOR_COVARIANCES = (0.9, 500)
_PLENTY_OF_MISTAKES = 10_000
_NEGLIGIBLE = 1e-6


def steadied(
    means: Floats, covariances: Floats, features: Floats32, labels: Ints
) -> tuple[Floats, Floats]:
    """Blend moments by label with soft ones. `features` (rows, T) begin with even posteriors."""
    posteriors = features[:, : len(means)] * np.bincount(labels).astype(np.float32)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    mistakes = float((1 - posteriors[np.arange(len(labels)), labels]).sum())
    if mistakes > _PLENTY_OF_MISTAKES:
        return means, covariances
    soft = [_soft_moments(features, weights) for weights in posteriors.T]
    soft_means, soft_covariances = (np.array(each) for each in zip(*soft, strict=True))
    for_means, for_covariances = (
        most / (1 + mistakes / half) for most, half in (_FOR_MEANS, _FOR_COVARIANCES)
    )
    return (
        means + for_means * (soft_means - means),
        covariances + for_covariances * (soft_covariances - covariances),
    )


def _soft_moments(features: Floats32, weights: Floats32) -> tuple[Floats, Floats]:
    counted = weights >= _NEGLIGIBLE * weights.max()
    shares = weights[counted] / weights[counted].sum(dtype=np.float64)
    mean = shares @ features[counted]
    deviations = (features[counted] - mean) * np.sqrt(shares)[:, None]
    return mean, deviations.T @ deviations

"""Measuring, on the labelled rows, what each class looks like in the discriminant block."""

import numpy as np

from driftcr.data.types import Bools, Floats, Floats32, Ints
from driftcr.fitting.temporal import temporal_covariance, without_copies
from driftcr.model.mix import FEW_ROWS, ClassMoments

_APART_Z = 3.5
# The weight of the soft moments without mistakes, and the number of mistakes that halves it.
# A wrong mean biases the ratios, while a wrong covariance mostly costs precision.
_FOR_MEANS = (0.8, 200)
_FOR_COVARIANCES = (0.9, 500)
_PLENTY_OF_MISTAKES = 10_000
_NEGLIGIBLE = 1e-6


def measure_moments(
    features: Floats32,
    labels: Ints,
    rows: Floats,
    stretch_of: Ints,
    learned: bool,
    copies: Ints | None = None,
) -> ClassMoments:
    """From `features` (rows, T). `rows` is what each class is worth in independent rows.

    `copies` numbers rows that were repeated by weight. The learners' calibration ignores weights.
    """
    members = [labels == k for k in range(len(rows))]
    means = np.array([features[each].mean(axis=0, dtype=np.float64) for each in members])
    deviations = features - means[labels]
    covariances = np.array([np.cov(deviations[each].T, ddof=0) for each in members])
    covariances = covariances.reshape(*means.shape, -1)
    covariances *= (rows / np.maximum(rows - 1, 1))[:, None, None]
    if learned and copies is None:
        means, covariances = _rao_blackwellised(means, covariances, features, labels)
    for covariance, mean, count in zip(covariances, means, rows, strict=True):
        # One imagined row that looks like another class: a mistake too rare to have been seen
        # must still widen the intervals.
        covariance += (means - mean).T @ (means - mean) / (len(means) - 1) / count
    return ClassMoments(
        rows,
        means,
        covariances,
        temporal_covariance(*without_copies(deviations, stretch_of, copies)),
        learned,
    )


def confounded_classes(moments: ClassMoments) -> Bools:
    """The pairs (K, K) of classes whose means are no further apart than chance puts them.

    Models were chosen for parting the classes, so even equal classes seem a little apart. Each
    pair is compared along the line between its means.
    """
    gaps = moments.means[:, None] - moments.means
    noise = np.einsum("jkt,jkt->jk", gaps @ moments.covariances, gaps) / moments.rows[:, None]
    confounded = np.square(gaps).sum(axis=2) ** 2 <= _APART_Z**2 * (noise + noise.T)
    # A tiny class is vague by itself, and must not blur the large ones.
    sizeable = moments.rows >= FEW_ROWS
    return np.asarray(
        confounded & sizeable & sizeable[:, None] & ~np.eye(len(confounded), dtype=bool)
    )


def reading_skewness(
    moments: ClassMoments, mix: Floats, features: Floats32, labels: Ints
) -> Floats:
    """The skewness (true class, K) of one event's reading."""
    weights = moments.readout_weights(mix)[0]
    variance = moments.class_variance(weights)[0]
    readings = (
        (features[labels == k] - mean) @ weights[0].T for k, mean in enumerate(moments.means)
    )
    third: Floats = np.array([(each**3).mean(axis=0) for each in readings])
    return np.asarray(third / (variance**1.5 + 1e-15))


def _rao_blackwellised(
    means: Floats, covariances: Floats, features: Floats32, labels: Ints
) -> tuple[Floats, Floats]:
    """Blend moments by label with soft ones. `features` (rows, T) begin with even posteriors.

    Where the models make few mistakes, moments by label hang on which few they happened to be.
    Counting each row in every class by its posterior averages that luck out (Rao and Blackwell).
    It relies on the calibration, so it gives way to the labels as their mistakes grow in number.
    """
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

"""Measuring, on the labelled rows, what each class looks like in the tuned block."""

import numpy as np

from driftcr.data.types import Bools, Floats, Floats32, Ints
from driftcr.fitting.soft_labels import steadied
from driftcr.fitting.wander import wander_covariance
from driftcr.model.moments import FEW_ROWS, Moments

_APART_Z = 3.5


def measure_moments(
    features: Floats32, labels: Ints, rows: Floats, blocks: Ints, learned: bool
) -> Moments:
    """From `features` (rows, T). `rows` is each class's worth, and `blocks` each row's time."""
    members = [labels == k for k in range(len(rows))]
    means = np.array([features[each].mean(axis=0, dtype=np.float64) for each in members])
    deviations = features - means[labels]
    covariances = np.array([np.cov(deviations[each].T, ddof=0) for each in members])
    covariances = covariances.reshape(*means.shape, -1)
    covariances *= (rows / np.maximum(rows - 1, 1))[:, None, None]
    if learned:
        means, covariances = steadied(means, covariances, features, labels)
    for covariance, mean, count in zip(covariances, means, rows, strict=True):
        # One imagined row that looks like another class: a mistake too rare to have been seen
        # must still widen the intervals.
        covariance += (means - mean).T @ (means - mean) / (len(means) - 1) / count
    return Moments(rows, means, covariances, wander_covariance(deviations, blocks), learned)


def alike_classes(moments: Moments) -> Bools:
    """The pairs (K, K) of classes whose means are no further apart than chance puts them.

    Models were chosen for parting the classes, so even equal classes seem a little apart. Each
    pair is compared along the line between its means.
    """
    gaps = moments.means[:, None] - moments.means
    noise = np.einsum("jkt,jkt->jk", gaps @ moments.covariances, gaps) / moments.rows[:, None]
    alike = np.square(gaps).sum(axis=2) ** 2 <= _APART_Z**2 * (noise + noise.T)
    # A tiny class is vague by itself, and must not blur the large ones.
    sizeable = moments.rows >= FEW_ROWS
    return np.asarray(alike & sizeable & sizeable[:, None] & ~np.eye(len(alike), dtype=bool))


def reading_skewness(moments: Moments, mix: Floats, features: Floats32, labels: Ints) -> Floats:
    """The skewness (true class, K) of one event's reading."""
    weights = moments.readout_weights(mix)[0]
    variance = moments.class_variance(weights)[0]
    readings = (
        (features[labels == k] - mean) @ weights[0].T for k, mean in enumerate(moments.means)
    )
    third: Floats = np.array([(each**3).mean(axis=0) for each in readings])
    return np.asarray(third / (variance**1.5 + 1e-15))

"""Cutting labelled rows into folds, so that no model is judged on a copy of a row that it saw."""

import numpy as np

from driftcr.data.types import Floats, Floats32, Ints

# Copies that chance would give this often, or that fill this much of the data, also recur live.
_CHANCE_COPIES = 0.1
_COMMON_SHARE = 0.05
_BURST_SHARE = 0.6
# The correlation within groups rests on the few rows that the models get wrong, so it is rough.
_CORRELATION_MARGIN = 0.1


def copy_groups(values: Floats32) -> Ints:
    """Number the rows, giving copies of one row the same number.

    Rows that are equal merely because the fields take few values are not copies: live events
    repeat them too, and a model that never saw them would be judged unfairly.
    """
    keys = np.ascontiguousarray(values).view(f"V{values.shape[1] * values.itemsize}").ravel()
    _, first, groups, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = first[sizes > 1]
    log_chance = np.full(len(repeated), np.log(len(values)))
    for column in values.T if len(repeated) else ():
        _, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
        log_chance += np.log(counts[kinds[repeated]] / len(values))
    natural = sizes > max(_COMMON_SHARE * len(values), 20)
    natural[sizes > 1] |= log_chance > np.log(_CHANCE_COPIES)
    return np.where(natural[groups], np.arange(len(values)), first[groups])


def effective_rows(groups: Ints, labels: Ints) -> Floats:
    """How many independent rows each class is worth (Kish's formula)."""
    sizes = [np.unique(groups[labels == k], return_counts=True)[1] for k in range(labels.max() + 1)]
    return np.array([size.sum() ** 2 / np.square(size).sum() for size in sizes])


def measured_rows(groups: Ints, labels: Ints, features: Floats32) -> Floats:
    """`effective_rows`, but a group counts for more as far as its `features` (rows, any) differ."""
    worth = effective_rows(groups, labels)
    for k, rows in enumerate(np.bincount(labels)):
        if worth[k] < rows:
            alike = _correlation(groups[labels == k], features[labels == k]) + _CORRELATION_MARGIN
            if alike < 1:
                worth[k] = rows / (1 + alike * (rows / worth[k] - 1))
    return worth


def checked_rows(groups: Ints, labels: Ints, features: Floats32) -> Floats:
    """`measured_rows` for the misfit, with no caution: that would cost it its power.

    Groups count by their mean size. One that fills much of the rows will be there live as well.
    """
    worth = np.bincount(labels).astype(np.float64)
    for k, rows in enumerate(worth):
        own = groups[labels == k]
        if (size := rows / len(np.unique(own))) > 1:
            worth[k] /= 1 + min(_correlation(own, features[labels == k]), 1) * (size - 1)
    return worth


def _correlation(groups: Ints, features: Floats32) -> float:
    """Between two rows of one group: 0 if they are independent, and 1 if they are copies."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    deviations = features - features.mean(axis=0, dtype=np.float64)
    own = np.bincount(members, np.square(deviations).sum(axis=1))
    joint = sum(np.square(np.bincount(members, column)).sum() for column in deviations.T)
    most = own @ (sizes - 1)
    return max(float((joint - own.sum()) / most), 0) if most > 0 else 1.0


def assign_folds(groups: Ints, labels: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Deal each class's groups evenly over `count` folds."""
    leaders = rng.permutation(np.unique(groups))
    leaders = leaders[np.argsort(labels[leaders], kind="stable")]
    folds = np.empty(len(labels), np.int64)
    folds[leaders] = np.arange(len(leaders)) % count
    return folds[groups]


def assign_time_folds(groups: Ints, labels: Ints, count: int) -> Ints:
    """Cut rows in time order into stretches, so that models are judged on a time they never saw.

    A class that came in one burst is cut by its own order, or no model would know it when asked.
    """
    folds = np.arange(len(labels)) * count // len(labels)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        if np.bincount(folds[members]).max() > _BURST_SHARE * len(members):
            folds[members] = np.arange(len(members)) * count // len(members)
    if np.bincount(folds[groups]).max() <= _BURST_SHARE * len(labels):
        return folds[groups]
    # Groups that last all the time would all fall to the first stretch: cut them by their order.
    leaders, members = np.unique(groups, return_inverse=True)
    return members * min(count, len(leaders)) // len(leaders)

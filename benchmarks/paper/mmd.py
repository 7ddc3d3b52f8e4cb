"""MMD estimates: driftcr's own methods, the exact kernel, and a given number of random features."""

import numpy as np

import driftcr
from benchmarks.paper.exact import exact_features, kernel_matrices
from benchmarks.paper.protocol import Task
from driftcr.data.types import Floats
from driftcr.fitting.kernels.bank import Kernel, draw_frequencies, kernel_bank, median_kernel
from driftcr.fitting.kernels.search import best_single_kernel
from driftcr.model.fourier import embed
from driftcr.model.simplex import minimise_shares


def product(method: str, task: Task) -> Floats:
    """What a user gets: `driftcr.fit` on the raw columns."""
    reference = driftcr.fit(task.train, task.labels, method=method, seed=task.seed)
    estimates = [reference.estimate(task.pool.iloc[rows]).ratios for rows in task.tests]
    return np.array([[ratios[str(k)] for k in np.unique(task.labels)] for ratios in estimates])


def exact_cv(task: Task) -> Floats:
    """The paper's MMD: the best single kernel by cross-validation, evaluated exactly."""
    train, pool, fields = task.encode()
    rng = np.random.default_rng(task.seed)
    bank = kernel_bank(train, task.labels, fields, rng)
    class_rows = [np.flatnonzero(task.labels == k) for k in np.unique(task.labels)]
    features = [exact_features(matrix) for matrix in kernel_matrices(bank, train, train)]
    best = best_single_kernel(features, class_rows, rng).argmax()
    return _exact(bank[best], train, pool, task)


def exact_median(task: Task) -> Floats:
    train, pool, _ = task.encode()
    return _exact(median_kernel(train, np.random.default_rng(task.seed)), train, pool, task)


def random_median(features: int, task: Task) -> Floats:
    """The same kernel as `exact_median`, through driftcr's random features."""
    train, pool, _ = task.encode()
    rng = np.random.default_rng(task.seed)
    frequencies = draw_frequencies(median_kernel(train, rng), train.shape[1], rng, features // 2)
    means = class_averaging(task).T @ embed(train, frequencies)
    return _solve(means @ means.T, embed(pool, frequencies) @ means.T, task)


def class_averaging(task: Task) -> Floats:
    """(training rows, classes): multiplying by it takes each class's mean."""
    members = np.eye(task.labels.max() + 1)[task.labels]
    return members / members.sum(axis=0)


def _exact(kernel: Kernel, train: Floats, pool: Floats, task: Task) -> Floats:
    averaging = class_averaging(task)
    (within,) = kernel_matrices([kernel], train, train)
    (across,) = kernel_matrices([kernel], pool, train)
    return _solve(averaging.T @ within @ averaging, across @ averaging, task)


def _solve(gram: Floats, likeness: Floats, task: Task) -> Floats:
    cross = np.array([likeness[rows].mean(axis=0) for rows in task.tests])
    return minimise_shares(gram, cross)

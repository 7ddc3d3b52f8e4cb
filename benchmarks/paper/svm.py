"""The paper's two baselines that count a classifier's predictions, both reconstructed."""

import numpy as np
from scipy.optimize import nnls
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from benchmarks.paper.exact import kernel_matrices
from benchmarks.paper.protocol import Task
from driftcr.data.types import Floats, Ints
from driftcr.fitting.kernels.bank import kernel_bank

_MKL_COSTS = (0.1, 1.0, 10.0)
_MKL_ROUNDS = 5
_RATIO_COSTS = (0.1, 1.0, 10.0, 100.0)
_RATIO_SETS = 110
_RATIO_SET_EVENTS = 100
_MAX_CUTS = 60


def smo_mkl(task: Task) -> Floats:
    """An SVM on a learned sum of the same kernels as mkl's, with C chosen by accuracy.

    Classes count equally, as they do in the paper's training sets.
    """
    train, pool, fields = task.encode()
    bank = kernel_bank(train, task.labels, fields, np.random.default_rng(task.seed))
    matrices = np.array(list(kernel_matrices(bank, train, train)))
    hits = np.zeros(len(_MKL_COSTS))
    for fit, held in _folds(task):
        within, across = (matrices[:, rows].take(fit, axis=2) for rows in (fit, held))
        for i, cost in enumerate(_MKL_COSTS):
            svm, weights = _fit_mkl(within, task.labels[fit], cost)
            predicted = svm.predict(np.tensordot(weights, across, 1))
            hits[i] += balanced_accuracy_score(task.labels[held], predicted)
    svm, weights = _fit_mkl(matrices, task.labels, _MKL_COSTS[hits.argmax()])
    across = sum(w * k for w, k in zip(weights, kernel_matrices(bank, pool, train), strict=True))
    return _count(svm.predict(across), task)


def _fit_mkl(matrices: Floats, labels: Ints, cost: float) -> tuple[SVC, Floats]:
    """Alternate an SVM with the closed-form update of weights under the L2 norm."""
    weights = np.full(len(matrices), len(matrices) ** -0.5)
    svm = SVC(C=cost, kernel="precomputed", class_weight="balanced")
    for _ in range(_MKL_ROUNDS):
        duals = _pairwise_duals(svm.fit(np.tensordot(weights, matrices, 1), labels), labels)
        norms = weights**2 * np.maximum(((matrices @ duals) * duals).sum(axis=(1, 2)), 0)
        weights = np.cbrt(norms) / np.linalg.norm(np.cbrt(norms))
    return svm.fit(np.tensordot(weights, matrices, 1), labels), weights


def _pairwise_duals(svm: SVC, labels: Ints) -> Floats:
    """(rows, pairs of classes), from libsvm's packed one-against-one layout."""
    duals = np.zeros((len(svm.classes_) - 1, len(labels)))
    duals[:, svm.support_] = svm.dual_coef_
    pairs = zip(*np.triu_indices(len(svm.classes_), 1), strict=True)
    return np.array([duals[j - 1] * (labels == i) + duals[i] * (labels == j) for i, j in pairs]).T


def svm_cr(task: Task) -> Floats:
    """A linear structured SVM whose loss is |FP - FN| / T on resampled sets. Two classes only."""
    train, pool, _ = task.encode()
    train, pool = (np.hstack([values, np.ones((len(values), 1))]) for values in (train, pool))
    rng = np.random.default_rng(task.seed)
    signs = 2 * task.labels - 1
    errors = np.zeros(len(_RATIO_COSTS))
    for fit, held in _folds(task):
        sets, checks = _resample(fit, signs, rng), _resample(held, signs, rng)
        for i, cost in enumerate(_RATIO_COSTS):
            predicted = np.sign(train @ _fit_ratio_svm(train, signs, sets, cost))
            errors[i] += np.abs((predicted - signs)[checks].mean(axis=1)).mean()
    sets = _resample(np.arange(len(train)), signs, rng)
    direction = _fit_ratio_svm(train, signs, sets, _RATIO_COSTS[errors.argmin()])
    return _count((pool @ direction > 0).astype(int), task)


def _resample(rows: Ints, signs: Ints, rng: np.random.Generator) -> Ints:
    shape = (_RATIO_SETS, _RATIO_SET_EVENTS)
    positive, negative = (rng.choice(rows[signs[rows] == sign], shape) for sign in (1, -1))
    return np.where(rng.random(shape) < rng.random((_RATIO_SETS, 1)), positive, negative)


def _fit_ratio_svm(values: Floats, signs: Ints, sets: Ints, cost: float) -> Floats:
    """Cutting planes with one slack: minimise |w|² / 2 + cost * mean slack."""
    direction = np.zeros(values.shape[1])
    gains, losses = [], []
    for _ in range(_MAX_CUTS):
        flips, loss = _worst_labelling((signs * (values @ direction))[sets], signs[sets])
        gain = np.bincount(sets[flips], minlength=len(values)) * signs @ values / sets.size
        slack = max([0, *(old - cut @ direction for cut, old in zip(gains, losses, strict=True))])
        if loss - gain @ direction < slack + 1e-3:
            break
        gains.append(gain)
        losses.append(loss)
        direction = _solve_cuts(np.array(gains), np.array(losses), cost)
    return direction


def _worst_labelling(margins: Floats, signs: Ints) -> tuple[Floats, float]:
    """Which events to mislabel. Once the sign of FP - FN is fixed, each event decides alone."""
    rewards = np.array([signs - margins, -signs - margins])
    best = np.maximum(rewards, 0).sum(axis=2).argmax(axis=0)
    flips = rewards[best, np.arange(len(signs))] > 0
    return flips, float(np.abs((flips * signs).mean(axis=1)).mean())


def _solve_cuts(gains: Floats, losses: Floats, cost: float) -> Floats:
    """The dual, as non-negative least squares. A heavy last row makes the duals sum to `cost`."""
    gains, losses = np.vstack([gains, np.zeros_like(gains[0])]), np.append(losses, 0)
    root = np.linalg.cholesky(gains @ gains.T + 1e-8 * np.eye(len(gains)))
    system = np.vstack([root.T, np.full(len(gains), 1e3)])
    target = np.append(np.linalg.solve(root, losses), 1e3 * cost)
    return nnls(system, target, maxiter=10_000)[0] @ gains


def _folds(task: Task) -> list[tuple[Ints, Ints]]:
    folds = StratifiedKFold(3, shuffle=True, random_state=task.seed)
    return list(folds.split(task.labels, task.labels))


def _count(predicted: Ints, task: Task) -> Floats:
    members = np.eye(task.labels.max() + 1)[predicted]
    return np.array([members[rows].mean(axis=0) for rows in task.tests])

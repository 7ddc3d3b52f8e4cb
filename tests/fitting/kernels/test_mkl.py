"""The paper's optimisation problem, each part against an independent way to solve it."""

import itertools

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from driftcr.fitting.kernels import mkl
from driftcr.fitting.kernels.trials import cross_splits, rehearse
from driftcr.model.simplex import minimise_shares

KERNELS = 5
COSTS = mkl.Costs(eigenvalue=np.array([0.5]), slack=np.array([10.0]))


def make_trials(classes, width=4):
    rng = np.random.default_rng(classes)
    labels = np.repeat(np.arange(classes), 50)
    features = [
        0.3 * (rng.normal(size=(classes, width))[labels] + rng.normal(size=(len(labels), width)))
        for _ in range(KERNELS)
    ]
    class_rows = [np.flatnonzero(labels == k) for k in range(classes)]
    return rehearse(features, cross_splits(class_rows), rng)


def finite_differences(function, weights, step=1e-6):
    moves = step * np.eye(weights.shape[1])
    return [(function(weights + move) - function(weights - move))[0] / (2 * step) for move in moves]


def full_objective(trials, weights):
    cuts = mkl.most_violated(trials, weights)
    return mkl.objective(weights, cuts, mkl.contrast_grams(trials.grams), COSTS)


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_eigenvalue_sub_gradient_matches_finite_differences(classes):
    contrasts = mkl.contrast_grams(make_trials(classes).grams)
    weights = np.random.default_rng(0).uniform(0.5, 2, (1, KERNELS))
    value, slope = mkl.eigenvalue_term(weights, contrasts)
    smallest = np.linalg.eigvalsh(np.tensordot(weights[0], contrasts, 1))[:, 0]
    assert value[0] == pytest.approx(-smallest.mean())
    numeric = finite_differences(lambda w: mkl.eigenvalue_term(w, contrasts)[0], weights)
    assert slope[0] == pytest.approx(numeric, rel=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_whole_sub_gradient_matches_finite_differences(classes):
    trials = make_trials(classes)
    first, second, weights = np.random.default_rng(1).uniform(0.2, 12, (3, 1, KERNELS))
    cuts = mkl.most_violated(trials, first).join(mkl.most_violated(trials, second))
    assert (cuts.violations(weights) > 0).any()

    def objective(weights):
        return mkl.objective(weights, cuts, mkl.contrast_grams(trials.grams), COSTS)

    numeric = finite_differences(lambda w: objective(w)[0], weights)
    assert objective(weights)[1][0] == pytest.approx(numeric, rel=1e-5)


@pytest.mark.parametrize("classes", [5, 6])
def test_the_worst_rival_is_found_under_a_kernel_that_cannot_tell_every_mix_apart(classes):
    """With no weight it is the furthest corner, and with any it is far enough to be a rival."""
    trials = make_trials(classes, width=2)
    weights = np.vstack([size * np.eye(KERNELS) for size in (0, *np.logspace(-10, 6, 17))])
    distances = mkl.most_violated(trials, weights).margins[..., 0]
    assert distances[0] == pytest.approx(1 - trials.truth.min(axis=-1).ravel(), abs=1e-4)
    assert distances.min() >= mkl.EPSILON - 1e-5


@pytest.mark.parametrize("scale", [0.3, 10])
def test_no_point_of_a_grid_is_more_violated_than_the_cut(scale):
    trials, weights = make_trials(3), np.full((1, KERNELS), scale)
    grid = np.array([(a, b, 100 - a - b) for a in range(101) for b in range(101 - a)]) / 100
    (gram,), (cross,) = trials.combine(weights)
    found = mkl.most_violated(trials, weights).violations(weights).reshape(trials.truth.shape[:2])
    for fold, i in itertools.product(*map(range, found.shape)):
        points = np.vstack([trials.truth[fold, i], grid])
        mmd = ((points @ gram[fold] - 2 * cross[fold, i]) * points).sum(axis=1)
        distance = np.abs(points - points[0]).max(axis=1)
        worst = (distance - mmd + mmd[0])[distance >= mkl.EPSILON - 1e-9].max()
        assert worst - 1e-5 <= found[fold, i] <= worst + 0.005


def test_the_weights_are_as_good_as_a_linear_programs():
    # With two classes the eigenvalue term is linear, and a grid holds every constraint.
    trials = make_trials(2)
    truth = trials.truth[..., None, :]
    rivals = np.linspace([0, 1], [1, 0], 51)
    pulls = (rivals + truth) @ trials.grams[:, :, None] - 2 * trials.cross[..., None, :]
    gains = np.moveaxis((pulls * (rivals - truth)).sum(axis=-1), 0, -1).reshape(-1, KERNELS)
    margins = np.abs(rivals - truth).max(axis=-1).ravel()
    sets = len(gains) // len(rivals)
    slacks = np.repeat(np.eye(sets), len(rivals), axis=0)
    far = margins >= mkl.EPSILON - 1e-9
    eigenvalues = mkl.contrast_grams(trials.grams).mean(axis=1).ravel()
    prices = np.append(1 - COSTS.eigenvalue * eigenvalues, np.full(sets, COSTS.slack))
    best = linprog(prices, -np.hstack([gains, slacks])[far], -margins[far]).x[None, :KERNELS]

    learned = mkl.learn_weights(trials, COSTS)
    assert learned.min() >= 0
    assert full_objective(trials, learned)[0] <= 1.01 * full_objective(trials, best)[0]


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_shares_match_a_general_solver(classes):
    rng = np.random.default_rng(classes)
    means, targets = rng.normal(size=(classes, 20)), rng.normal(size=(8, 20))
    start = np.full((len(targets), classes), 1 / classes)
    found = minimise_shares(means @ means.T, targets @ means.T)
    for shares, target in zip(found, targets, strict=True):
        expected = minimize(
            lambda x, target=target: np.square(x @ means - target).sum(),
            start[0],
            bounds=[(0, 1)] * classes,
            constraints={"type": "eq", "fun": lambda x: x.sum() - 1},
            tol=1e-10,
        )
        assert shares == pytest.approx(expected.x, abs=1e-3)

import math

import numpy as np
import pytest

from driftcr.errors import InputError
from driftcr.model.bound import error_bound
from driftcr.model.simplex import minimise_shares


def simulate(chances, truth, class_rows, events, confidence, runs=400):
    """Errors and bounds over new references and windows. Features are one-hot, of norm 1."""
    rng = np.random.default_rng(0)
    results = []
    for _ in range(runs):
        means = rng.multinomial(class_rows, chances) / class_rows[:, None]
        window = rng.multinomial(events, truth @ chances) / events
        (shares,) = minimise_shares(means @ means.T, window[None] @ means.T)
        bound = error_bound(means, class_rows, 1.0, events, confidence)
        results.append((np.linalg.norm((shares - truth)[1:]), bound.paper, bound.tight))
    return np.array(results).T


@pytest.mark.parametrize("confidence", [0.5, 0.95])
@pytest.mark.parametrize(
    ("truth", "class_rows", "events"),
    [
        ([0.5, 0.5], [5000, 5000], 200),
        ([0.1, 0.9], [2000, 200], 10**5),
        ([0.2, 0.3, 0.5], [900] * 3, 900),
    ],
    ids=["small window", "small class", "three classes"],
)
def test_both_bounds_hold_at_their_stated_rate(truth, class_rows, events, confidence):
    chances = 0.6 * np.eye(len(truth)) + 0.4 / len(truth)
    errors, paper, tight = simulate(
        chances, np.array(truth), np.array(class_rows), events, confidence
    )
    assert np.mean(errors <= tight) >= confidence
    assert (tight < paper).all()
    # A bound that always held by being huge would be of no use.
    assert np.median(tight) < 7 * np.quantile(errors, confidence)


def test_the_formulas():
    means, rows = np.array([[0, 0], [0.5, 0], [0, 0.2]]), np.array([100, 400, 200])
    bound = error_bound(means, rows, radius=2.0, events=50, confidence=0.9)
    assert bound.min_eigenvalue == pytest.approx(0.04)
    noise = 10 / 50 + 2 / 100 + 2 / 400 + 2 / 200
    assert bound.paper**2 == pytest.approx(4 * noise * (1 + math.log(20) ** 0.5) ** 2 / 0.04)
    assert bound.tight == pytest.approx(2 * 0.03**0.5 * (1 + (2 * math.log(10)) ** 0.5) / 0.2)


def test_classes_that_coincide_get_a_finite_bound_that_says_nothing():
    bound = error_bound(np.ones((3, 4)) / 2, np.array([100] * 3), 1.0, 100)
    assert bound.min_eigenvalue == 0
    assert 1 < bound.tight < math.inf


@pytest.mark.parametrize(
    ("events", "confidence", "named"),
    [(0, 0.95, "events"), ("9", 0.95, "events"), (math.nan, 0.95, "events"), (9, 95, "confidence")],
)
def test_a_wrong_argument_is_named(events, confidence, named):
    with pytest.raises(InputError, match=named):
        error_bound(np.eye(2), np.array([9, 9]), 1.0, events, confidence)

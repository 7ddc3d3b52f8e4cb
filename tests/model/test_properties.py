"""For any input, sketches add, the solve is exact, and the waves are a Gaussian kernel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from driftcr.model.fourier import FourierFeatures
from driftcr.model.simplex import most_likely_shares
from driftcr.model.tolerance import Tolerance
from tests.support.gaussians import draw, fitted, values

brief = settings(max_examples=30)
seeds = st.integers(0, 2**32 - 1)


@brief
@given(seeds, st.lists(st.integers(0, 1500), max_size=6))
def test_splitting_and_reordering_leave_a_sketch_as_it_is(seed, cuts):
    reference, rng = fitted(), np.random.default_rng(seed)
    rows, _ = draw([900, 400, 200], rng)
    whole = reference.sketch(rows)
    merged = sum(reference.sketch(part) for part in np.split(rng.permutation(rows), sorted(cuts)))
    assert merged.events == whole.events
    assert merged.sums / 1500 == pytest.approx(whole.sums / 1500, abs=1e-6)
    ratios = values(reference.estimate(whole).ratios)
    assert values(reference.estimate(merged).ratios) == pytest.approx(ratios, abs=1e-7)


@brief
@given(seeds, st.sampled_from([1, 2, 17, 300, 70_000]), st.sampled_from([3, 700]))
def test_sums_by_group_are_the_sketches_of_the_groups(seed, count, events):
    reference, rng = fitted(), np.random.default_rng(seed)
    rows, _ = draw([events], rng)
    groups = rng.integers(count, size=events)
    sums = reference.embedding.sum_groups(reference.schema.encode(rows).rows, groups, count)
    for group in groups[:3]:
        assert sums[group] == pytest.approx(reference.sketch(rows[groups == group]).sums, abs=1e-3)
    assert np.count_nonzero(sums.any(axis=1)) == len(set(groups))


@brief
@given(seeds, st.integers(2, 12), st.sampled_from([0.01, 0.3, 3.0]))
def test_the_solve_agrees_with_a_general_qp_solver(seed, classes, noise):
    rng = np.random.default_rng(seed)
    means = rng.standard_normal((classes + 3, classes))
    window = means @ rng.dirichlet(np.ones(classes)) + noise * rng.standard_normal(classes + 3)
    plane = np.linalg.svd(np.ones((classes, 1)))[0][:, 1:]
    covariance = plane @ np.linalg.inv(plane.T @ means.T @ means @ plane) @ plane.T
    centre = 1 / classes + covariance @ means.T @ (window - means.mean(axis=1))
    general = minimize(
        lambda mix: np.square(means @ mix - window).sum(),
        np.full(classes, 1 / classes),
        jac=lambda mix: 2 * means.T @ (means @ mix - window),
        method="SLSQP",
        bounds=[(0, 1)] * classes,
        constraints={"type": "eq", "fun": lambda mix: mix.sum() - 1},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    assert most_likely_shares(centre[None], covariance[None])[0] == pytest.approx(
        general.x, abs=1e-5
    )


def test_windows_solved_together_equal_windows_solved_alone():
    reference, rng = fitted(), np.random.default_rng(1)
    sketches = [reference.sketch(draw(rng.integers(1, 200, 3), rng)[0]) for _ in range(5)] * 300
    counts, sums = (np.array([getattr(s, part) for s in sketches]) for part in ("events", "sums"))
    together = reference.solver.solve(counts, sums, Tolerance.parse(0.02))
    for at in (0, 3, 1499):
        alone = reference.estimate(sketches[at])
        for part in ("ratios", "lower", "upper", "misfit", "field_shift"):
            assert getattr(together.estimate(at), part) == pytest.approx(getattr(alone, part))
    assert not len(reference.solver.solve(counts[:0], sums[:0], Tolerance()).ratios)


@pytest.mark.parametrize("frequencies", [100, 10_000, 200_000])
def test_the_waves_converge_to_the_gaussian_kernel(frequencies):
    rng = np.random.default_rng(2)
    points = rng.standard_normal((4, 12)).astype(np.float32)
    features = FourierFeatures.gaussian(4, 2.0, frequencies, rng).features(points).astype(float)
    exact = np.exp(-np.square(points[:, :, None] - points[:, None]).sum(axis=0) / (2 * 2.0**2))
    assert np.abs(features.T @ features / frequencies - exact).max() < 3 / np.sqrt(frequencies)

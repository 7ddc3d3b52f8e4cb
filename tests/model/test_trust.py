"""An estimate says when more than the mix has changed, and only then."""

from dataclasses import replace

import numpy as np
import pytest

import driftcr
from tests.support.gaussians import FIELDS, covers, draw, fitted

MIX = np.array([0.6, 0.3, 0.1])


def window(events=3000, apart=2.5, seed=1):
    return draw((MIX * events).astype(int), np.random.default_rng(seed), apart)[0]


def top_field(estimate):
    return max(estimate.field_shift, key=estimate.field_shift.get)


@pytest.mark.parametrize(("events", "windows"), [(1, 200), (20, 200), (1000, 100), (1_000_000, 1)])
def test_a_change_of_mix_is_trusted_at_any_size(events, windows):
    rng = np.random.default_rng(events)
    sizes = (rng.multinomial(events, mix) for mix in rng.dirichlet(np.ones(3), windows))
    estimates = [fitted().estimate(draw(each, rng)[0], tolerance=0) for each in sizes]
    assert np.mean([each.trusted for each in estimates]) >= 0.99
    assert 0.5 < np.mean([each.misfit for each in estimates]) < 1.5


@pytest.mark.parametrize("apart", [2.5, 12])
@pytest.mark.parametrize("field", [0, FIELDS - 1])
@pytest.mark.parametrize("factor", [0.01, 2, 1000])
def test_a_rescaled_field_is_distrusted_and_named(apart, field, factor):
    rows = window(apart=apart)
    rows[:, field] *= factor
    estimate = fitted(apart).estimate(rows)
    assert not estimate.trusted
    assert top_field(estimate) == f"x{field}"


def test_a_rescaled_field_that_is_mostly_zero_is_distrusted_if_the_ratios_lean_on_it():
    rng = np.random.default_rng(0)

    def rows(labels):
        chances = np.column_stack([np.where(labels, 0.25, 0.02), np.full(len(labels), 0.04)])
        sparse = (rng.random(chances.shape) < chances) * rng.lognormal(0, 0.3, chances.shape)
        return np.column_stack([sparse, rng.normal(labels, 1)])

    labels = np.arange(6000) % 2
    reference, live = driftcr.fit(rows(labels), labels), rows(np.arange(5000) % 4 == 0)
    whole, telling, idle = (
        reference.estimate(live * factors) for factors in ([1, 1, 1], [0.01, 1, 1], [1, 0.01, 1])
    )
    assert abs(telling.ratios["1"] - whole.ratios["1"]) > 0.04
    assert abs(idle.ratios["1"] - whole.ratios["1"]) < 0.01
    assert (whole.trusted, telling.trusted, idle.trusted) == (True, False, True)
    assert (top_field(telling), top_field(idle)) == ("x0", "x1")


def test_a_field_gone_missing_is_distrusted_and_named():
    rows = window()
    rows[::2, 4] = np.nan
    estimate = fitted().estimate(rows)
    assert not estimate.trusted
    assert top_field(estimate) == "x4"
    assert fitted().solver.missing_ratios(3000, fitted().sketch(rows).sums)["x4"] == 0.5


@pytest.mark.parametrize("apart", [2.5, 12])
def test_a_distant_new_class_is_distrusted_and_measured(apart):
    known = window(3400, apart)
    strangers = np.random.default_rng(2).normal(-10, 1, (600, FIELDS))
    estimate = fitted(apart).estimate(np.concatenate([known, strangers]))
    assert not estimate.trusted
    assert estimate.unknown == pytest.approx(0.15, abs=0.05)
    assert covers(estimate, 0.85 * MIX).all()
    assert fitted(apart).estimate(known).unknown < 0.03


@pytest.mark.parametrize("ordered", [False, True])
def test_a_new_class_among_the_known_ones_is_measured_and_no_change_of_mix_is(ordered):
    """Each field alone looks as usual, and one known class is three times as wide as the rest."""
    rng = np.random.default_rng(0)
    corners = 3.0 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1], [1, 1, -1]])

    def rows(labels):
        return rng.normal(corners[labels], np.where(labels == 0, 1.2, 0.4)[:, None])

    labels = rng.integers(0, 4, 3000)
    reference = driftcr.fit(rows(labels), labels, ordered=ordered)
    new = reference.estimate(rows(rng.choice(5, 3000, p=[0.225] * 4 + [0.1])))
    assert 0.05 < new.unknown_lower < 0.1 < new.unknown_upper < 0.15
    assert not new.trusted
    for mix in 0.02 + 0.92 * np.eye(4):
        moved = reference.estimate(rows(rng.choice(4, 3000, p=mix)))
        assert moved.trusted
        assert moved.unknown < 0.035
    if past := reference.past:
        familiar = past.sums[:, reference.embedding.blocks["familiarity"]].sum() / past.counts.sum()
        solver = reference.solver
        assert familiar == pytest.approx(solver.shares @ solver.checks.means @ solver.checks.mass)


def test_a_field_that_is_off_in_all_events_is_no_sure_new_class():
    estimate = fitted().estimate(window() + 1.5 * np.eye(FIELDS)[-1])
    assert estimate.unknown > 0.1
    assert (estimate.unknown_lower, estimate.trusted) == (0, False)


def test_trust_is_about_size_and_intervals_grow_with_misfit():
    rows = window(100_000)
    nudge = np.eye(FIELDS)[-1]
    clean, nudged, pushed = (fitted().estimate(rows + by * nudge) for by in (0, 0.3, 2))
    assert nudged.misfit > 2 * clean.misfit
    assert (clean.trusted, nudged.trusted, pushed.trusted) == (True, True, False)
    assert not fitted().estimate(rows + 0.3 * nudge, tolerance=0.001).trusted
    widths = [each.upper["1"] - each.lower["1"] for each in (clean, nudged, pushed)]
    assert widths == sorted(widths)
    assert widths[2] > 4 * widths[0]


@pytest.mark.parametrize("tolerance", [0.02, 0.5, "500%"])
def test_a_wide_tolerance_does_not_make_a_wrong_estimate_trusted(tolerance):
    assert fitted().estimate(window(), tolerance).trusted
    assert not fitted().estimate(window() + np.eye(FIELDS)[-1], tolerance).trusted


@pytest.mark.parametrize(
    ("rejected", "trusted"), [(0, True), (30, True), (100, False), (2000, False)]
)
def test_events_left_out_count_against_trust(rejected, trusted):
    half = replace(fitted().sketch(window(1500)), rejected=rejected // 2)
    estimate = fitted().estimate(
        half + replace(fitted().sketch(window(1500, seed=2)), rejected=rejected // 2), 0.5
    )
    assert (estimate.rejected, estimate.trusted) == (rejected, trusted)


def test_a_few_events_left_out_could_be_all_of_a_rare_class():
    rng = np.random.default_rng(0)
    reference = driftcr.fit(*draw([4000, 40], rng, apart=8))
    sketch = reference.sketch(draw([5000], rng, apart=8)[0])
    verdicts = [reference.estimate(replace(sketch, rejected=n), None).trusted for n in (5, 50)]
    assert verdicts == [True, False]


def test_an_interval_can_be_trusted_and_too_wide():
    rng = np.random.default_rng(0)
    reference = driftcr.fit(*draw([200, 200], rng, apart=0.7))
    estimate = reference.estimate(draw([50, 50], rng, apart=0.7)[0])
    assert (estimate.trusted, estimate.too_wide) == (True, ["0", "1"])
    assert fitted().estimate(window()).too_wide == []


@pytest.mark.parametrize("factor", [0.1, 1.5, 10])
def test_a_shift_of_a_sparse_field_is_put_down_to_it(factor):
    rng = np.random.default_rng(0)

    def rows(labels):
        loss = (rng.random(len(labels)) < 0.02 + 0.05 * labels) * rng.normal(
            1800 + 300 * labels, 300
        )
        return {"loss": loss, "married": rng.random(len(labels)) < 0.3 + 0.55 * labels}

    labels = np.arange(6000) % 4 == 0
    reference, live = driftcr.fit(rows(labels), labels), rows(labels[:3000])
    estimate = reference.estimate(live | {"loss": factor * live["loss"]})
    assert max(reference.estimate(live).field_shift.values()) < 4 < estimate.field_shift["loss"]
    assert top_field(estimate) == "loss"

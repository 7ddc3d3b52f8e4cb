"""The ratios are right, and the intervals hold them, on the kinds of data that users bring."""

import numpy as np
import pytest

import driftcr
from tests.support.gaussians import covers, draw, fitted, values


def rings(labels, rng):
    angles, radii = rng.uniform(0, 7, len(labels)), 1 + labels + rng.normal(0, 0.25, len(labels))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def chessboard_among_noise(labels, rng):
    rows = rng.random((len(labels), 12))
    squares = rng.integers(3, size=len(labels))
    rows[:, 0] += squares
    rows[:, 1] += (squares + labels) % 3
    return rows


def heavy_tails(labels, rng):
    rows = np.exp(3 * (rng.standard_normal((len(labels), 3)) + 3 * np.eye(3)[labels]))
    return np.column_stack([rows, 1e12 + rng.standard_cauchy(len(labels)), np.ones(len(labels))])


def overconfident_scores(labels, rng):
    odds = np.exp(6 * (rng.standard_normal((len(labels), 3)) + 2.5 * np.eye(3)[labels]))
    return odds / odds.sum(axis=1, keepdims=True)


def vector_and_category(labels, rng):
    vectors = rng.standard_normal((len(labels), 96)) + 0.4 * (np.arange(96) % 3 == labels[:, None])
    kinds = np.where(rng.random(len(labels)) < 0.5, labels, 3)
    return [{"v": v, "kind": "abcd"[k]} for v, k in zip(vectors.tolist(), kinds, strict=True)]


@pytest.mark.parametrize(
    "world", [rings, chessboard_among_noise, heavy_tails, overconfident_scores, vector_and_category]
)
def test_a_new_mix_is_read_to_two_points(world):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=2100)
    reference = driftcr.fit(world(labels, rng), labels)
    estimate = reference.estimate(world(np.repeat([0, 1, 2], [3000, 800, 200]), rng))
    assert values(estimate.ratios) == pytest.approx([0.75, 0.2, 0.05], abs=0.02)
    assert (values(estimate.upper) - values(estimate.lower)).max() < 0.06
    assert estimate.trusted


def test_many_classes():
    rng = np.random.default_rng(0)
    centres, labels = 1.5 * rng.standard_normal((26, 10)), np.arange(2600) % 26
    reference = driftcr.fit(centres[labels] + rng.standard_normal((2600, 10)), 10 + labels)
    live = rng.choice(26, 5000, p=rng.dirichlet(np.ones(26)))
    estimate = reference.estimate(centres[live] + rng.standard_normal((5000, 10)))
    assert np.abs(values(estimate.ratios) - np.bincount(live, minlength=26) / 5000).mean() < 0.003


@pytest.mark.parametrize("ordered", [False, True])
def test_one_set_of_weights_does_as_well_for_very_many_classes(ordered, monkeypatch):
    rng = np.random.default_rng(0)
    centres, labels = rng.standard_normal((40, 10)), np.arange(2000) % 40
    reference = driftcr.fit(
        centres[labels] + rng.standard_normal((2000, 10)), 10 + labels, ordered=ordered
    )
    live = rng.choice(40, 5000, p=rng.dirichlet(np.full(40, 0.3)))
    sketch = reference.sketch(centres[live] + rng.standard_normal((5000, 10)))
    quick = reference.estimate(sketch)
    monkeypatch.setattr("driftcr.model.mix._MANY_CLASSES", 40)
    truth = np.bincount(live, minlength=40) / 5000
    errors = [np.abs(values(e.ratios) - truth).mean() for e in (quick, reference.estimate(sketch))]
    assert errors[0] != errors[1]
    assert errors[0] < min(1.25 * errors[1], 0.005)
    assert covers(quick, truth).mean() >= 0.9


def test_intervals_hold_over_fresh_references():
    """At 20,000 events nearly all the error is the reference's own."""
    held = {200: [], 20_000: []}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        reference = driftcr.fit(*draw([334, 333, 333], rng), seed=seed)
        for events, seen in held.items():
            mix = np.array([0.69, 0.3, 0.01])
            estimate = reference.estimate(draw(np.round(mix * events).astype(int), rng)[0])
            seen.append(covers(estimate, mix))
        assert (values(estimate.upper) - values(estimate.lower)).mean() / 2 < 0.035
    assert min(np.mean(seen) for seen in held.values()) >= 0.9


def test_copies_of_rows_do_not_pass_for_knowledge():
    rng = np.random.default_rng(0)
    rows, labels = draw([100, 100], rng, apart=1.5)
    live, _ = draw([9000, 1000], rng, apart=1.5)
    once = driftcr.fit(rows, labels).estimate(live)
    copied = driftcr.fit(np.tile(rows, (8, 1)), np.tile(labels, 8)).estimate(live)
    assert covers(copied, [0.9, 0.1]).all()
    assert copied.upper["1"] - copied.lower["1"] > 0.7 * (once.upper["1"] - once.lower["1"])
    assert copied.trusted


def test_rows_that_are_equal_by_nature_are_not_copies():
    rng = np.random.default_rng(0)

    def answers(labels):
        agrees = rng.random((len(labels), 2)) < 0.85
        return np.where(agrees, labels[:, None], 1 - labels[:, None])

    labels = np.arange(3000) % 2
    estimate = driftcr.fit(answers(labels), labels).estimate(
        answers(np.repeat([0, 1], [4000, 1000]))
    )
    assert 0.16 < estimate.lower["1"] < 0.2 < estimate.upper["1"] < 0.24


@pytest.mark.parametrize("sizes", [[1, 0, 0], [0, 2, 1], [0, 0, 5000]])
def test_any_window_gives_shares_inside_their_intervals(sizes):
    estimate = fitted().estimate(draw(sizes, np.random.default_rng(0))[0])
    assert values(estimate.ratios).sum() == pytest.approx(1)
    assert covers(estimate, values(estimate.ratios)).all()
    assert covers(estimate, np.array(sizes) / sum(sizes)).all()


def test_the_linear_reading_has_the_moments_that_it_states():
    reference, rng = fitted(), np.random.default_rng(0)
    readout = reference.solver.readout(np.array([0.7, 0.2, 0.1]))
    rows = reference.schema.encode(draw([5000], rng)[0]).rows
    sums = reference.embedding.sum_groups(rows, np.arange(5000), 5000)
    readings = readout.shares(np.ones(5000), sums)
    assert readings.mean(axis=0) == pytest.approx([1, 0, 0], abs=0.05)
    assert readings.var(axis=0) == pytest.approx(readout.class_variance[0], rel=0.25)
    third = ((readings - readings.mean(axis=0)) ** 3).mean(axis=0)
    assert third == pytest.approx(readout.class_third_moment[0], rel=0.5, abs=0.05)

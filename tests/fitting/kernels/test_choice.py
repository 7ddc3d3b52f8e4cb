import numpy as np
import pytest
from scipy.spatial.distance import cdist

from driftcr.fitting.kernels import choose_kernels
from driftcr.fitting.kernels.bank import Kernel, draw_frequencies, kernel_bank
from driftcr.model.fourier import embed


def fields_of(values):
    return {f"x{i}": slice(i, i + 1) for i in range(values.shape[1])}


def choose(method, values, labels, seed=0):
    rng = np.random.default_rng(seed)
    return choose_kernels(method, values.astype(np.float32), labels, fields_of(values), rng)


def noise(rows, fields, classes=2, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, fields)), np.arange(rows) % classes


@pytest.mark.parametrize(
    "kernel", [Kernel(None, slice(None), 3.0), Kernel("x2", slice(2, 3), 1.0)], ids=["all", "one"]
)
def test_random_features_approximate_the_kernel(kernel):
    values = noise(100, 6)[0].astype(np.float32)
    features = embed(values, draw_frequencies(kernel, 6, np.random.default_rng(0)))
    seen = values[:, kernel.columns]
    exact = np.exp(-cdist(seen, seen, "sqeuclidean") / (2 * kernel.bandwidth**2))
    assert np.abs(features @ features.T - exact).mean() < 0.015
    assert np.linalg.norm(features, axis=1) == pytest.approx(1, abs=1e-5)


def test_the_bank_has_thirteen_widths_and_a_kernel_for_each_field():
    values, labels = noise(200, 3)
    bank = kernel_bank(values, labels, fields_of(values), np.random.default_rng(0))
    median = np.median(cdist(values, values)[np.triu_indices(200, 1)])
    assert [kernel.field for kernel in bank] == [None] * 13 + ["x0", "x1", "x2"]
    assert [k.bandwidth for k in bank[:13]] == pytest.approx(
        median * 2.0 ** np.arange(-6, 7), rel=0.03
    )


def test_of_very_many_fields_the_bank_keeps_those_that_differ_by_class():
    values, labels = noise(400, 300)
    values[:, 250] += labels
    values[:, 290] *= 1 + 2 * labels
    bank = kernel_bank(values, labels, fields_of(values), np.random.default_rng(0))
    assert len(bank) < 100
    assert {"x250", "x290"} <= {kernel.field for kernel in bank}


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 3)])
def test_mkl_puts_its_weight_on_the_one_informative_field(seed, classes):
    values, labels = noise(200 * classes, 10, classes, seed)
    values[:, 6] += 2.5 * labels
    choice = choose("mkl", values / values.std(axis=0), labels, seed)
    assert choice.kernels[0]["field"] == "x6"
    assert choice.kernels[0]["weight"] > 0.7
    assert np.square(choice.amplitudes).sum() == pytest.approx(1)
    assert all(kernel["weight"] > 0 for kernel in choice.kernels)


def test_mkl_joins_fields_that_each_tell_one_class_apart():
    values, labels = noise(600, 8, classes=3)
    values[:, 1] += 3 * (labels == 1)
    values[:, 5] += 3 * (labels == 2)
    kernels = choose("mkl", values / values.std(axis=0), labels).kernels
    assert {kernel["field"] for kernel in kernels[:2]} == {"x1", "x5"}


def test_cv_narrows_the_kernel_where_the_median_is_too_wide():
    values = np.random.default_rng(0).uniform(0, 4, (800, 2))
    chessboard = values.astype(int).sum(axis=1) % 2
    (median,), (chosen,) = (choose(name, values, chessboard).kernels for name in ("median", "cv"))
    assert chosen["field"] is None
    assert chosen["bandwidth"] < median["bandwidth"] / 3


def test_copies_of_rows_do_not_let_a_narrow_kernel_win():
    values, labels = noise(100, 5)
    values += 0.7 * labels[:, None]
    (chosen,) = choose("cv", np.tile(values, (8, 1)), np.tile(labels, 8)).kernels
    assert chosen["bandwidth"] > 0.8


@pytest.mark.parametrize("method", ["median", "cv"])
def test_the_rows_left_for_the_means_had_no_say_in_the_features(method):
    values, labels = noise(1200, 3)
    values[:, 0] += labels
    choice = choose(method, values, labels)
    assert choice.independent
    assert 800 <= len(choice.rows) < 1200
    values[choice.rows] = 5 * noise(len(choice.rows), 3, seed=1)[0]
    assert np.array_equal(choose(method, values, labels).frequencies, choice.frequencies)


def test_a_row_that_is_set_aside_takes_its_copies_with_it():
    values, labels = noise(300, 3)
    rows = choose("median", np.tile(values, (2, 1)), np.tile(labels, 2)).rows
    assert set(np.bincount(rows % 300, minlength=300)) == {0, 2}

"""A reference describes itself, survives storage exactly, and refuses a damaged state."""

import copy
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import driftcr
from driftcr.errors import InputError
from driftcr.fitting.learn import crossfit
from driftcr.model.reference import new_reference
from driftcr.storage.container import pack, unpack
from driftcr.storage.formats import REFERENCE
from driftcr.storage.records import to_tree
from tests.support.gaussians import covers, draw, fitted, values

SAMPLE = Path(__file__).parents[1] / "formats/version-2/mkl.ref"


@cache
def with_every_scorer():
    """A blend that prefers dear scorers has all four kinds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("driftcr.fitting.learn.task._PRICE", -3e-4)
        patch.setattr(crossfit, "_BUDGET", np.inf)
        reference = driftcr.fit(*draw([60, 60, 60], np.random.default_rng(0)), ordered=True)
    assert len(reference.embedding.discriminants.views[0].scorers) == 4
    return reference


def test_a_saved_reference_gives_the_very_same_answers(tmp_path):
    reference, (rows, _) = with_every_scorer(), draw([50, 9, 1], np.random.default_rng(1))
    reference.save(tmp_path / "a.ref")
    loaded = driftcr.load(tmp_path / "a.ref")
    assert loaded.estimate(rows) == reference.estimate(rows)
    assert loaded.describe() == reference.describe()


def test_the_seed_decides_the_file(tmp_path):
    data = draw([80, 80], np.random.default_rng(0))
    files = []
    for seed in (0, 0, 1):
        driftcr.fit(*data, seed=seed).save(tmp_path / "a.ref")
        files.append((tmp_path / "a.ref").read_bytes())
    assert files[0] == files[1] != files[2]


@pytest.fixture
def opened(tmp_path):
    def load(tree, version=REFERENCE.version):
        (tmp_path / "a.ref").write_bytes(b"".join(pack(replace(REFERENCE, version=version), tree)))
        return driftcr.load(tmp_path / "a.ref")

    return load


def arrays_in(node, path=()):
    if isinstance(node, np.ndarray):
        yield path
    elif isinstance(node, dict | list | tuple):
        for key, item in node.items() if isinstance(node, dict) else enumerate(node):
            yield from arrays_in(item, (*path, key))


@pytest.mark.parametrize(
    "damage",
    [
        lambda array: None,
        lambda array: array[None],
        lambda array: (
            np.repeat(array, 9000, axis=-1) if 0 < array.size < 500 else np.resize(array, 1)
        ),
        lambda array: array.astype(np.uint8),
        lambda array: array * np.nan if array.size else None,
    ],
    ids=["absent", "extra axis", "wrong length", "wrong type", "not finite"],
)
@pytest.mark.parametrize("kind", ["every scorer", "mkl, prediction and amount"])
def test_every_stored_array_is_checked(damage, kind, opened):
    state = to_tree(with_every_scorer() if kind == "every scorer" else driftcr.load(SAMPLE))
    opened(state)
    paths = list(arrays_in(state))
    assert len(paths) > 30
    for *parents, key in paths:
        node = damaged = copy.deepcopy(state)
        for parent in parents:
            node = node[parent]
        node[key] = damage(node[key])
        with pytest.raises(InputError, match="damaged"):
            opened(damaged)


def test_a_tree_may_not_ask_for_a_column_that_is_not_there(opened):
    state = copy.deepcopy(to_tree(with_every_scorer()))
    view = state["solver"]["embedding"]["discriminants"]["views"][0]
    view["scorers"]["trees"]["columns"][0, 0, 0] = 99
    with pytest.raises(InputError, match=r"values from 0 to 5 - at .*columns"):
        opened(state)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("solver classes", ["fine", "fine", "refund"], "distinct classes"),
        ("solver fields", ["a", "b", "c", "d"], "disagree on the fields"),
        ("solver moments drift", float("nan"), "drift"),
        ("solver moments temporal_covariance", -np.eye(2), "positive semidefinite"),
        ("solver embedding attribution unit", 0.0, "unit"),
        ("solver embedding discriminants waves frequencies", np.ones((5000, 10), "f4"), "4,096"),
        ("schema extras prediction", None, "disagree on the prediction"),
        ("origin method", "auto", "disagree on the method"),
        ("origin ordered", True, "disagree on the order"),
        ("origin kernels", [{"field": None, "bandwidth": np.inf, "weight": 1}], "finite"),
        ("fingerprint", 'a"}\n', "fingerprint"),
    ],
)
def test_a_reference_that_contradicts_itself_is_refused(path, value, message, opened):
    node = state = to_tree(driftcr.load(SAMPLE))
    *parents, key = path.split()
    for parent in parents:
        node = node[parent]
    node[key] = value
    with pytest.raises(InputError, match=f"a.ref is a damaged reference: .*{message}"):
        opened(state)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_reference_is_checked_too(version, opened):
    file = SAMPLE.parents[1] / f"version-{version}/auto.ref"
    state = unpack(REFERENCE, file.read_bytes(), "it")
    opened(state, version)
    with pytest.raises(InputError, match="it lacks 'embedding'"):
        opened({key: part for key, part in state.items() if key != "embedding"}, version)
    state["solver"]["moments"]["means"][0, 0] = np.nan
    with pytest.raises(InputError, match=r"moments\.means"):
        opened(state, version)


def test_extreme_values_give_finite_answers():
    rows = np.random.default_rng(0).choice([-1e300, 0, 1e-300, 1e300], (50, 6))
    estimate = with_every_scorer().estimate(rows)
    assert not estimate.trusted
    json.dumps(vars(estimate), allow_nan=False)


def test_sketches_of_different_references_do_not_mix():
    rows, _ = draw([5], np.random.default_rng(0))
    with pytest.raises(InputError, match="cannot be mixed"):
        fitted().sketch(rows) + with_every_scorer().sketch(rows)
    with pytest.raises(InputError, match="cannot be mixed"):
        fitted().estimate(with_every_scorer().sketch(rows))


def test_sketches_outlive_a_change_of_the_class_statistics():
    reference, (rows, _) = fitted(), draw([50, 30, 20], np.random.default_rng(0))
    moments = replace(reference.solver.moments, rows=reference.solver.moments.rows + 1)
    changed = new_reference(
        reference.schema, replace(reference.solver, moments=moments), reference.origin
    )
    assert changed.fingerprint != reference.fingerprint
    assert changed.estimate(reference.sketch(rows) + changed.sketch(rows)).events == 200


def test_the_expected_error_is_the_half_width_that_a_window_gets():
    about = fitted().describe()
    json.dumps(about, allow_nan=False)
    assert about["warnings"] == []
    estimate = fitted().estimate(draw([334, 333, 333], np.random.default_rng(1))[0])
    expected = [errors["1000"] for errors in about["expected_error"].values()]
    assert (values(estimate.upper) - values(estimate.lower)) / 2 == pytest.approx(expected, rel=0.2)


def test_a_small_class_is_named():
    reference = driftcr.fit(*draw([300, 300, 8], np.random.default_rng(0)))
    assert any("Too few rows" in w and "'2'" in w for w in reference.describe()["warnings"])


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_are_alike_are_named_and_only_their_total_is_claimed(seed):
    rng = np.random.default_rng(seed)
    rows, labels = draw([400, 800], rng, apart=4)
    names = np.where(labels == 0, "apart", rng.choice(["twin1", "twin2"], len(labels)))
    reference = driftcr.fit(rows, names)
    (warning,) = reference.describe()["warnings"]
    assert "'twin1', 'twin2' cannot be told apart" in warning
    estimate = reference.estimate(draw([3000, 2000], rng, apart=4)[0])
    assert covers(estimate, [0.6, 0.39, 0]).all()
    assert estimate.upper["apart"] - estimate.lower["apart"] < 0.06


def test_labels_that_mean_nothing_give_no_claim():
    rng = np.random.default_rng(0)
    reference = driftcr.fit(rng.standard_normal((600, 30)), rng.integers(2, size=600))
    estimate = reference.estimate(rng.standard_normal((5000, 30)))
    assert (estimate.lower["0"], estimate.upper["0"]) == (0, 1)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("rows", [[[0], [1], [5], [6]], [[1, 2], [1, 2], [3, 2], [3, 2]]])
def test_the_smallest_reference_works_and_claims_little(rows, ordered):
    estimate = driftcr.fit(rows, ["a", "a", "b", "b"], ordered=ordered).estimate(rows)
    assert estimate.upper["a"] - estimate.lower["a"] > 0.5


def test_progress_rises_to_one():
    seen = []
    driftcr.fit(*draw([30, 30], np.random.default_rng(0)), on_progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1 > seen[0]


@pytest.mark.parametrize(
    ("options", "message"), [({"method": "mkll"}, "mkl"), ({"seed": -1}, "seed")]
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        driftcr.fit(*draw([30, 30], np.random.default_rng(0)), **options)

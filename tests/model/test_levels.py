"""Segmenting by a field of the reference."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import driftcr
from driftcr.daemon.state_folder import StateFolder
from driftcr.model.reference import segmented

COUNTRIES = ["DE", "ES", "FR"]


def payments(count, shares, seed, offsets=(0, 0, 0)):
    """Each country has its own share of fraud, and perhaps its own amounts."""
    rng = np.random.default_rng(seed)
    country = rng.integers(3, size=count)
    fraud = rng.random(count) < np.take(shares, country)
    amount, speed = rng.normal(size=(2, count)) + 1.5 * fraud
    fields = {"amount": amount + np.take(offsets, country), "speed": speed}
    about = {"country": np.take(COUNTRIES, country), "new": rng.integers(2, size=count)}
    return pd.DataFrame(fields | about), np.where(fraud, "fraud", "fine")


def last_estimates(reference, X, segment):
    monitor = driftcr.Monitor(reference, segment=segment, pane=len(X), window=len(X))
    return {each.segment: each for each in monitor.update(X) if isinstance(each, driftcr.Estimate)}


def half_width(estimate):
    return (estimate.upper["fraud"] - estimate.lower["fraud"]) / 2


@pytest.fixture(scope="module")
def labelled():
    return payments(3000, (0.6, 0.3, 0.15), 0)


@pytest.fixture(scope="module")
def reference(labelled, tmp_path_factory):
    path = tmp_path_factory.mktemp("levels") / "model.ref"
    driftcr.fit(*labelled).save(path)
    return driftcr.load(path)


def test_segments_are_right_trusted_and_as_tight_as_without_the_field(labelled, reference):
    X, y = payments(4500, (0.1, 0.2, 0.5), 1)
    found = last_estimates(reference, X, "country")
    blind = last_estimates(driftcr.fit(*labelled, ignore=["country"]), X, "country")
    for name, estimate in found.items():
        truth = np.mean(y[(X.country == name) | (name == "__all__")] == "fraud")
        assert estimate.ratios["fraud"] == pytest.approx(truth, abs=0.03)
        assert estimate.trusted
        assert half_width(estimate) < 1.3 * half_width(blind[name])
    unadjusted = last_estimates(replace(reference, levels=()), X, "country")
    assert not any(unadjusted[name].trusted for name in COUNTRIES)


@pytest.mark.parametrize("segment", ["new", ["country", "shop"]])
def test_a_number_and_crossed_fields(reference, segment):
    X, _ = payments(6000, (0.6, 0.3, 0.15) if segment == "new" else (0.3,) * 3, 2)
    X["shop"] = X.index % 2
    for estimate in last_estimates(reference, X, segment).values():
        assert estimate.ratios["fraud"] == pytest.approx(0.33, abs=0.08)
        assert half_width(estimate) < 0.1


def test_classes_that_look_different_in_each_segment():
    offsets = (-1, 0, 1)
    reference = driftcr.fit(*payments(3000, (0.3,) * 3, 3, offsets))
    X, _ = payments(4500, (0.15,) * 3, 4, offsets)
    for estimate in last_estimates(reference, X, "country").values():
        assert estimate.ratios["fraud"] == pytest.approx(0.15, abs=0.04)
        assert estimate.trusted


def test_a_broken_field_is_still_seen(reference):
    X, _ = payments(4500, (0.3,) * 3, 5, offsets=(0, 0, -3))
    found = last_estimates(reference, X, "country")
    assert [found[name].trusted for name in COUNTRIES] == [True, True, False]


def test_labels_are_read_as_their_windows_are(reference):
    embedding = segmented(reference, ["country"]).embedding
    rows = reference.schema.encode(payments(300, (0.3,) * 3, 6)[0]).rows
    read = embedding.with_discriminants(rows)
    sums = embedding.sum_groups(read, np.zeros(300, np.int64), 1)[0]
    assert sums[embedding.blocks["discriminants"]] == pytest.approx(
        read.discriminants.sum(axis=0), rel=1e-4
    )


def test_what_needs_another_fit_is_named(call, reference, tmp_path):
    reference.save(tmp_path / "model.ref")
    payments(300, (0.3,) * 3, 7)[0].to_csv(tmp_path / "events.csv", index=False)
    replay = "replay", "model.ref", "events.csv", "--segment"
    assert "Fit again with --ignore speed." in call(*replay, "speed").stderr
    assert "--ignore new." in call(*replay, "country", "--segment", "new").stderr
    assert "--ignore" not in call(*replay, "country").stderr


def test_a_segmented_monitor_stores_the_reference_as_it_was_fitted(reference, tmp_path):
    reference.save(tmp_path / "fitted.ref")
    (folder := StateFolder(tmp_path)).keep(segmented(reference, ["country"]))
    kept = folder.reference_file(reference.fingerprint)
    assert kept.read_bytes() == (tmp_path / "fitted.ref").read_bytes()


def test_a_field_that_gives_the_class_away_leaves_nothing_to_be_sure_of(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"country": rng.choice(COUNTRIES, 2000), "x": rng.normal(size=2000)})
    driftcr.fit(X, np.where(X.country == "DE", "fraud", "fine")).save(tmp_path / "model.ref")
    estimate = last_estimates(driftcr.load(tmp_path / "model.ref"), X, "country")["DE"]
    assert estimate.upper["fraud"] > 0.95

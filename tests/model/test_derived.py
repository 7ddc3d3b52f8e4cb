import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_recall_fscore_support

import driftcr
from driftcr.errors import InputError
from driftcr.io.results import as_object
from driftcr.model.performance import Confusion, Interval

FIGURES = ("accuracy", "precision", "recall", "f1")


def traffic(count, share, seed=0, names=("fine", "fraud")):
    """The classifier sees `a` and a hint that is no field. Fraud is for larger amounts."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(count) < share
    a, b, hint = rng.normal(size=(3, count)) + np.outer([1.6, 1.0, 0.8], fraud)
    names = np.array(names, object)
    frame = pd.DataFrame(
        {
            "a": a,
            "b": b,
            "price": rng.lognormal(3 + 0.7 * fraud, 1).round(2),
            "said": names[(a + hint / 2 > 1.9).astype(int)],
        }
    )
    return frame, names[fraud.astype(int)]


def truth(frame, labels):
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, frame["said"], labels=["fraud"], zero_division=0
    )
    return {
        "accuracy": np.mean(frame["said"] == labels),
        "precision": precision[0],
        "recall": recall[0],
        "f1": f1[0],
        "amounts": frame["price"][labels == "fraud"].sum(),
    }


def ends(estimate, name):
    found = [getattr(estimate, name + end) for end in ("_lower", "", "_upper")]
    return found if name == "accuracy" else [each["fraud"] for each in found]


@pytest.fixture(scope="module")
def reference():
    return driftcr.fit(*traffic(10_000, 0.1), prediction="said", amount="price")


@pytest.mark.parametrize("share", [0.03, 0.1, 0.4])
def test_figures_follow_a_change_of_mix(reference, share):
    frame, labels = traffic(40_000, share, seed=1)
    estimate, true = reference.estimate(frame), truth(frame, labels)
    for name in FIGURES:
        assert ends(estimate, name)[1] == pytest.approx(true[name], abs=0.04)
    assert estimate.amounts["fraud"] == pytest.approx(true["amounts"], rel=0.1 + 0.004 / share)
    assert sum(estimate.amounts.values()) == pytest.approx(frame["price"].sum())
    assert sum(estimate.counts.values()) == pytest.approx(40_000)


def test_intervals_hold_the_truth_and_are_of_use(reference):
    held, widths = [], []
    for seed in range(60):
        frame, labels = traffic(1500, [0.04, 0.1, 0.3][seed % 3], seed + 1)
        estimate, true = reference.estimate(frame), truth(frame, labels)
        found = {name: ends(estimate, name) for name in true}
        held.append([low <= true[name] <= high for name, (low, _, high) in found.items()])
        widths.append([(high - low) / value for low, value, high in found.values()])
    assert np.mean(held, axis=0).min() >= 0.9
    assert (np.median(widths, axis=0) < [0.05, 0.4, 0.35, 0.3, 0.55]).all()


def test_a_classifier_that_breaks_is_seen_and_moves_no_share(reference):
    frame, labels = traffic(10_000, 0.1, seed=2)
    broken = frame.assign(said="fine")
    estimate = reference.estimate(broken)
    assert estimate.ratios == reference.estimate(frame).ratios
    assert estimate.accuracy == pytest.approx(np.mean(labels == "fine"), abs=0.015)
    assert ends(estimate, "recall") == ends(estimate, "f1") == [0, 0, 0]
    assert ends(estimate, "precision") == [0, 0, 1]


@pytest.mark.parametrize("fault", ["shuffled", "inverted"])
def test_a_new_classifier_gets_no_credit_for_the_old_one(reference, fault):
    frame, labels = traffic(20_000, 0.1, seed=2)
    said = frame["said"].to_numpy()
    frame["said"] = said[::-1] if fault == "shuffled" else np.where(said == "fine", "fraud", "fine")
    estimate, true = reference.estimate(frame), truth(frame, labels)
    for name in FIGURES:
        assert ends(estimate, name)[1] == pytest.approx(true[name], abs=0.04)


def test_an_interval_takes_in_the_best_case_between_the_ends_of_the_share():
    """A flawless classifier names 30%. The share is put at 20%, but may be 10% to 50%."""
    by_class = dict.fromkeys(("chance", "covered", "predicted", "hit"), np.eye(2))
    window = {name: np.array([[0.7, 0.3]]) for name in by_class}
    shares = Interval(*np.array([[[0.8, 0.2]], [[0.5, 0.1]], [[0.9, 0.5]]]))
    found = Confusion(window, by_class, np.array([1e3, 1e3])).intervals(
        np.array([1e4]), shares, np.full((1, 2), 20.0), np.zeros((1, 2))
    )
    assert np.ravel(found["accuracy"]) == pytest.approx([0.9, 0.8, 1.0], abs=0.001)
    assert found["f1"].upper == pytest.approx(1, abs=0.001)


def test_without_the_options_there_are_counts_and_nothing_more(reference):
    frame, labels = traffic(10_000, 0.1)
    plain = driftcr.fit(frame, labels, ignore=["said"])
    estimate = plain.estimate(frame)
    assert estimate.ratios == reference.estimate(frame).ratios
    assert plain.embedding.width == plain.embedding.checked.stop
    assert [getattr(estimate, name) for name in (*FIGURES, "amounts")] == [None] * 5
    assert as_object(estimate)["counts_upper"]["fraud"] == 10_000 * estimate.upper["fraud"]


def test_missing_predictions_are_left_out_and_unknown_ones_are_wrong(reference):
    frame, labels = traffic(20_000, 0.1, seed=3)
    gone = frame["b"] > 0.8
    estimate = reference.estimate(frame.assign(said=frame["said"].mask(gone)))
    true = truth(frame[~gone], labels[~gone])
    assert (estimate.without_prediction, estimate.events) == (gone.sum(), 20_000)
    for name in FIGURES:
        assert ends(estimate, name)[1] == pytest.approx(true[name], abs=0.05)
    odd = frame.assign(said=frame["said"].mask(gone, "review"))
    estimate, true = reference.estimate(odd), truth(odd, labels)
    for name in FIGURES:
        assert ends(estimate, name)[1] == pytest.approx(true[name], abs=0.05)


def test_events_without_the_columns_have_no_figures(reference):
    estimate = reference.estimate(traffic(500, 0.1)[0][["a", "b"]])
    assert (estimate.accuracy, estimate.precision, estimate.amounts) == (None, None, None)
    assert estimate.without_prediction == estimate.without_amount == 500


@pytest.mark.parametrize("spelling", [(False, True), (0.0, 1.0), ("0", "1"), ("false", "TRUE")])
def test_predictions_need_not_be_spelled_as_the_labels(spelling):
    frame, labels = traffic(600, 0.3, names=(0, 1))
    reference = driftcr.fit(frame, labels, "median", prediction="said")
    respelled = frame.assign(said=np.array(spelling, object)[frame["said"].astype(int)])
    assert reference.estimate(respelled) == reference.estimate(frame)
    assert reference.estimate(frame.to_numpy()) == reference.estimate(frame)


def test_refunds_and_gaps_add_up():
    def with_refunds(count, share, seed):
        frame, labels = traffic(count, share, seed)
        luck = np.random.default_rng(seed + 9).random(count)
        frame.loc[(luck < 0.7) & (labels == "fraud") | (luck < 0.1), "price"] *= -1
        return frame.assign(price=frame["price"].mask(luck > 0.9)), labels

    reference = driftcr.fit(*with_refunds(6000, 0.1, 0), amount="price", ignore=["said"])
    frame, labels = with_refunds(30_000, 0.3, 1)
    estimate, true = reference.estimate(frame), truth(frame, labels)["amounts"]
    low, value, high = ends(estimate, "amounts")
    assert low < true < high < 0
    assert value == pytest.approx(true, rel=0.1)
    assert sum(estimate.amounts.values()) == pytest.approx(frame["price"].sum())
    assert estimate.without_amount == frame["price"].isna().sum()


@pytest.mark.parametrize("huge", [1e12, -1e12, 1e300])
def test_a_huge_amount_leaves_nothing_behind(reference, huge):
    frame, _ = traffic(3000, 0.1, seed=4)
    spiked = frame.copy()
    spiked.loc[10, "price"] = huge
    found = []
    for events in (frame, spiked):
        updates = driftcr.Monitor(reference, pane=100, window=1000).update(events)
        found.append([update for update in updates if isinstance(update, driftcr.Estimate)])
    for estimate in found[1]:
        json.dumps(as_object(estimate), allow_nan=False)
    during = found[1][3]
    assert abs(sum(during.amounts.values())) > 9e11 or during.without_amount == 1
    assert ends(found[1][-1], "amounts") == pytest.approx(ends(found[0][-1], "amounts"), rel=1e-6)


def test_a_huge_amount_in_the_reference_does_no_harm():
    frame, labels = traffic(4000, 0.1)
    frame.loc[np.flatnonzero(labels == "fraud")[0], "price"] = 1e9
    reference = driftcr.fit(frame, labels, amount="price", ignore=["said"])
    live, labels = traffic(20_000, 0.2, seed=1)
    true = truth(live, labels)["amounts"]
    assert reference.estimate(live).amounts["fraud"] == pytest.approx(true, rel=0.12)


@pytest.mark.parametrize("labelled", [1.0, 0.2])
def test_late_labels_show_a_loss_that_the_fields_hide(reference, labelled):
    """The fields and the mix stay. The prediction and the amount lose what else they knew."""
    monitor, errors, past = driftcr.Monitor(reference, pane=2000, window=2000), [], []
    for at in range(24):
        frame, labels = traffic(2000, 0.1, seed=at + 1)
        rng = np.random.default_rng(at)
        hint = rng.normal(size=2000) - 2.5 * (labels == "fraud")
        frame["said"] = np.where(frame["a"] + hint / 2 > 1.9, "fraud", "fine")
        frame["price"] = rng.lognormal(3, 1, 2000)
        past.append((frame, labels, np.flatnonzero(rng.random(2000) < labelled)))
        if at >= 4:
            old, classes, rows = past[at - 4]
            monitor.learn(old.iloc[rows], classes[rows], 2000 * (at - 4) + rows)
        (aided,) = (u for u in monitor.update(frame) if isinstance(u, driftcr.Estimate))
        true = truth(frame, labels)
        errors.append(
            [
                [abs(ends(each, name)[1] / true[name] - 1) for name in ("precision", "amounts")]
                for each in (reference.estimate(frame), aided)
            ]
        )
    unaided, aided = np.mean(errors[12:], axis=0)
    assert (aided < 0.6 * unaided).all()


def test_labels_without_the_prediction_leave_its_figures_alone(reference):
    monitor = driftcr.Monitor(reference, pane=2000, window=2000)
    for at in range(8):
        frame, labels = traffic(2000, 0.4, seed=at + 1)
        (aided,) = (u for u in monitor.update(frame) if isinstance(u, driftcr.Estimate))
        monitor.learn(frame.drop(columns="said"), labels, 2000 * at + np.arange(2000))
    assert aided.ratios != reference.estimate(frame).ratios
    assert aided.precision == pytest.approx(reference.estimate(frame).precision, abs=0.015)


def test_many_classes():
    rng = np.random.default_rng(0)
    centres = 1.3 * rng.normal(size=(40, 8))

    def draw(count, mix):
        labels = rng.choice(40, count, p=mix)
        X = centres[labels] + rng.normal(size=(count, 8))
        said = np.square(X[:, None, :6] - centres[:, :6]).sum(axis=2).argmin(axis=1)
        return pd.DataFrame(X).add_prefix("x").assign(said=said), labels

    reference = driftcr.fit(*draw(4000, None), prediction="said")
    frame, labels = draw(20_000, rng.dirichlet(np.full(40, 3)))
    estimate = reference.estimate(frame)
    precision = precision_recall_fscore_support(labels, frame["said"])[0]
    assert estimate.accuracy == pytest.approx(np.mean(frame["said"] == labels), abs=0.02)
    assert np.mean([abs(estimate.precision[str(k)] - precision[k]) for k in range(40)]) < 0.05


def test_the_figures_survive_a_file(reference, tmp_path):
    reference.save(tmp_path / "a.ref")
    frame, _ = traffic(500, 0.2)
    assert driftcr.load(tmp_path / "a.ref").estimate(frame) == reference.estimate(frame)


def test_predictions_on_training_rows_are_suspected(reference):
    frame, labels = traffic(2000, 0.3)
    forest = RandomForestClassifier(10, random_state=0).fit(frame[["a", "b"]], labels)
    leaky = driftcr.fit(
        frame.assign(said=forest.predict(frame[["a", "b"]])), labels, prediction="said"
    )
    assert any("own training rows" in text for text in leaky.describe()["warnings"])
    assert not any("training rows" in text for text in reference.describe()["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": "sad"}, "no prediction column 'sad'.*'said'"),
        ({"prediction": "a"}, "not the classes 'fine', 'fraud'.*not a score"),
        ({"prediction": ["fine"] * 200}, "name of a column"),
        ({"amount": "said"}, "not numbers, such as 'f"),
        ({"amount": "empty"}, "holds no values"),
        ({"prediction": "empty"}, "No labelled row has a prediction"),
    ],
)
def test_a_wrong_column_is_refused(options, message):
    frame, labels = traffic(200, 0.3)
    with pytest.raises(InputError, match=message):
        driftcr.fit(frame.assign(empty=None), labels, **options)

"""Predictions and amounts from files to what people and programs read."""

import json

import pytest

from driftcr.serve.metrics import render_metrics
from tests.support.snapshots import FIGURES, estimate, segment, snapshot
from tests.support.traffic import as_lines, traffic


def enveloped(count, share, seed):
    """The prediction is a boolean beside the event, and the amount is text in its envelope."""
    events, labels = traffic(count, share, seed)
    return [
        {
            "payload": event,
            "model": {"flagged": event["speed"] > 1.5, "version": at % 3},
            "cents": str(100 + at % 50 + 200 * (label == "fraud")),
            "truth": int(label == "fraud"),
        }
        for at, (event, label) in enumerate(zip(events, labels, strict=True))
    ]


@pytest.mark.parametrize("ignore", [[], ["--ignore", "cents"]])
def test_both_are_found_in_an_envelope(call, tmp_path, ignore):
    (tmp_path / "past.jsonl").write_text(as_lines(enveloped(1500, 0.3, 0)))
    live = enveloped(4000, 0.1, 1)
    (tmp_path / "live.jsonl").write_text(as_lines(live))
    unwrap = "--unwrap", "payload"
    options = "--label", "truth", "--prediction", "model.flagged", "--amount", "cents", *ignore
    assert "'model.flagged'" in call("fit", "past.jsonl", *unwrap, *options, "-o", "a.ref").stdout

    found = json.loads(call("estimate", "a.ref", "live.jsonl", *unwrap, "--json").stdout)
    flagged = [event["truth"] for event in live if event["model"]["flagged"]]
    assert found["precision"]["1"] == pytest.approx(sum(flagged) / len(flagged), abs=0.04)
    total = sum(int(event["cents"]) for event in live if event["truth"])
    assert found["amounts"]["1"] == pytest.approx(total, rel=0.08)
    assert ("cents" in found["field_shift"], "model.flagged" in found["field_shift"]) == (
        not ignore,
        False,
    )

    printed = call(
        "replay", "a.ref", "live.jsonl", *unwrap, "--window", "4000", "--report", "a.html"
    )
    for text in (printed.stdout, (tmp_path / "a.html").read_text()):
        assert f"{found['precision']['1']:.1%}" in text
        assert f"{found['accuracy_upper']:.1%}" in text

    (tmp_path / "bare.jsonl").write_text(as_lines(event["payload"] for event in live))
    bare = call("estimate", "a.ref", "bare.jsonl")
    assert "No event has one of the classes in 'model.flagged'" in bare.stderr
    assert "4,000 events have no prediction" in bare.stdout


def test_the_precision_of_a_class_that_is_never_predicted_is_absent():
    never = {
        f"precision{end}": {"fraud": n, "honest": 0.9}
        for end, n in [("", 0), ("_lower", 0), ("_upper", 1)]
    }
    scrape = render_metrics(snapshot(segment(estimate=estimate(**FIGURES | never)))).decode()
    assert 'precision_ratio_upper{class="honest"' in scrape
    assert 'precision_ratio_upper{class="fraud"' not in scrape
    assert 'recall_ratio{class="fraud"' in scrape

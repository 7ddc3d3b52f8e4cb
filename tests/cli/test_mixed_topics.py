"""A stream with several kinds of event, and segments of several fields."""

import json

import pytest

import driftcr
from tests.support.traffic import as_lines, traffic

OPTIONS = ["--json", "--window", "2000", "--warm-up", "4000"]


def alarms_of(result):
    lines = list(map(json.loads, result.stdout.splitlines()))
    return [line for line in lines if line["type"] == "alarm" and line["firing"]], lines


@pytest.fixture
def mixed(tmp_path):
    """After 8,000 payments, every tenth event is a refund: a large amount, and no speed."""

    def write(fraud_share):
        events = traffic(8000, 0.02)[0] + traffic(6000, fraud_share, seed=1)[0]
        events = [event | {"type": "payment"} for event in events]
        events[8000::10] = [{"type": "refund", "amount": 4.0, "channel": "online"}] * 600
        (tmp_path / "events.jsonl").write_text(as_lines(events))
        return "events.jsonl"

    return write


def test_another_kind_of_event_is_a_misfit_that_names_the_field(call, reference_file, mixed):
    alarms, lines = alarms_of(call("replay", reference_file, mixed(0.02), *OPTIONS))
    assert [alarm["kind"] for alarm in alarms] == ["misfit", "unknown"]
    last = [line for line in lines if line["type"] == "estimate"][-1]
    assert not last["trusted"]
    assert max(last["field_shift"], key=last["field_shift"].get) == "speed"
    assert "speed" in call("replay", reference_file, "events.jsonl", *OPTIONS[1:]).stdout


@pytest.mark.parametrize(("fraud_share", "kinds"), [(0.02, set()), (0.2, {"shift"})])
def test_a_filter_skips_it_and_still_hears_a_shift(call, reference_file, mixed, fraud_share, kinds):
    result = call("replay", reference_file, mixed(fraud_share), *OPTIONS, "--where", "type=payment")
    assert {alarm["kind"] for alarm in alarms_of(result)[0]} == kinds
    assert "Skipped 600 events" in result.stderr


def test_segments_are_crossed_alike_by_flags_config_and_python(
    call, reference_file, payments_reference, tmp_path, monkeypatch
):
    events = [e | {"region": "ab"[i % 2]} for i, e in enumerate(traffic(400, 0.3)[0])]
    (tmp_path / "events.jsonl").write_text(as_lines(events))
    (tmp_path / "c.toml").write_text('segment = ["region", "channel"]')

    def replay(*options):
        lines = alarms_of(call("replay", reference_file, "events.jsonl", "--json", *options))[1]
        return {line["segment"]: line["events"] for line in lines}

    monitor = driftcr.Monitor(payments_reference, segment=["region", "channel"])
    expected = {estimate.segment: estimate.events for estimate in monitor.update(events)}
    assert set(expected) == {"__all__", "a/online", "a/shop", "b/online", "b/shop"}
    assert replay("--segment", "region", "--segment", "channel") == expected
    assert replay("--config", "c.toml") == expected
    monkeypatch.setenv("DRIFTCR_SEGMENT", '["region", "channel"]')
    assert replay() == expected

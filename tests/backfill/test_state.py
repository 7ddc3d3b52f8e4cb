"""A daemon goes on from a backfill as if it had read the history itself."""

import json

import pytest

import driftcr
from driftcr.daemon.state_folder import StateFolder
from tests.support.history import FLAGS, OPTIONS, history, shuffled

pytestmark = pytest.mark.filterwarnings("ignore:.* left out as not_finite")

RUN = ["--exit-at-end", "--listen", "127.0.0.1:0", "--results", "results.jsonl", *FLAGS]
# In the midst of the bad afternoon.
CUT = 18_700


def as_lines(events):
    return events.fillna(0).to_json(orient="records", lines=True, date_format="iso")


def readable(grain="ms"):
    return history().query("amount < 99").assign(at=history()["at"].dt.floor(grain))


def assert_went_on(folder, reference, events):
    whole = driftcr.replay(reference, events, **OPTIONS)
    lines = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    alarms = [line for line in lines if line["type"] == "alarm" and line["kind"] == "shift"]
    # They fired in the backfill, and end now.
    assert {(a["segment"], a["firing"]) for a in alarms} == {("us", False), ("__all__", False)}
    ours = [line for line in lines if line["type"] == "estimate" and line["segment"] == "__all__"]
    wanted = whole.estimates.query("segment == '__all__' and class_name == 'fraud'")[-len(ours) :]
    assert [line["events"] for line in ours] == wanted.events.tolist()
    assert [line["ratios"]["fraud"] for line in ours] == pytest.approx(list(wanted.ratio), abs=1e-4)
    checkpoint = StateFolder(folder / "state").read()
    assert checkpoint.summary["events"] == len(events)
    assert not any(checkpoint.summary["rejected"].values())
    assert len(checkpoint.history.series["__all__"]["time"]) > 90


@pytest.mark.parametrize(("grain", "first"), [("ms", 15_000), ("10min", 15_000), ("10min", CUT)])
def test_from_a_file_that_may_overlap(
    call, tmp_path, payments_reference, reference_file, grain, first
):
    events = readable(grain)
    shuffled(events[:CUT]).to_parquet("lake.parquet")
    (tmp_path / "live.jsonl").write_text(as_lines(events[first:]))
    call("replay", reference_file, "lake.parquet", *FLAGS, "--state", "state")
    call("run", reference_file, "--source", "live.jsonl", "--state", "state", *RUN)
    assert_went_on(tmp_path, payments_reference, events)


def test_on_a_topic(call, tmp_path, broker, payments_reference, reference_file):
    events, topic = readable(), broker.create_topic(partitions=2)
    driftcr.replay(payments_reference, shuffled(events[:CUT]), **OPTIONS).save_state("state")
    stamps = events["at"].dt.as_unit("ms").astype("int64")
    for at in range(2):
        payloads = as_lines(events[at::2]).encode().splitlines()
        broker.produce(topic, payloads, partition=at, timestamps_ms=stamps[at::2].tolist())
    call("run", reference_file, "--source", broker.url(topic), "--state", "state", *RUN)
    assert_went_on(tmp_path, payments_reference, events)
    # It began a day before the history's end, and not at the topic's start.
    assert StateFolder(tmp_path / "state").read().summary["skipped"] == pytest.approx(12_000, 0.03)


def test_a_daemons_state_is_left_alone(call, tmp_path, reference_file):
    readable()[:500].to_parquet("lake.parquet")
    (tmp_path / "daemon.toml").write_text('state = "state"\ntime = "at"')
    replay = "replay", reference_file, "lake.parquet", "--config", "daemon.toml"
    call(*replay)
    assert not (tmp_path / "state").exists()
    call(*replay, "--state", "state")
    assert "already holds a state" in call(*replay, "--state", "state", status=2).stderr

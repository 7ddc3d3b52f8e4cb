"""What each release stored must open, whole, for ever. Never rewrite these samples."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import driftcr
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.source import KafkaSource
from driftcr.scaleout.sketch_ids import read_ids
from driftcr.scaleout.sketch_record import decode
from driftcr.storage.state_folder import StateFolder
from tests.formats.samples import SAVED_AT, learn_over, run_over, sketch_of

since_version_2 = pytest.mark.parametrize("samples", ["version-2"], indirect=True)


@pytest.fixture(params=["version-1", "version-2"])
def samples(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def expected(samples):
    return json.loads((samples / "expected.json").read_text())


@pytest.fixture
def lines(samples):
    return gzip.decompress((samples / "events.jsonl.gz").read_bytes()).decode().splitlines(True)


def assert_same_estimate(ours, theirs, within=2e-3):
    """An ordered reference of version 1 now allows for drift in a better way."""
    assert ours["events"] == theirs["events"]
    for key in theirs.keys() & {"ratios", "lower", "upper", "precision", "recall", "recall_lower"}:
        assert ours[key] == pytest.approx(theirs[key], abs=within)
    if "amounts" in theirs:
        assert ours["amounts"] == pytest.approx(theirs["amounts"], rel=10 * within)
    assert ours["misfit"] == pytest.approx(theirs["misfit"], rel=1e-2)


@pytest.mark.parametrize("method", ["auto", "mkl"])
def test_a_reference_gives_the_results_that_it_gave(samples, expected, lines, method):
    reference = driftcr.load(samples / f"{method}.ref")
    estimate = vars(reference.estimate(list(map(json.loads, lines))))
    improved = (samples.name, method) == ("version-1", "auto")
    assert_same_estimate(estimate, expected[method], 2e-3 if improved else 1e-4)
    about = reference.describe()
    for key in ("fingerprint", "method", "ordered", "fields", "classes", "kernels", "warnings"):
        assert about[key] == expected[method]["about"][key]


def test_a_checkpoint_resumes_with_its_sums_baselines_and_alarms(
    samples, expected, lines, tmp_path
):
    (tmp_path / "state").mkdir()
    shutil.copy(samples / "checkpoint", tmp_path / "state")
    for moment, count in (("saved", SAVED_AT), ("resumed", len(lines))):
        about, log = run_over(tmp_path, samples / "auto.ref", lines[:count])
        assert "Resumed" in log
        assert "WARNING" not in log.replace("WARNING The shift alarm", "")
        assert about["events"] == count
        assert "fraud" in about["segments"][0]["shift_alarms"]
        for ours, theirs in zip(about["segments"], expected[moment]["segments"], strict=True):
            assert_same_estimate(ours["estimate"], theirs["estimate"])
            assert ours["baseline"] == pytest.approx(theirs["baseline"], abs=1e-4)


@since_version_2
def test_a_state_folder_resumes_with_its_labels_and_the_ids_that_wait_for_more(
    samples, expected, lines, tmp_path
):
    shutil.copytree(samples / "learning", tmp_path / "state")
    about, log = learn_over(tmp_path, samples / "auto.ref", lines, labelled=SAVED_AT)
    assert "Resumed" in log
    learner = StateFolder(tmp_path / "state").read()["loop"]["tracker"]["learner"]
    assert {name: n for name, n in learner["outcomes"].items() if n} == {"learned": SAVED_AT}
    assert about["segments"][0]["limit_alarms"] == ["fraud>0.3"]
    for ours, theirs in zip(about["segments"], expected["learned"]["segments"], strict=True):
        assert_same_estimate(ours["estimate"], theirs["estimate"])
        assert ours["baseline"] == pytest.approx(theirs["baseline"], abs=1e-4)


@since_version_2
def test_a_sketch_record_holds_what_a_worker_of_today_would_write(samples, lines):
    reference = driftcr.load(samples / "auto.ref")
    header, sums, times = decode((samples / "record.sketch").read_bytes())
    todays_header, todays_sums, todays_times = sketch_of(reference, lines)
    assert (header.recipe, header.end) == (todays_header.recipe, todays_header.end)
    assert (sums.segments, times.tolist()) == (todays_sums.segments, todays_times.tolist())
    np.testing.assert_allclose(sums.sums, todays_sums.sums, rtol=1e-3, atol=1e-3)
    todays_ids = todays_header.extras["ids"]
    ids = read_ids(header.extras["ids"], reference, todays_ids["readings"].shape[1])
    assert ids.keys.tolist() == todays_ids["keys"].tolist()
    np.testing.assert_allclose(ids.readings, todays_ids["readings"], rtol=1e-3, atol=1e-3)


def test_a_kafka_position_of_version_1_is_kept():
    position = {"topic": "events", "topic_id": "A" * 22, "first_partitions": 1, "offsets": {"0": 7}}
    source = KafkaSource("kafka://127.0.0.1:1/events", KafkaOptions())
    source.seek(position)
    assert source.position() == position


def test_inspect_reads_a_checkpoint_that_no_newer_daemon_has_touched(samples, call, tmp_path):
    shutil.copy(samples / "checkpoint", tmp_path)
    said = call("inspect", tmp_path).stdout
    assert f"{SAVED_AT:,} events counted" in said
    assert "shift of fraud" in said

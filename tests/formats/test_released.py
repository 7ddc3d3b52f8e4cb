"""What each release stored must open, whole, for ever. Never rewrite these samples."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import driftcr
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.source import KafkaSource
from tests.formats.samples import SAVED_AT, run_over


@pytest.fixture(params=["version-1"])
def samples(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def expected(samples):
    return json.loads((samples / "expected.json").read_text())


@pytest.fixture
def lines(samples):
    return gzip.decompress((samples / "events.jsonl.gz").read_bytes()).decode().splitlines(True)


def assert_same_estimate(ours, theirs, within=2e-3):
    """An ordered reference, such as auto.ref, now allows for drift in a better way."""
    assert ours["events"] == theirs["events"]
    for key in ("ratios", "lower", "upper"):
        assert ours[key] == pytest.approx(theirs[key], abs=within)
    assert ours["misfit"] == pytest.approx(theirs["misfit"], rel=1e-2)


@pytest.mark.parametrize("method", ["auto", "mkl"])
def test_a_reference_gives_the_results_that_it_gave(samples, expected, lines, method):
    reference = driftcr.load(samples / f"{method}.ref")
    estimate = vars(reference.estimate(list(map(json.loads, lines))))
    assert_same_estimate(estimate, expected[method], 2e-3 if method == "auto" else 1e-4)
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

"""A broker that is away, and a client that is stuck, on both clients."""

import gc
from pathlib import Path

import pytest

from driftcr.io.kafka.client import Fetched
from driftcr.io.kafka.options import CHOICES, KafkaOptions
from driftcr.io.kafka.source import KafkaSource, Timing
from tests.support.broker import free_port
from tests.support.daemon import wait_for
from tests.support.kafka_reading import numbered, read, read_until, read_until_down

IMPATIENT = Timing(timeout_s=1, probe_every_s=0.05, stall_probes=5)


@pytest.fixture
def sources(broker):
    """One for each client, so that they share an outage. They have read three records."""
    topic = broker.create_topic()
    broker.produce(topic, numbered(0, 3))
    both = [
        KafkaSource(broker.url(topic), KafkaOptions(client=client), timing=IMPATIENT)
        for client in CHOICES["client"]
    ]
    for source in both:
        read(source, 3)
    yield both
    for source in both:
        source.close()


def assert_goes_down(sources):
    for source in sources:
        assert not read_until_down(source)
        source.commit(source.position())
        assert not source.status().caught_up
        assert source.position()["offsets"] == {"0": 3}


def assert_resumes(broker, sources):
    broker.produce(sources[0].status().topic, numbered(3, 6))
    for source in sources:
        assert read(source, 3) == numbered(3, 6)
        assert source.status().problem is None
        assert source.status().incidents["offsets_lost"] == 0


def test_a_broker_that_keeps_its_connections_and_says_nothing(broker, sources):
    with broker.frozen():
        assert_goes_down(sources)
    assert_resumes(broker, sources)


def test_lag_without_progress_rebuilds_the_consumer(broker, sources, monkeypatch, caplog):
    broker.produce(sources[0].status().topic, numbered(3, 6))
    for source in sources:
        # No broker can be made to cause a client's bug, so the real reader is jammed by hand.
        monkeypatch.setattr(source._link.reader, "fetch", lambda _: Fetched([], {}, {}))
        before = source.status().incidents["consumer_stalled"]
        assert read(source, 3) == numbered(3, 6)
        assert source.status().incidents["consumer_stalled"] > before
    assert "make no progress" in caplog.text


def test_a_held_partition_is_not_a_stall(broker, sources):
    broker.produce(sources[0].status().topic, numbered(3, 6))
    for source in sources:
        source.hold_back({0})
        before = source.status().incidents
        read_until(source, lambda _, status: status.lag == {0: 3})
        for _ in range(2 * IMPATIENT.stall_probes):
            assert not source.poll(IMPATIENT.probe_every_s)
        assert source.status().incidents == before


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs Linux's /proc")
def test_a_long_outage_leaks_no_threads_or_sockets(open_source, monkeypatch, request):
    def held():
        return sum(len(list(Path("/proc/self", kind).iterdir())) for kind in ("task", "fd"))

    # As in a daemon with nothing to do, the collector does not run by itself.
    gc.disable()
    request.addfinalizer(gc.enable)
    monkeypatch.setattr("driftcr.io.kafka.source._LAST_RETRY_S", 0)
    source = open_source(f"kafka://127.0.0.1:{free_port()}/events", timeout_s=0.05)
    read_until_down(source, "no usable answer from Kafka")
    before = held()
    for _ in range(20):
        assert source.poll(0) == []
    wait_for(lambda: held() <= before + 5, 30, "threads and sockets to be closed")

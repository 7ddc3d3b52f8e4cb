"""The plain writer, on both clients."""

from contextlib import closing

import pytest

from driftcr.io.kafka.options import CHOICES, KafkaOptions
from driftcr.io.kafka.writer import KafkaWriter
from tests.support.daemon import wait_for
from tests.support.kafka_reading import numbered, read


@pytest.fixture
def open_writer(broker, client, request):
    def open_one(topic, **limits):
        writer = KafkaWriter(broker.url(topic), KafkaOptions(client=client), **limits)
        request.addfinalizer(writer.close)
        return writer

    return open_one


def test_what_is_sent_through_an_outage_arrives(broker, open_writer, open_source):
    topic = broker.create_topic()
    writer = open_writer(topic, timeout_s=1)
    assert writer.send(b"key", b"0")
    assert writer.flush(90)
    with broker.frozen():
        assert all(writer.send(b"key", value) for value in numbered(1, 2500))
        assert not writer.flush(0.1)
        assert "no usable answer" in wait_for(lambda: writer.problem, 60)
    assert writer.flush(90)
    assert writer.problem is None
    assert list(dict.fromkeys(read(open_source(broker.url(topic)), 2500))) == numbered(0, 2500)


def test_the_buffer_is_bounded_and_a_missing_topic_is_waited_for(broker, open_writer, open_source):
    topic = broker.create_topic() + "x"
    writer = open_writer(topic, max_bytes=2500)
    assert [writer.send(b"", b"x" * 1000) for _ in range(3)] == [True, True, False]
    wait_for(lambda: "does not exist" in writer.problem, 60)
    broker.create_topic(topic)
    assert writer.flush(90)
    assert writer.send(b"", b"x" * 1000)
    assert writer.flush(90)
    assert len(read(open_source(broker.url(topic)), 3)) == 3


def test_a_record_that_no_broker_would_take_is_refused_at_once(broker, open_writer):
    writer = open_writer(broker.create_topic())
    assert not writer.send(b"", b"x" * 1_000_000)
    assert writer.send(b"", b"x" * 980_000)
    assert writer.flush(90)


def test_a_key_has_one_partition_on_both_clients(broker):
    topics = {client: broker.create_topic(partitions=5) for client in CHOICES["client"]}
    for client, topic in topics.items():
        with closing(KafkaWriter(broker.url(topic), KafkaOptions(client=client))) as writer:
            for key in numbered(0, 200):
                writer.send(key, b"")
            assert writer.flush(90)
    first, second = (broker.end_offsets(topic, 5) for topic in topics.values())
    assert first == second
    assert min(first.values()) > 0

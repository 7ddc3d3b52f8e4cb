"""`--results` on the real broker."""

import json
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from driftcr.io.kafka.options import CHOICES, KafkaOptions
from driftcr.io.kafka.results import ResultsTopic
from driftcr.io.sinks import Sink
from driftcr.stream.view import Alarm
from tests.support.daemon import Daemon, run_driftcr, wait_for
from tests.support.traffic import as_lines, with_shift

ROWS = ["--pane", "100", "--window", "1000", "--name", "pay"]


def records_of(broker, topic):
    consumer = Consumer(broker.client_settings() | {"group.id": "test"})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    records = consumer.consume(broker.end_offsets(topic, 1)[0], timeout=60)
    consumer.close()
    return [(record.key(), json.loads(record.value())) for record in records]


def times_in(broker, topic):
    return [result["time"] for _, result in records_of(broker, topic)]


def alarms(times, segment="eu"):
    return [Alarm("shift", True, "fraud", segment, time, 0.1, 0.2) for time in times]


def delivered(sink):
    return wait_for(lambda: sink.flush(1), 90)


@pytest.fixture
def open_sink(broker, client, request):
    def open_one(topic, **limits):
        sink = Sink(ResultsTopic(broker.url(topic), KafkaOptions(client=client), **limits), "pay")
        request.addfinalizer(sink.close)
        return sink

    return open_one


def test_what_is_written_through_an_outage_arrives(broker, open_sink, monkeypatch):
    monkeypatch.setattr("driftcr.io.sinks.STUCK_AFTER_S", 1)
    topic = broker.create_topic()
    sink = open_sink(topic, timeout_s=1)
    sink.write(alarms([0]))
    assert delivered(sink)
    with broker.frozen():
        sink.write(alarms(range(1, 2500)))
        assert not sink.flush(0.1)
        wait_for(lambda: "no usable answer" in (sink.problem or ""))
    assert delivered(sink)
    assert (sink.problem, sink.refused) == (None, 0)
    assert list(dict.fromkeys(times_in(broker, topic))) == list(range(2500))


def test_a_low_size_limit_costs_only_the_results_that_are_over_it(broker, open_sink, caplog):
    topic = broker.create_topic(settings={"max.message.bytes": 5000})
    sink = open_sink(topic)
    over_the_topics, over_the_clients = alarms([-1], "x" * 5000), alarms([-2], "x" * 600_000)
    sink.write(alarms(range(60)) + over_the_topics + over_the_clients + alarms(range(60, 200)))
    assert delivered(sink)
    assert sorted(times_in(broker, topic)) == list(range(200))
    assert sink.refused == caplog.text.count("is left out") == 2


def test_no_two_results_share_a_key_and_each_key_has_one_partition(broker):
    at_once = [
        Alarm("limit", firing, "fraud", "eu", time, 0.1, 0.3, limit=limit)
        for time in range(50)
        for limit in ("fraud>0.1", "fraud>0.2")
        for firing in (True, False)
    ]
    found = []
    for client in CHOICES["client"]:
        topic = broker.create_topic(partitions=2)
        destination = ResultsTopic(broker.url(topic), KafkaOptions(client=client))
        with closing(Sink(destination, "pay")) as sink:
            sink.write(at_once)
            assert delivered(sink)
        found.append([key for key, _ in records_of(broker, topic)])
    assert found[0] == found[1]
    assert 50 < len(found[0]) == len(set(found[0])) < 150


def test_results_outlast_a_missing_topic_and_a_kill(broker, client, reference_file, tmp_path):
    events, topic = tmp_path / "events.jsonl", f"results-{client}"
    events.write_text(as_lines(with_shift(3000, 2000)[0]))
    flags = [*ROWS, "--source", events, "--state", tmp_path / "state", "--kafka-client", client]
    flags += ["--results", broker.url(topic), "--checkpoint-every", "0.1s"]
    with Daemon(reference_file, *flags) as daemon:
        daemon.wait_for_value("driftcr_shift_alarm", 1, class_="fraud")
        wait_for(lambda: daemon.value("driftcr_checkpoint_failures_total"))
        daemon.wait_for_log("Results are waiting for .* does not exist")
    broker.create_topic(topic)
    run_driftcr("run", reference_file, *flags, "--listen", "127.0.0.1:0", "--exit-at-end")

    replayed = run_driftcr("replay", reference_file, events, *ROWS, "--json").stdout.splitlines()
    found = dict(records_of(broker, topic))
    assert list(found.values()) == list(map(json.loads, replayed))
    assert next(iter(found)) == b'{"monitor":"pay","segment":"__all__","time":100}'
    assert sum(result["type"] == "alarm" for result in found.values()) >= 2

"""`--results` on the real broker."""

import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from tests.support.daemon import Daemon, run_driftcr, wait_for
from tests.support.traffic import as_lines, with_shift

ROWS = ["--pane", "100", "--window", "1000", "--name", "pay"]


def records_of(broker, topic):
    consumer = Consumer(broker.client_settings() | {"group.id": "test"})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    records = consumer.consume(broker.end_offsets(topic, 1)[0], timeout=60)
    consumer.close()
    return {record.key(): json.loads(record.value()) for record in records}


def test_results_outlast_a_missing_topic_and_a_kill(broker, client, reference_file, tmp_path):
    events, topic = tmp_path / "events.jsonl", f"results-{client}"
    events.write_text(as_lines(with_shift(3000, 2000)[0]))
    flags = [*ROWS, "--source", events, "--state", tmp_path / "state", "--kafka-client", client]
    flags += ["--results", broker.url(topic), "--checkpoint-every", "0.1s"]
    with Daemon(reference_file, *flags) as daemon:
        daemon.wait_for_value("driftcr_shift_alarm", 1, class_="fraud")
        wait_for(lambda: daemon.value("driftcr_checkpoint_failures_total"))
        assert "Results are waiting" in daemon.logs
    broker.create_topic(topic)
    run_driftcr("run", reference_file, *flags, "--listen", "127.0.0.1:0", "--exit-at-end")

    replayed = run_driftcr("replay", reference_file, events, *ROWS, "--json").stdout.splitlines()
    found = records_of(broker, topic)
    assert list(found.values()) == list(map(json.loads, replayed))
    assert next(iter(found)) == b'{"monitor":"pay","segment":"__all__","time":100}'
    assert sum(result["type"] == "alarm" for result in found.values()) >= 2

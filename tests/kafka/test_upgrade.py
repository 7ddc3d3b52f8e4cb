"""A daemon goes on from the state that 2.0 left, on topics of events and of labels."""

import shutil
from dataclasses import replace

from driftcr.storage import formats
from driftcr.storage.container import pack
from tests.formats.samples import LABELLED_AT, LEARNING, SAVED_AT
from tests.formats.test_released import HERE, as_written, lines_of
from tests.support.daemon import Daemon
from tests.support.kafka_traffic import spread

RECORDS = [line.encode() for line in lines_of("version-2")]


def test_it_resumes_with_its_offsets_alarms_and_waiting_ids(broker, tmp_path):
    state = shutil.copytree(HERE / "version-2/kafka", tmp_path / "state")
    old = as_written(formats.CHECKPOINT, state / "checkpoint")
    urls = {}
    for name, read in (("events", SAVED_AT), ("labels", LABELLED_AT)):
        position = old["loop"]["feeds"][name]["position"]
        assert sum(position["offsets"].values()) == read
        # The broker draws a topic's id, so the sample's cannot be had again.
        position["topic_id"] = None
        spread(broker, broker.create_topic(position["topic"], partitions=2), RECORDS[:read], 2)
        urls[name] = broker.url(position["topic"])
    (state / "checkpoint").write_bytes(b"".join(pack(replace(formats.CHECKPOINT, version=2), old)))

    flags = [urls["labels"] if flag == "labels.jsonl" else flag for flag in LEARNING]
    flags += ["--source", urls["events"], "--state", state, "--grace", "60s"]
    with Daemon(HERE / "version-2/auto.ref", *flags) as daemon:
        daemon.wait_for_value("driftcr_source_up", 1)
        assert daemon.value("driftcr_events_total") == SAVED_AT
        assert daemon.value("driftcr_shift_alarm", segment="__all__", class_="fraud") == 1
        spread(broker, "released-events", RECORDS[SAVED_AT:], 2)
        # Their events were read by 2.0, and their panes are closed.
        spread(broker, "released-labels", RECORDS[LABELLED_AT:2000], 2)
        daemon.wait_for_value("driftcr_events_total", len(RECORDS))
        daemon.wait_for_value("driftcr_labels_total", 2000, outcome="learned")
        assert daemon.value("driftcr_labels_total", outcome="repeated") == 0
        assert daemon.value("driftcr_incidents_total") == 0
        assert daemon.stop() == 0

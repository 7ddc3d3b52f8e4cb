import dataclasses

import pytest

from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.source import KafkaSource
from tests.support.kafka_reading import QUICK, numbered
from tests.support.secure_broker import secure_broker


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secure-kafka")) as broker:
        broker.produce(broker.create_topic("events"), numbered(0, 3))
        yield broker


@pytest.fixture
def open_source(client):
    """Opens sources on each client in turn, and closes them after the test."""
    opened = []

    def open_one(url, position=None, *, to_end=False, timeout_s=QUICK.timeout_s, **options):
        timing = dataclasses.replace(QUICK, timeout_s=timeout_s)
        options = KafkaOptions(**{"client": client} | options)
        opened.append(KafkaSource(url, options, to_end=to_end, timing=timing))
        opened[-1].seek(position)
        return opened[-1]

    yield open_one
    for source in opened:
        source.close()

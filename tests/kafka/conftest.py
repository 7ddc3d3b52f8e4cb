import dataclasses

import pytest

from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.source import KafkaSource
from tests.support.kafka_reading import QUICK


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

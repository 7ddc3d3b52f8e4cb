"""Several monitors on one consumer of the real broker."""

import pytest

from driftcr.io.kafka import shared
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.shared import SharedTopic, Tap
from driftcr.io.kafka.source import KafkaSource
from tests.support.daemon import wait_for
from tests.support.kafka_reading import QUICK, numbered
from tests.support.kafka_traffic import spread

PARTITIONS = 3


class Readers:
    """Taps of one topic, and all that each has been given."""

    def __init__(self, broker, client):
        self.broker, self.name = broker, broker.create_topic(partitions=PARTITIONS)
        options = KafkaOptions(client=client)
        self.topic = SharedTopic(lambda: KafkaSource(broker.url(self.name), options, timing=QUICK))
        self.read, self.written = {}, 0

    def add(self, position=None, having=()):
        tap = Tap(self.topic)
        tap.seek(position)
        self.read[tap] = list(having)
        return tap

    def restart(self, tap):
        tap.close()
        return self.add(tap.position(), self.read.pop(tap))

    def write(self, count):
        spread(self.broker, self.name, numbered(self.written, self.written + count), PARTITIONS)
        self.written += count

    def catch_up(self, *taps, consumers=None):
        def level():
            for tap in taps:
                self.read[tap] += [record for chunk in tap.poll(0.01) for record in chunk.records]
                tap.hold_back(())
            done = all(len(self.read[tap]) >= self.written for tap in taps)
            return done and consumers in (None, len(self.topic.consumers))

        wait_for(level)
        for tap in taps:
            assert sorted(map(int, self.read[tap])) == list(range(self.written))
            assert sum(tap.position()["offsets"].values()) == self.written


@pytest.fixture
def readers(broker, client, monkeypatch):
    monkeypatch.setattr(shared, "_MOST_WAITING", 600)
    monkeypatch.setattr(shared, "_STAY_ALONE_S", 0)
    monkeypatch.setattr(shared, "_STALL_S", 0.1)
    readers = Readers(broker, client)
    yield readers
    for tap in readers.read:
        tap.close()
    assert not readers.topic.consumers


def test_one_that_falls_behind_or_comes_later_gets_every_record_once(readers):
    quick, slow = readers.add(), readers.add()
    readers.write(300)
    readers.catch_up(quick, slow)
    assert len(readers.topic.consumers) == 1
    for _ in range(3):
        readers.write(500)
        readers.catch_up(quick)
    assert slow not in readers.topic.consumers[0].waiting
    readers.catch_up(quick, slow, readers.add(), consumers=1)
    readers.write(300)
    readers.catch_up(*readers.read)


def test_one_that_is_ahead_of_the_consumer_it_joins_skips_what_it_has_counted(readers):
    behind, ahead = readers.add(), readers.add()
    readers.write(90)
    readers.catch_up(behind, ahead)
    readers.write(200)
    readers.catch_up(ahead)
    ahead.close()
    behind = readers.restart(behind)
    ahead = readers.restart(ahead)
    assert len(readers.topic.consumers) == 2
    readers.catch_up(ahead, consumers=1)
    readers.write(100)
    readers.catch_up(behind, readers.restart(ahead), consumers=1)


def test_one_that_holds_a_partition_back_does_not_hold_it_from_the_others(readers):
    free, holding = readers.add(), readers.add()
    readers.write(30)
    readers.catch_up(free, holding)
    holding.hold_back([0])
    # A fetch that was under way may bring the first of these.
    for _ in range(3):
        readers.write(30)
        readers.catch_up(free)
    assert holding not in readers.topic.consumers[0].waiting
    readers.catch_up(free, holding, consumers=1)

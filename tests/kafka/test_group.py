"""Kafka's fencing and the group's offsets, as a worker relies on them, on both clients."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from driftcr.io.kafka.group import Group
from driftcr.io.kafka.options import KafkaOptions
from tests.support.daemon import wait_for
from tests.support.kafka_reading import numbered, read


@pytest.fixture
def topics(broker):
    return broker.create_topic(partitions=2), broker.create_topic()


@pytest.fixture
def new_member(broker, topics, client):
    settings = {"heartbeat.interval.ms": 100}
    options = KafkaOptions(client=client, group=uuid.uuid4().hex, settings=settings)
    return lambda: closing(Group(*map(broker.url, topics), options, "same", to_end=False))


def claim_of(group):
    return wait_for(lambda: group.claim(0.1), 150, "a claim")


def publish(group, claim, value):
    records = {partition: [value] for partition in claim.assignment.partitions}
    return group.publish(records, claim.source.position())


def test_a_claim_that_a_rebalance_has_overtaken_publishes_nothing(
    broker, topics, new_member, open_source
):
    broker.produce(topics[0], numbered(0, 4), partition=[0, 1] * 2)
    with new_member() as first, new_member() as second, ThreadPoolExecutor(1) as other_thread:
        stale = claim_of(first)
        read(stale.source, 4)
        joining = other_thread.submit(claim_of, second)
        # Keeps its place in the group without noticing, as between a check and a commit.
        wait_for(lambda: first._member.assignment() and joining.done(), 150)
        assert not publish(first, stale, b"stale")
        assert claim_of(first) is not stale
        fresh = joining.result()
        assert len(read(fresh.source, 2)) == 2
        assert publish(second, fresh, b"fresh")
    assert read(open_source(broker.url(topics[1])), 1) == [b"fresh"]


def test_a_worker_that_is_fenced_inside_a_transaction_joins_again(
    broker, topics, new_member, open_source
):
    broker.produce(topics[0], numbered(0, 4))
    with new_member() as group:
        claim = claim_of(group)
        read(claim.source, 4)

        class Paused(list):
            """The writer goes through its records after it has begun the transaction."""

            def __iter__(self):
                broker.producer(transactional_id=group._transactional_id).init_transactions()
                return super().__iter__()

        write = group._writer.write
        group._writer.write = lambda records, *rest: write(Paused(records), *rest)
        assert not publish(group, claim, b"fenced")
        claim = claim_of(group)
        assert read(claim.source, 4) == numbered(0, 4)
        assert publish(group, claim, b"fresh")
    assert read(open_source(broker.url(topics[1])), 2) == [b"fresh"] * 2


def test_a_new_owner_waits_for_the_outcome_of_an_open_transaction(broker, topics, new_member):
    broker.produce(topics[0], numbered(0, 4))
    with new_member() as group, ThreadPoolExecutor(1) as other_thread:
        producer = broker.producer(transactional_id=uuid.uuid4().hex)
        producer.init_transactions()
        producer.begin_transaction()
        with closing(Consumer(broker.client_settings() | {"group.id": group.name})) as former:
            proof = former.consumer_group_metadata()
            producer.send_offsets_to_transaction([TopicPartition(topics[0], 0, 3)], proof)
        claiming = other_thread.submit(claim_of, group)
        # The writer is started once the partitions are assigned, just before offsets are asked for.
        wait_for(lambda: group._writer or claiming.done(), 150)
        with pytest.raises(TimeoutError):
            claiming.result(1)
        producer.commit_transaction()
        assert read(claiming.result().source, 1) == [b"3"]


def test_a_partition_keeps_its_route_when_the_sink_grows(broker, topics, new_member):
    with new_member() as group:
        claim = claim_of(group)
        read(claim.source, 0)
        assert publish(group, claim, b"before")
    broker.add_partitions(topics[1], 4)
    broker.add_partitions(topics[0], 3)
    with new_member() as group:
        assert claim_of(group).sink_partitions == {0: 0, 1: 0, 2: 2}


def test_records_of_the_largest_size_get_through(broker, topics, new_member, open_source):
    values = [random.Random(i).randbytes(950_000) for i in range(3)]
    with new_member() as group:
        claim = claim_of(group)
        read(claim.source, 0)
        assert group.publish({0: values}, claim.source.position())
    assert read(open_source(broker.url(topics[1])), 3) == values

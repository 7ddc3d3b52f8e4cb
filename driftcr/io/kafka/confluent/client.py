"""Reading a topic, group membership and transactions with confluent-kafka."""

from collections.abc import Collection, Mapping, Sequence
from itertools import filterfalse
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
    admin,
)

from driftcr.io.kafka.client import (
    GROUP_METADATA_AGE_MS,
    MAX_POLL_RECORDS,
    Admin,
    Assignment,
    ClientError,
    Commit,
    Fetched,
    Member,
    Reader,
    Topic,
    Writer,
    microseconds,
    within,
)
from driftcr.io.kafka.confluent.connection import Connection, client_settings
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.source import Chunk

_JOIN_WAIT_S = 0.2
_OFFSET_SPEC: Any = admin.OffsetSpec  # type: ignore[attr-defined]
# The reader is in a group only because the library insists; the probes judge the connection.
_HARMLESS = (
    "GROUP_AUTHORIZATION_FAILED",
    "_TRANSPORT",
    "UNKNOWN_TOPIC_OR_PART",
    "_UNKNOWN_PARTITION",
)


class ConfluentClient:
    def __init__(self, address: Address, options: KafkaOptions, timeout_s: float) -> None:
        self._settings = client_settings(address, options) | {"group.id": options.group}
        self._options = options
        self._topic = address.topic
        self._timeout_s = timeout_s

    def admin(self) -> Admin:
        return _Admin(
            self._open(admin.AdminClient), self._topic, self._options.group, self._timeout_s
        )

    def reader(self, offsets: Mapping[int, int]) -> Reader:
        return _Reader(self._open(Consumer), self._topic, offsets)

    def member(self, client_id: str) -> Member:
        own = {"client.id": client_id, "topic.metadata.refresh.interval.ms": GROUP_METADATA_AGE_MS}
        return _Member(self._open(Consumer, own), self._topic, self._timeout_s)

    def writer(self, transactional_id: str, source_topic: str) -> Writer:
        link = self._open(Producer, {"transactional.id": transactional_id})
        timeout_s = int(self._settings["transaction.timeout.ms"]) / 1000
        return _Writer(link, self._topic, source_topic, timeout_s)

    def _open(self, kind: Any, settings: Mapping[str, object] | None = None) -> Connection:
        return Connection(kind, {**self._settings, **(settings or {})}, self._options)


class _Admin:
    def __init__(self, link: Connection, topic: str, group: str, timeout_s: float) -> None:
        self._link = link
        self._topic = topic
        self._group = group
        self._timeout_s = timeout_s

    def topic(self) -> Topic:
        answer = self._link.api.describe_topics(TopicCollection([self._topic]))[self._topic]
        found = self._link.result(answer, self._timeout_s)
        halves = (
            found.topic_id.get_most_significant_bits(),
            found.topic_id.get_least_significant_bits(),
        )
        topic_id = "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else None
        return Topic(topic_id, len(found.partitions))

    def topic_names(self) -> list[str]:
        with self._link.explained():
            return list(self._link.api.list_topics(timeout=self._timeout_s).topics)

    def first_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(partitions, _OFFSET_SPEC.earliest())

    def end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(partitions, _OFFSET_SPEC.latest())

    def offsets_at(self, partitions: Collection[int], time_ms: int) -> dict[int, int]:
        found = self._offsets(partitions, _OFFSET_SPEC.for_timestamp(time_ms))
        return {partition: at for partition, at in found.items() if at >= 0}

    def commit(self, offsets: Mapping[int, int]) -> None:
        commits = [TopicPartition(self._topic, p, at) for p, at in offsets.items()]
        request = [ConsumerGroupTopicPartitions(self._group, commits)]
        answer = self._link.api.alter_consumer_group_offsets(request)[self._group]
        for commit in self._link.result(answer, self._timeout_s).topic_partitions:
            if commit.error:
                raise ClientError(commit.error.str())

    def group_members(self) -> set[str]:
        answer = self._link.api.describe_consumer_groups([self._group])[self._group]
        return {member.client_id for member in self._link.result(answer, self._timeout_s).members}

    def close(self) -> None:
        # An admin client has no close(): it ends with its last reference.
        self._link.api = None

    def _offsets(self, partitions: Collection[int], which: object) -> dict[int, int]:
        asked = {TopicPartition(self._topic, p): which for p in partitions}
        if not asked:
            return {}
        answers = self._link.api.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED)
        return {
            at.partition: self._link.result(answer, self._timeout_s).offset
            for at, answer in answers.items()
        }


class _Reader:
    def __init__(self, link: Connection, topic: str, offsets: Mapping[int, int]) -> None:
        self._link = link
        self._topic = topic
        self._offsets = dict(offsets)
        self._paused = frozenset(offsets)

    def fetch(self, timeout_s: float) -> Fetched:
        consumer = self._link.api
        with self._link.explained():
            messages = consumer.consume(MAX_POLL_RECORDS, timeout_s)
            chunks = _chunks(self._without_notices(messages))
            for chunk in chunks:
                self._advance(chunk.partition, chunk.places[-1] + 1)
            keys = consumer.position(self._keys(self._offsets.keys() - self._paused))
            for key in keys:
                self._advance(key.partition, key.offset)
            highs = {k.partition: consumer.get_watermark_offsets(k, cached=True)[1] for k in keys}
        return Fetched(chunks, dict(self._offsets), highs)

    def pause(self, partitions: frozenset[int]) -> None:
        # pause() forgets the start offset of a partition that has yet to yield a record.
        with self._link.explained():
            if stopping := partitions - self._paused:
                self._link.api.incremental_unassign(self._keys(stopping))
            if starting := self._paused - partitions:
                self._link.api.incremental_assign(self._keys(starting))
        self._paused = partitions

    def close(self) -> None:
        self._link.api.close()

    def _keys(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, p, self._offsets[p]) for p in partitions]

    def _advance(self, partition: int, offset: int) -> None:
        self._offsets[partition] = max(self._offsets[partition], offset)

    def _without_notices(self, messages: list[Any]) -> list[Any]:
        """Errors and ends of partitions arrive among the records."""
        notices = list(filter(Message.error, messages))
        for notice in notices:
            error = notice.error()
            if error.code() == KafkaError._PARTITION_EOF:
                self._advance(notice.partition(), notice.offset())
            elif error.name() not in _HARMLESS:
                raise self._link.explain(error)
        return list(filterfalse(Message.error, messages)) if notices else messages


def _chunks(messages: list[Any]) -> list[Chunk]:
    """Split by partition, with no Python code run for each record."""
    count = len(messages)
    partitions = np.fromiter(map(Message.partition, messages), np.int64, count)
    if (partitions[1:] < partitions[:-1]).any():
        order = np.argsort(partitions, kind="stable")
        messages, partitions = list(itemgetter(*order.tolist())(messages)), partitions[order]
    values: list[Any] = list(map(Message.value, messages))
    offsets: list[Any] = list(map(Message.offset, messages))
    times_ms = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, count)
    times_us = microseconds(times_ms)
    starts = np.flatnonzero(np.diff(partitions, prepend=-1)).tolist()
    return [
        Chunk(values[start:end], offsets[start:end], int(partitions[start]), times_us[start:end])
        for start, end in zip(starts, [*starts[1:], count], strict=False)
    ]


class _Member:
    def __init__(self, link: Connection, topic: str, timeout_s: float) -> None:
        self._link = link
        self._topic = topic
        self._timeout_s = timeout_s
        self._assignment: Assignment | None = None
        link.api.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def assignment(self) -> Assignment | None:
        with self._link.explained():
            notice = self._link.api.poll(0 if self._assignment else _JOIN_WAIT_S)
        if notice is not None:
            raise self._link.explain(notice.error())
        return self._assignment

    def commits(self, partitions: Collection[int]) -> dict[int, Commit]:
        keys = [TopicPartition(self._topic, p) for p in partitions]
        with self._link.explained():
            found = self._link.api.committed(keys, timeout=self._timeout_s)
        for key in found:
            if key.error:
                raise self._link.explain(key.error)
        return {k.partition: Commit(k.offset, k.metadata or "") for k in found if k.offset >= 0}

    def close(self) -> None:
        self._link.api.close()

    def _on_assign(self, consumer: Any, keys: list[TopicPartition]) -> None:
        # The partitions are this member's in the group, but another consumer fetches them.
        consumer.assign([])
        partitions = frozenset(key.partition for key in keys)
        self._assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def _on_revoke(self, *_: object) -> None:
        self._assignment = None


class _Writer:
    def __init__(self, link: Connection, topic: str, source_topic: str, timeout_s: float) -> None:
        self._link = link
        self._topic = topic
        self._source_topic = source_topic
        self._timeout_s = timeout_s
        with link.explained():
            link.api.init_transactions(timeout_s)
            # Or the first record waits a second for the library to look the topic up.
            link.api.list_topics(topic, timeout=timeout_s)

    def write(
        self,
        records: Sequence[tuple[int, bytes]],
        commits: Mapping[int, Commit],
        assignment: Assignment,
    ) -> None:
        producer = self._link.api
        offsets = [TopicPartition(self._source_topic, p, *commit) for p, commit in commits.items()]

        def transact() -> None:
            producer.begin_transaction()
            for partition, value in records:
                producer.produce(self._topic, value, partition=partition)
            producer.send_offsets_to_transaction(offsets, assignment.proof, self._timeout_s)
            producer.commit_transaction(self._timeout_s)

        # Sending offsets ignores its timeout while the group's coordinator is away.
        with self._link.explained():
            within(self._timeout_s, transact)

    def close(self) -> None:
        # A producer ends with its last reference, once nothing is left to deliver.
        self._link.api.purge()
        self._link.api.poll(0)
        self._link.api = None

"""Group membership, transactions and plain writing with confluent-kafka."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from confluent_kafka import TopicPartition

from driftcr.io.kafka.client import Assignment, Commit, in_time
from driftcr.io.kafka.confluent.connection import Connection
from driftcr.io.sinks import Record

_JOIN_WAIT_S = 0.2


class ConfluentMember:
    def __init__(self, link: Connection, topic: str, timeout_s: float) -> None:
        self._link = link
        self._topic = topic
        self._timeout_s = timeout_s
        self._assignment: Assignment | None = None
        with link.explained():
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


class ConfluentWriter:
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
            in_time(self._timeout_s, transact)

    def close(self) -> None:
        self._link.close_producer()


class ConfluentProducer:
    def __init__(self, link: Connection, topic: str) -> None:
        self._link = link
        self._topic = topic

    def deliver(self, records: Sequence[Record]) -> None:
        producer, outcomes = self._link.api, []

        def note(record: Record, error: Any, _: object) -> None:
            outcomes.append(error)
            record.stored |= error is None

        with self._link.explained():
            try:
                for record in records:
                    report = partial(note, record)
                    producer.produce(self._topic, record.value, record.key, on_delivery=report)
            finally:
                # Whatever one of them comes to, the others must not be sent again.
                while self._link.api and producer.flush(1):
                    pass
        if error := next(filter(None, outcomes), None):
            raise self._link.explain(error)

    def close(self) -> None:
        self._link.close_producer()

"""Group membership, transactions and plain writing with kafka-python."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from driftcr.io.kafka.client import Assignment, Commit, in_time, unreachable
from driftcr.io.kafka.python.connection import Connection
from driftcr.io.sinks import Record


class PythonMember:
    def __init__(self, settings: dict[str, Any], topic: str, timeout_ms: float) -> None:
        self._link = Connection(KafkaConsumer, settings)
        try:
            self._subscribe(topic, timeout_ms)
        except BaseException:
            self.close()
            raise
        # Polling the coordinator, not the consumer, fetches nothing and returns once joined.
        self._coordinator = self._link.api._coordinator
        self._topic = topic
        self._timeout_ms = timeout_ms
        self._assignment: Assignment | None = None

    def assignment(self) -> Assignment | None:
        with self._link.explained():
            # A join that ends between two calls is thrown away, so wait long.
            if not self._coordinator.poll(timeout_ms=self._timeout_ms):
                return None
            proof = self._link.api.group_metadata()
            partitions = frozenset(key.partition for key in self._link.api.assignment())
        # The heartbeat thread may have just learnt that the group has moved on.
        if proof.generation_id < 0:
            return None
        if self._assignment != Assignment(partitions, proof):
            self._assignment = Assignment(partitions, proof)
        return self._assignment

    def commits(self, partitions: Collection[int]) -> dict[int, Commit]:
        keys = [TopicPartition(self._topic, p) for p in partitions]
        with self._link.explained():
            found = self._coordinator.fetch_committed_offsets(keys, timeout_ms=self._timeout_ms)
        if found is None:
            raise unreachable("the group's offsets did not come")
        return {key.partition: Commit(at.offset, at.metadata or "") for key, at in found.items()}

    def close(self) -> None:
        self._link.close_consumer()

    def _subscribe(self, topic: str, timeout_ms: float) -> None:
        """A leader that has yet to look the topic up would hand out no partitions."""
        manager = self._link.manager
        with self._link.explained():
            self._link.api.subscribe([topic])
            manager.run(manager.wait_for, manager.cluster.request_update(), timeout_ms)
            if not manager.cluster.partitions_for_topic(topic):
                raise unreachable("the topic's partitions did not come")


class PythonWriter:
    def __init__(self, settings: dict[str, Any], topic: str, source_topic: str) -> None:
        self._link = Connection(KafkaProducer, settings)
        self._topic = topic
        self._source_topic = source_topic
        self._timeout_s = settings["transaction_timeout_ms"] / 1000
        try:
            self._in_time(self._link.api.init_transactions)
        except BaseException:
            self.close()
            raise

    def write(
        self,
        records: Sequence[tuple[int, bytes]],
        commits: Mapping[int, Commit],
        assignment: Assignment,
    ) -> None:
        producer = self._link.api
        offsets = {
            TopicPartition(self._source_topic, p): OffsetAndMetadata(*commit, -1)
            for p, commit in commits.items()
        }

        def transact() -> None:
            producer.begin_transaction()
            sent = [producer.send(self._topic, value, partition=p) for p, value in records]
            for delivery in sent:
                delivery.get(self._timeout_s)
            producer.send_offsets_to_transaction(offsets, assignment.proof)
            producer.commit_transaction()

        self._in_time(transact)

    def close(self) -> None:
        self._link.close_producer()

    def _in_time(self, action: Callable[[], None]) -> None:
        """The library's transaction calls have no time limit of their own."""
        with self._link.explained():
            in_time(self._timeout_s, action)


class PythonProducer:
    def __init__(self, settings: dict[str, Any], topic: str) -> None:
        self._link = Connection(KafkaProducer, settings)
        self._topic = topic

    def deliver(self, records: Sequence[Record]) -> None:
        sent = []
        with self._link.explained():
            try:
                for record in records:
                    delivery = self._link.api.send(self._topic, record.value, record.key)
                    sent.append(delivery.add_callback(partial(_mark_stored, record)))
            finally:
                # Whatever one of them comes to, the others must not be sent again. The library's
                # flush fails on a batch that it has split.
                for delivery in sent:
                    with suppress(KafkaError):
                        delivery.get()
            for delivery in sent:
                delivery.get()

    def close(self) -> None:
        self._link.close_producer()


def _mark_stored(record: Record, _: object) -> None:
    record.stored = True

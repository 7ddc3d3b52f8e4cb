"""Reading a topic, group membership and transactions with kafka-python."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.metadata import MetadataRequest

from driftcr.io.kafka.client import (
    GROUP_METADATA_AGE_MS,
    Admin,
    Assignment,
    Commit,
    Fetched,
    Member,
    MissingTopicError,
    Reader,
    Topic,
    Writer,
    microseconds,
    unreachable,
    within,
)
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.kafka.python.connection import Connection, client_settings
from driftcr.io.source import Chunk

_VALUE, _OFFSET, _TIMESTAMP = attrgetter("value"), attrgetter("offset"), attrgetter("timestamp")


class PythonClient:
    def __init__(self, address: Address, options: KafkaOptions, timeout_s: float) -> None:
        self._settings = client_settings(address, options, timeout_s)
        self._in_group = self._settings | {"group_id": options.group}
        self._topic = address.topic
        self._timeout_ms = timeout_s * 1000

    def admin(self) -> Admin:
        return _Admin(self._in_group, self._topic, self._timeout_ms)

    def reader(self, offsets: Mapping[int, int]) -> Reader:
        # In no group, so that reading does not depend on the group's coordinator.
        return _Reader(self._settings | {"group_instance_id": None}, self._topic, offsets)

    def member(self, client_id: str) -> Member:
        own = {"client_id": client_id, "metadata_max_age_ms": GROUP_METADATA_AGE_MS}
        return _Member(self._in_group | own, self._topic, self._timeout_ms)

    def writer(self, transactional_id: str, source_topic: str) -> Writer:
        settings = self._settings | {"transactional_id": transactional_id}
        return _Writer(settings, self._topic, source_topic)


class _Admin:
    def __init__(self, settings: dict[str, Any], topic: str, timeout_ms: float) -> None:
        self._link = Connection(KafkaConsumer, settings | {"group_instance_id": None})
        self._topic = topic
        self._timeout_ms = timeout_ms

    def topic(self) -> Topic:
        with self._link.explained():
            (found,) = self._metadata([MetadataRequest.MetadataRequestTopic(name=self._topic)])
            error = errors.for_code(found.error_code)
            if error is errors.UnknownTopicOrPartitionError:
                raise MissingTopicError
            if error is not errors.NoError:
                raise error(self._topic)
            return Topic(found.topic_id.hex if found.topic_id else None, len(found.partitions))

    def topic_names(self) -> list[str]:
        with self._link.explained():
            return [topic.name for topic in self._metadata(MetadataRequest.ALL_TOPICS)]

    def first_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(self._link.api.beginning_offsets, partitions)

    def end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        return self._offsets(self._link.api.end_offsets, partitions)

    def offsets_at(self, partitions: Collection[int], time_ms: int) -> dict[int, int]:
        times = {TopicPartition(self._topic, p): time_ms for p in partitions}
        with self._link.explained():
            found = self._link.api.offsets_for_times(times, self._timeout_ms)
        return {at.partition: answer.offset for at, answer in found.items() if answer}

    def commit(self, offsets: Mapping[int, int]) -> None:
        commits = {
            TopicPartition(self._topic, p): OffsetAndMetadata(at, "", -1)
            for p, at in offsets.items()
        }
        with self._link.explained():
            self._link.api.commit(commits, timeout_ms=self._timeout_ms)

    def group_members(self) -> set[str]:
        coordinator = self._link.api._coordinator
        request = DescribeGroupsRequest(groups=[coordinator.group_id])
        with self._link.explained():
            if not coordinator.ensure_coordinator_ready(timeout_ms=self._timeout_ms):
                raise errors.KafkaTimeoutError("the group has no coordinator")
            (group,) = self._link.ask(request, self._timeout_ms, coordinator.coordinator_id).groups
            error = errors.for_code(group.error_code)
            if error not in (errors.NoError, errors.GroupIdNotFoundError):
                raise error(coordinator.group_id)
        return {member.client_id for member in group.members}

    def close(self) -> None:
        self._link.close_consumer()

    def _metadata(self, topics: object) -> Any:
        request = MetadataRequest(topics=topics, allow_auto_topic_creation=False)
        return self._link.ask(request, self._timeout_ms).topics

    def _offsets(self, find: Any, partitions: Collection[int]) -> dict[int, int]:
        with self._link.explained():
            found = find([TopicPartition(self._topic, p) for p in partitions], self._timeout_ms)
        return {at.partition: offset for at, offset in found.items()}


class _Reader:
    def __init__(self, settings: dict[str, Any], topic: str, offsets: Mapping[int, int]) -> None:
        self._link = Connection(KafkaConsumer, settings)
        self._keys = {p: TopicPartition(topic, p) for p in offsets}
        self._paused: frozenset[int] = frozenset()
        self._link.api.assign(list(self._keys.values()))
        for partition, key in self._keys.items():
            self._link.api.seek(key, offsets[partition])

    def fetch(self, timeout_s: float) -> Fetched:
        with self._link.explained():
            batches = self._link.api.poll(timeout_ms=timeout_s * 1000)
        # position() would check every partition for each one that is asked about.
        states = self._link.api._subscription.assignment.items()
        return Fetched(
            [_chunk(key.partition, records) for key, records in batches.items()],
            {key.partition: state.position.offset for key, state in states},
            {key.partition: state.highwater for key, state in states if state.highwater},
        )

    def pause(self, partitions: frozenset[int]) -> None:
        self._link.api.pause(*(self._keys[p] for p in partitions - self._paused))
        self._link.api.resume(*(self._keys[p] for p in self._paused - partitions))
        self._paused = partitions

    def close(self) -> None:
        self._link.close_consumer()


def _chunk(partition: int, records: list[Any]) -> Chunk:
    times_ms = np.fromiter(map(_TIMESTAMP, records), np.int64, len(records))
    values, offsets = list(map(_VALUE, records)), list(map(_OFFSET, records))
    return Chunk(values, offsets, partition, microseconds(times_ms))


class _Member:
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


class _Writer:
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
        with contextlib.suppress(Exception):
            self._link.api.close(timeout=0)
        # If flushing failed, close() gave up before it reached the sender's thread.
        self._link.api._sender.force_close()

    def _in_time(self, action: Callable[[], None]) -> None:
        """The library's transaction calls have no time limit of their own."""
        with self._link.explained():
            within(self._timeout_s, action)

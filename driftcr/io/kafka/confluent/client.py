"""Reading a topic with confluent-kafka."""

import contextlib
import re
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, InvalidStateError
from functools import partial
from itertools import filterfalse
from operator import itemgetter
from typing import Any

import confluent_kafka
import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
    admin,
)

from driftcr.io.kafka.client import (
    EARLIEST,
    GROUP_METADATA_AGE_MS,
    LATEST,
    Admin,
    ClientError,
    Fetched,
    Member,
    Producer,
    Reader,
    Topic,
    TruncatedError,
    Writer,
    first_answer,
    host_and_port,
    microseconds,
)
from driftcr.io.kafka.confluent.connection import Connection, client_settings
from driftcr.io.kafka.confluent.writing import ConfluentMember, ConfluentProducer, ConfluentWriter
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.kafka.tokens import Tokens
from driftcr.io.source import Chunk, Headers

_REFRESH_S = 0.5
# The library gives the place of a cut in its message alone.
_CUT = re.compile(r"broker end offset is (-?\d+)")
_OFFSET_SPEC: Any = admin.OffsetSpec  # type: ignore[attr-defined]
# The reader is in a group only because the library insists; the probes judge the connection.
_HARMLESS = (
    "GROUP_AUTHORIZATION_FAILED",
    "_PARTITION_EOF",
    "_TRANSPORT",
    "UNKNOWN_TOPIC_OR_PART",
    "_UNKNOWN_PARTITION",
)


class ConfluentClient:
    def __init__(
        self, address: Address, options: KafkaOptions, tokens: Tokens | None, timeout_s: float
    ) -> None:
        self._settings = client_settings(address, options, tokens) | {"group.id": options.group}
        self._options = options
        self._topic = address.topic
        self._timeout_s = timeout_s

    def admin(self) -> Admin:
        link, open_consumer = self._open(admin.AdminClient), partial(self._open, Consumer)
        return _Admin(link, open_consumer, self._topic, self._options.group, self._timeout_s)

    def reader(self, offsets: Mapping[int, int], epochs: Mapping[int, int]) -> Reader:
        return _Reader(
            self._open(Consumer), self._topic, offsets, epochs, self._options, self._timeout_s
        )

    def member(self, client_id: str) -> Member:
        own = {"client.id": client_id, "topic.metadata.refresh.interval.ms": GROUP_METADATA_AGE_MS}
        return ConfluentMember(self._open(Consumer, own), self._topic, self._timeout_s)

    def writer(self, transactional_id: str, source_topic: str) -> Writer:
        link = self._open(confluent_kafka.Producer, {"transactional.id": transactional_id})
        timeout_s = int(self._settings["transaction.timeout.ms"]) / 1000
        return ConfluentWriter(link, self._topic, source_topic, timeout_s)

    def producer(self) -> Producer:
        # Java's partitioner, as in kafka-python, so that a key stays put when the client changes.
        own = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        return ConfluentProducer(self._open(confluent_kafka.Producer, own), self._topic)

    def _open(self, kind: Any, settings: Mapping[str, object] | None = None) -> Connection:
        return Connection(kind, {**self._settings, **(settings or {})})


class _Admin:
    def __init__(
        self,
        link: Connection,
        open_consumer: Callable[[], Connection],
        topic: str,
        group: str,
        timeout_s: float,
    ) -> None:
        self._link = link
        self._open_consumer = open_consumer
        self._topic = topic
        self._group = group
        self._timeout_s = timeout_s
        self._cached_leaders: dict[int, int | None] = {}
        self._brokers: dict[int, str] = {}

    def topic(self) -> Topic:
        def ask() -> Future[Any]:
            asked = TopicCollection([self._topic])
            answers = self._link.api.describe_topics(asked, request_timeout=self._timeout_s)
            return answers[self._topic]  # type: ignore[no-any-return]

        def explain(error: BaseException | None) -> ClientError:
            # The question goes to the one broker that the last answer named for it.
            self._refresh()
            return self._link.failure(error)

        with self._link.explained():
            self._link.api.poll(0)
            found = first_answer(ask, explain, self._timeout_s)
        self._link.answered()
        halves = (
            found.topic_id.get_most_significant_bits(),
            found.topic_id.get_least_significant_bits(),
        )
        topic_id = "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else None
        nodes = {p.id: p.leader for p in found.partitions if p.leader and p.leader.host}
        leaders = {p.id: nodes[p.id].id if p.id in nodes else None for p in found.partitions}
        if leaders != self._cached_leaders and self._refresh():
            self._cached_leaders = leaders
        leading = {node.id: host_and_port(node.host, node.port) for node in nodes.values()}
        return Topic(topic_id, leaders, self._brokers | leading)

    def topic_names(self) -> list[str]:
        with self._link.explained():
            return list(self._link.api.list_topics(timeout=self._timeout_s).topics)

    def offsets(
        self, leader: int, partitions: Collection[int], time_ms: int
    ) -> Future[dict[int, int]]:
        named = {EARLIEST: _OFFSET_SPEC.earliest, LATEST: _OFFSET_SPEC.latest}.get(time_ms)
        which = named() if named else _OFFSET_SPEC.for_timestamp(time_ms)
        with self._link.explained():
            answers = self._link.api.list_offsets(
                {TopicPartition(self._topic, p): which for p in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=self._timeout_s,
            )
        return _gathered([(key.partition, answer) for key, answer in answers.items()])

    def commit(self, offsets: Mapping[int, int]) -> None:
        commits = [TopicPartition(self._topic, p, at) for p, at in offsets.items()]
        # The admin client's commit never finds a coordinator that has moved, and can abort the
        # whole process on an assertion when one goes away.
        link = self._open_consumer()
        with link.explained(), contextlib.closing(link.api):
            for commit in link.api.commit(offsets=commits, asynchronous=False):
                if commit.error:
                    raise ClientError(commit.error.str())

    def group_members(self) -> set[str]:
        with self._link.explained():
            answer = self._link.api.describe_consumer_groups([self._group])[self._group]
            return {member.client_id for member in answer.result(self._timeout_s).members}

    def close(self) -> None:
        # An admin client has no close(): it ends with its last reference.
        self._link.api = None

    def _refresh(self) -> bool:
        """Bring the library's cache up to date, by which it routes every question."""
        with contextlib.suppress(KafkaException):
            found = self._link.api.list_topics(
                self._topic, timeout=min(_REFRESH_S, self._timeout_s)
            )
            self._brokers = {b.id: host_and_port(b.host, b.port) for b in found.brokers.values()}
            return True
        return False


def _gathered(answers: list[tuple[int, Future[Any]]]) -> Future[dict[int, int]]:
    offsets: Future[dict[int, int]] = Future()

    def finish(_: object) -> None:
        if all(answer.done() for _, answer in reversed(answers)) and not offsets.done():
            found = {p: answer.result().offset for p, answer in answers if not answer.exception()}
            # The caller's thread and the library's may both get here.
            with contextlib.suppress(InvalidStateError):
                offsets.set_result(found)

    for _, answer in answers:
        answer.add_done_callback(finish)
    return offsets


class _Reader:
    def __init__(
        self,
        link: Connection,
        topic: str,
        offsets: Mapping[int, int],
        epochs: Mapping[int, int],
        options: KafkaOptions,
        timeout_s: float,
    ) -> None:
        self._link = link
        self._topic = topic
        self._offsets, self._epochs = dict(offsets), dict(epochs)
        self._options = options
        self._timeout_s = timeout_s
        self._paused = frozenset(offsets)

    def fetch(self, timeout_s: float) -> Fetched:
        consumer = self._link.api
        with self._link.explained():
            records, notices = _apart(consumer.consume(self._options.poll_records, timeout_s))
            self._raise_errors(notices)
            chunks = _chunks(records, self._options)
            keys = consumer.position(self._keys(self._offsets.keys() - self._paused))
            highs = {k.partition: consumer.get_watermark_offsets(k, cached=True)[1] for k in keys}
        # Of equal offsets the first counts, and only the position comes with its epoch.
        for key in keys:
            self._advance(key.partition, key.offset, key.leader_epoch)
        for chunk in chunks:
            self._advance(chunk.partition, chunk.places[-1] + 1, None)
        for notice in notices:
            if notice.error().code() == KafkaError._PARTITION_EOF:
                self._advance(notice.partition(), notice.offset(), None)
        return Fetched(chunks, dict(self._offsets), dict(self._epochs), highs)

    def pause(self, partitions: frozenset[int]) -> None:
        # pause() forgets the start offset of a partition that has yet to yield a record.
        with self._link.explained():
            if stopping := partitions - self._paused:
                self._link.api.incremental_unassign(self._keys(stopping))
            if starting := self._paused - partitions:
                self._link.api.incremental_assign(self._keys(starting))
                for key in self._keys(starting & self._epochs.keys()):
                    self._check_epoch(key)
        self._paused = partitions

    def close(self) -> None:
        self._link.api.close()

    def _check_epoch(self, key: TopicPartition) -> None:
        """Assigning checks it only if the library has yet to learn the leader; seeking always."""
        deadline_s = time.monotonic() + self._timeout_s
        while True:
            try:
                self._link.api.seek(key)
                return
            except KafkaException as error:
                # The partition is not started until its earlier assignment has stopped.
                if error.args[0].code() != KafkaError._STATE or time.monotonic() > deadline_s:
                    raise
            time.sleep(0.005)

    def _keys(self, partitions: Collection[int]) -> list[TopicPartition]:
        return [
            TopicPartition(self._topic, p, self._offsets[p], leader_epoch=self._epochs.get(p, -1))
            for p in partitions
        ]

    def _advance(self, partition: int, offset: int, epoch: int | None) -> None:
        if offset > self._offsets[partition]:
            self._offsets[partition] = offset
            self._epochs.pop(partition, None)
            if epoch is not None and epoch >= 0:
                self._epochs[partition] = epoch

    def _raise_errors(self, notices: list[Any]) -> None:
        found = {notice.partition(): _CUT.search(notice.error().str()) for notice in notices}
        if cut := {partition: int(end[1]) for partition, end in found.items() if end}:
            raise TruncatedError(cut)
        for notice in notices:
            if notice.error().name() not in _HARMLESS:
                raise self._link.explain(notice.error())


def _apart(messages: list[Any]) -> tuple[list[Any], list[Any]]:
    """Errors and ends of partitions arrive among the records."""
    notices = list(filter(Message.error, messages))
    return list(filterfalse(Message.error, messages)) if notices else messages, notices


def _chunks(messages: list[Any], options: KafkaOptions) -> list[Chunk]:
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
        Chunk(
            values[start:end],
            offsets[start:end],
            int(partitions[start]),
            times_us[start:end],
            keys=list(map(Message.key, messages[start:end])) if options.keys else None,
            headers=list(map(_headers, messages[start:end])) if options.headers else None,
        )
        for start, end in zip(starts, [*starts[1:], count], strict=False)
    ]


def _headers(message: Any) -> Headers:
    try:
        return message.headers()  # type: ignore[no-any-return]
    except (UnicodeDecodeError, SystemError):
        # A name that is not UTF-8.
        return None

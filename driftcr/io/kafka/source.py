"""A topic as a Source. The offsets live here, so any trouble is met by building a new client."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass

from driftcr.data.types import State
from driftcr.errors import InputError, printable, quote, suggest
from driftcr.io.kafka.client import (
    MAX_POLL_RECORDS,
    Admin,
    Client,
    ClientError,
    MissingTopicError,
    OutOfRangeError,
    Reader,
    RefusedError,
    Topic,
)
from driftcr.io.kafka.cursor import Cursor
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.source import Chunk, SourceStatus

log = logging.getLogger(__name__)

INCIDENTS = ("offsets_lost", "topic_recreated", "consumer_stalled")
_FIRST_RETRY_S = 0.1
_LAST_RETRY_S = 5.0


@dataclass(frozen=True)
class Timing:
    """How patient the source is."""

    timeout_s: float = 5.0
    # A dead broker looks like an idle topic, so the ends of the partitions are asked for.
    probe_every_s: float = 1.0
    # Counted in probes, so that time spent outside `poll` is not taken for a stall.
    stall_probes: int = 30


@dataclass(frozen=True)
class _Link:
    admin: Admin
    reader: Reader
    topic: Topic


class KafkaSource:
    """Reads every partition of a topic, or `only` some, without joining a group.

    With `to_end`, it ends where the partitions ended when it first connected.
    """

    def __init__(
        self,
        url: str,
        options: KafkaOptions,
        *,
        to_end: bool = False,
        only: Collection[int] | None = None,
        timing: Timing | None = None,
    ) -> None:
        self._address = Address.parse(url)
        self._to_end = to_end
        self._only = only
        self._timing = timing or Timing()
        self._client = load_client(self._address, options, self._timing.timeout_s)
        self._incidents = dict.fromkeys(INCIDENTS, 0)
        self._cursor = Cursor(self._address.topic, options, self._incidents)
        self._outage = Outage(self._address, options)
        self._link: _Link | None = None
        self._held: frozenset[int] = frozenset()
        self._ends: dict[int, int] = {}
        self._final_ends: tuple[Topic, dict[int, int]] | None = None
        self._high_watermarks: dict[int, int] = {}
        # For each lagging partition: its offset, and for how many probes it has stood there.
        self._standing: dict[int, tuple[int, int]] = {}
        self._out_of_range = False
        self._probe_at = 0.0

    @property
    def name(self) -> str:
        return str(self._address)

    def seek(self, position: State | None) -> None:
        if position is not None:
            self._cursor.restore(position)

    def poll(self, timeout_s: float) -> list[Chunk]:
        if self._link is None and not self._outage.wait(timeout_s):
            return []
        try:
            self._link = self._link or self._connect()
            return self._read(self._link, timeout_s)
        except ClientError as error:
            self.close()
            # The first time, the next connection applies a policy, and it is not an outage.
            if isinstance(error, OutOfRangeError) and not self._out_of_range:
                self._out_of_range = True
            else:
                self._outage.begin(error)
            return []

    def position(self) -> State:
        return self._cursor.to_state()

    def hold_back(self, partitions: Collection[int]) -> None:
        self._held = frozenset(partitions)

    def commit(self, position: State) -> None:
        if self._link is None or position["topic_id"] != self._link.topic.id:
            return
        try:
            self._link.admin.commit({int(p): at for p, at in position["offsets"].items()})
        except ClientError as error:
            log.warning("Offsets were not committed, which only affects lag tools: %s", error)

    def status(self) -> SourceStatus:
        offsets = self._cursor.offsets
        lag = {p: max(0, end - offsets[p]) for p, end in self._ends.items() if p in offsets}
        linked = self._link is not None
        # Records behind an open transaction are still to come, so that partition is not idle.
        done = (p for p in lag if not lag[p] and offsets[p] >= self._high_watermarks.get(p, 0))
        return SourceStatus(
            up=self._outage.problem is None,
            partitions=tuple(sorted(offsets)),
            caught_up=frozenset(done if linked else ()),
            ended=linked and self._reached_final_ends(),
            topic=self._address.topic,
            lag=lag,
            incidents=dict(self._incidents),
            problem=self._outage.problem,
        )

    def close(self) -> None:
        if self._link:
            link, self._link = self._link, None
            link.reader.close()
            link.admin.close()

    def _connect(self) -> _Link:
        admin = self._client.admin()
        try:
            topic = find_topic(admin, self._address.topic)
            mine = [p for p in range(topic.partitions) if self._only is None or p in self._only]
            self._cursor.fit(admin, topic, mine)
            self._ends = admin.end_offsets(mine)
            if self._out_of_range:
                self._cursor.pull_back(self._ends)
            reader = self._client.reader(self._cursor.offsets)
        except BaseException:
            admin.close()
            raise
        if self._to_end and (self._final_ends is None or self._final_ends[0].id != topic.id):
            self._final_ends = topic, self._ends
        self._high_watermarks, self._standing = {}, {}
        self._probe_at = time.monotonic() + self._timing.probe_every_s
        return _Link(admin, reader, topic)

    def _read(self, link: _Link, timeout_s: float) -> list[Chunk]:
        link.reader.pause(self._held.intersection(self._cursor.offsets))
        fetched = link.reader.fetch(timeout_s)
        probing = time.monotonic() >= self._probe_at
        if (fetched.chunks or probing) and self._has_changed(link):
            self.close()
            return []
        if probing:
            self._ends = link.admin.end_offsets(self._cursor.offsets)
            self._probe_at = time.monotonic() + self._timing.probe_every_s
        # Nothing below can fail: the offsets move only with records that are returned.
        if fetched.chunks or probing:
            self._cursor.offsets |= fetched.offsets
            self._out_of_range = False
        self._high_watermarks |= fetched.high_watermarks
        self._outage.end()
        # A full batch means that other partitions may just be waiting their turn.
        if probing and sum(len(chunk.places) for chunk in fetched.chunks) < MAX_POLL_RECORDS:
            self._check_for_stall()
        return fetched.chunks

    def _has_changed(self, link: _Link) -> bool:
        """Asked after a fetch, since clients read on into a recreated topic at the old offsets."""
        try:
            return link.admin.topic() != link.topic
        except MissingTopicError:
            return True

    def _check_for_stall(self) -> None:
        before, self._standing = self._standing, {}
        for partition, at in self._cursor.offsets.items():
            if at < self._ends[partition] and partition not in self._held:
                was_at, probes = before.get(partition, (at, 0))
                self._standing[partition] = at, probes + 1 if at == was_at else 0
        limit = self._timing.stall_probes
        if stalled := [p for p, (_, probes) in self._standing.items() if probes >= limit]:
            log.warning("Partitions %s lag but make no progress: rebuilding the consumer", stalled)
            self._incidents["consumer_stalled"] += 1
            self.close()

    def _reached_final_ends(self) -> bool:
        if self._final_ends is None:
            return False
        return all(self._cursor.offsets.get(p, 0) >= end for p, end in self._final_ends[1].items())


def find_topic(admin: Admin, name: str) -> Topic:
    """Describe the topic, or name the nearest one that exists."""
    try:
        return admin.topic()
    except MissingTopicError:
        others = [other for other in admin.topic_names() if not other.startswith("__")]
        raise MissingTopicError(
            f"topic {quote(name)} does not exist.{suggest(name, others)}"
        ) from None


class Outage:
    """Turns a client's errors into a problem to show, or into a reason to stop."""

    def __init__(self, address: Address, options: KafkaOptions) -> None:
        self._address = address
        self._options = options
        self.problem: str | None = "not connected yet"
        self._ever_worked = False
        self._delay_s = 0.0
        self._retry_at = 0.0

    def begin(self, error: ClientError) -> None:
        self.problem = printable(self._options.redact(str(error)))
        # Credentials that once worked may work again; ones that never did are a mistake.
        mistaken = isinstance(error, RefusedError) and not self._ever_worked
        missing = isinstance(error, MissingTopicError) and self._options.on_missing_topic == "stop"
        if mistaken or missing:
            raise InputError(f"Cannot use {self._address}: {self.problem}") from None
        log.warning("Cannot use %s, and will keep trying: %s", self._address, self.problem)
        self._delay_s = min(max(2 * self._delay_s, _FIRST_RETRY_S), _LAST_RETRY_S)
        self._retry_at = time.monotonic() + self._delay_s

    def end(self) -> None:
        if self.problem:
            log.info("Connected to %s", self._address)
        self.problem, self._ever_worked, self._delay_s = None, True, 0.0

    def wait(self, timeout_s: float) -> bool:
        """Sleep towards the next attempt, and say whether it is due."""
        remaining_s = self._retry_at - time.monotonic()
        if remaining_s > 0:
            time.sleep(min(remaining_s, timeout_s))
        return remaining_s <= timeout_s


def load_client(address: Address, options: KafkaOptions, timeout_s: float) -> Client:
    """The chosen library's adapter. It checks the options, and connects to nothing yet."""
    if options.client == "kafka-python":
        from driftcr.io.kafka.python.client import PythonClient

        return PythonClient(address, options, timeout_s)
    try:
        from driftcr.io.kafka.confluent.client import ConfluentClient
    except ModuleNotFoundError:
        raise InputError(
            "The confluent client is not installed: pip install confluent-kafka"
        ) from None
    return ConfluentClient(address, options, timeout_s)

"""A worker's place in its consumer group. Kafka assigns the partitions and fences the stale."""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, replace
from typing import TypeVar

import msgspec

from driftcr.data.types import State
from driftcr.errors import InputError, quote
from driftcr.io.deadline import in_background
from driftcr.io.kafka.client import (
    SESSION_TIMEOUT_MS,
    Admin,
    Assignment,
    Client,
    ClientError,
    Commit,
    Member,
    Topic,
    Writer,
    in_time,
    unreachable,
)
from driftcr.io.kafka.cluster import Cluster
from driftcr.io.kafka.fetcher import Timing
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.kafka.source import KafkaSource

Opened = TypeVar("Opened", Member, Writer)

# One failure is usually a rebalance, and leaving the group over it would cause the next.
_FAILURES_BEFORE_LEAVING = 3
# To a member, a lost cluster looks like a rebalance that never ends.
_JOIN_WITHIN_S = 60.0
# The libraries' own limits are shorter, but they do not keep all of them.
_CALL_S = 3 * Timing.timeout_s
_CLOSE_S = 2.0
_MEMBER_PREFIX = "driftcr-sketch-"


class _Note(msgspec.Struct):
    """Stored beside a partition's offset, for its next owner. An operator's reset leaves none."""

    topic_id: str | None = None
    first_partitions: int | None = None
    sink_partition: int | None = None
    epoch: int | None = None


@dataclass(frozen=True)
class Claim:
    """The partitions of one generation, to be read from the group's offsets."""

    assignment: Assignment
    source: KafkaSource
    # All the topic's partitions, not only these.
    topic_partitions: int
    committed: Mapping[int, int]
    sink_partitions: Mapping[int, int]


class Group:
    """`fingerprint` stands for what all members must share."""

    def __init__(
        self, source: str, sink: str, options: KafkaOptions, fingerprint: str, *, to_end: bool
    ) -> None:
        self.source, self.sink = Address.parse(source), Address.parse(sink)
        if set(self.source.servers.split(",")) != set(self.sink.servers.split(",")):
            raise InputError(
                "--source and --sink must name the same servers: "
                "a transaction cannot span two Kafka clusters."
            )
        if self.source.topic == self.sink.topic:
            raise InputError("--sink must be another topic than --source.")
        # The merger, which may share these options, commits its own offsets to the plain name.
        self.name = f"{options.group}-sketch"
        self._options = replace(options, group=self.name)
        self._to_end = to_end
        self._client_id = _MEMBER_PREFIX + fingerprint
        self._transactional_id = f"{self.name}-{uuid.uuid4().hex}"
        self._cluster = Cluster(self.source, self._options, Timing.timeout_s)
        self._failures = 0
        self._assigned_at = 0.0
        self._member: Member | None = None
        self._writer: Writer | None = None
        self._claim: Claim | None = None

    @property
    def problem(self) -> str | None:
        return self._cluster.problem or (None if self._claim else "the group is rebalancing")

    def claim(self, timeout_s: float) -> Claim | None:
        """Stay in the group. Once another claim or None is returned, the last one is void."""
        if self._claim is None and not self._cluster.wait(timeout_s):
            return None
        try:
            self._member = self._member or self._join()
            assignment = in_time(_CALL_S, self._member.assignment)
            if self._claim and self._claim.assignment is not assignment:
                self._release()
            if assignment:
                self._assigned_at = time.monotonic()
                self._claim = self._claim or self._take(self._member, assignment)
            elif time.monotonic() - self._assigned_at > _JOIN_WITHIN_S:
                self.close()
                raise unreachable("the group gave no assignment")
        except ClientError as error:
            self._fail(error)
        return self._claim

    def publish(self, records: Mapping[int, Sequence[bytes]], position: State) -> bool:
        """Store each partition's records with its offset, all or none. Failure voids the claim."""
        assert self._claim
        assert self._writer
        routes = self._claim.sink_partitions
        commits = {}
        for partition in records:
            epoch = position.get("epochs", {}).get(str(partition))
            note = _Note(
                position["topic_id"], position["first_partitions"], routes[partition], epoch
            )
            offset = position["offsets"][str(partition)]
            commits[partition] = Commit(offset, msgspec.json.encode(note).decode())
        routed = [(routes[p], value) for p, values in records.items() for value in values]
        try:
            if commits:
                self._writer.write(routed, commits, self._claim.assignment)
        except ClientError as error:
            self._fail(error)
            return False
        self._failures = 0
        self._cluster.worked()
        return True

    def close(self) -> None:
        self._stop_writing()
        if self._member:
            member, self._member = self._member, None
            _close(member)

    def _join(self) -> Member:
        self._look_up(self.sink)
        client, _ = self._look_up(self.source, check_members=True)
        self._assigned_at = time.monotonic()
        return _opened(lambda: client.member(self._client_id))

    def _look_up(self, address: Address, *, check_members: bool = False) -> tuple[Client, Topic]:
        def look() -> tuple[Client, Topic]:
            admin, topic, client = self._cluster.connect(address.topic)
            with contextlib.closing(admin):
                if check_members:
                    self._check_members(admin)
            return client, topic

        return in_time(_CALL_S, look)

    def _check_members(self, admin: Admin) -> None:
        """Once inside, a stranger would use up events that the merger then cannot count."""
        if admin.group_members() - {self._client_id}:
            raise InputError(
                f"The group {quote(self.name)} has members with another reference, --pane, --time "
                "or --segment, so this worker is refused. To change those, stop every worker "
                f"first; a killed one stays a member for {SESSION_TIMEOUT_MS // 1000} s. "
                "Another monitor needs its own --name and --sink."
            )

    def _take(self, member: Member, assignment: Assignment) -> Claim:
        client, sink = self._look_up(self.sink)
        # Starting the writer aborts any transaction of ours, which would hold up the offsets.
        self._writer = self._writer or _opened(
            lambda: client.writer(self._transactional_id, self.source.topic)
        )
        sinks, total = sink.partitions, self._look_up(self.source)[1].partitions
        mine = assignment.partitions
        commits = in_time(_CALL_S, lambda: member.commits(mine)) if mine else {}
        if mine and not commits:
            # Only the other partitions can tell a first start from partitions added later.
            commits = in_time(_CALL_S, lambda: member.commits(range(total)))
        notes = {partition: _read_note(commit) for partition, commit in commits.items()}
        committed = {p: commit.offset for p, commit in commits.items() if p in mine}
        # A partition keeps its route when the sink grows, or its records could change order.
        kept = {p: n.sink_partition for p, n in notes.items() if n.sink_partition is not None}
        routes = {p: kept.get(p, p) % sinks for p in mine}
        note = next((note for note in notes.values() if note.first_partitions), _Note())
        epochs = {p: notes[p].epoch for p in committed if notes[p].epoch is not None}
        source = KafkaSource(
            str(self.source), self._options, to_end=self._to_end, only=mine, cluster=self._cluster
        )
        source.seek(
            {
                "topic": self.source.topic,
                "topic_id": note.topic_id,
                "first_partitions": note.first_partitions,
                "offsets": committed,
                "epochs": epochs,
            }
        )
        return Claim(assignment, source, total, committed, routes)

    def _fail(self, error: ClientError) -> None:
        self._failures += 1
        if self._failures % _FAILURES_BEFORE_LEAVING:
            self._stop_writing()
        else:
            self.close()
        self._cluster.failed(error)

    def _stop_writing(self) -> None:
        self._release()
        if self._writer:
            writer, self._writer = self._writer, None
            _close(writer)

    def _release(self) -> None:
        if self._claim:
            self._claim.source.close()
            self._claim = None


def _opened(open_one: Callable[[], Opened]) -> Opened:
    """One that comes too late is closed, or it would stay in the group."""
    opening = in_background(open_one)
    if not wait([opening], _CALL_S).done:
        opening.add_done_callback(lambda late: None if late.exception() else _close(late.result()))
        raise unreachable(f"no answer in {_CALL_S:g} s")
    return opening.result()


def _close(client: Member | Writer) -> None:
    """Taking leave of a broker that is away is not worth a wait, nor an error."""
    wait([in_background(client.close)], _CLOSE_S)


def _read_note(commit: Commit) -> _Note:
    try:
        return msgspec.json.decode(commit.note, type=_Note)
    except msgspec.DecodeError:
        return _Note()

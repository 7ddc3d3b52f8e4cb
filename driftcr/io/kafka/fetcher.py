"""The thread that talks to Kafka for a source. The offsets live here and not in a client, so
any trouble is met by building a new client."""

import contextlib
import copy
import logging
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import NamedTuple

from driftcr.data.types import State
from driftcr.io.deadline import in_background
from driftcr.io.kafka.advice import ClientAdvice
from driftcr.io.kafka.client import (
    Admin,
    ClientError,
    MissingTopicError,
    OutOfRangeError,
    Reader,
    Topic,
    TruncatedError,
)
from driftcr.io.kafka.cluster import NOT_CONNECTED, Cluster
from driftcr.io.kafka.cursor import Cursor
from driftcr.io.kafka.leaders import End, Leaders
from driftcr.io.source import Chunk

log = logging.getLogger(__name__)

_STEP_S = 0.2
# For fewer records, most of the cost is that of the batch (benchmarks.daemon_cost).
_TRICKLE_RECORDS = 500
# A client whose old leader froze waits for it for half a minute, where a new client would not.
_STALL_PROBES_AFTER_ELECTION = 3


@dataclass(frozen=True)
class Timing:
    """How patient the source is."""

    timeout_s: float = 5.0
    probe_every_s: float = 1.0
    # Counted in probes, so that time spent waiting for `poll` is not taken for a stall.
    stall_probes: int = 30


@dataclass(frozen=True)
class View:
    """What the fetcher knew once it had handed over its last records. Nothing in it changes."""

    cursor: Cursor
    cluster: Cluster
    partitions: tuple[int, ...]
    ends: Mapping[int, End] = field(default_factory=dict)
    high_watermarks: Mapping[int, int] = field(default_factory=dict)
    up: bool = False
    ended: bool = False
    problem: str | None = NOT_CONNECTED


class _Stall(NamedTuple):
    """The offset of a lagging partition, and for how many probes it has not moved."""

    offset: int
    probes: int


@dataclass
class _Link:
    """The clients of one connection, and what was learnt through them."""

    admin: Admin
    reader: Reader
    leaders: Leaders
    first_topic: Topic
    probe_at_s: float = 0.0
    problem: str | None = None
    high_watermarks: dict[int, int] = field(default_factory=dict)
    stalls: dict[int, _Stall] = field(default_factory=dict)

    def close(self) -> None:
        # A client that has failed may fail again here, and nothing depends on it any more.
        with contextlib.suppress(Exception), contextlib.closing(self.admin):
            self.reader.close()


class Fetcher(threading.Thread):
    """Reads on from a view, one batch ahead of `take`. Only `run` waits for Kafka."""

    def __init__(
        self, view: View, only: Collection[int] | None, to_end: bool, timing: Timing
    ) -> None:
        super().__init__(name="driftcr-kafka", daemon=True)
        self.held: frozenset[int] = frozenset()
        self.to_commit: State | None = None
        self._handover = threading.Condition()
        self._chunks: list[Chunk] = []
        self._view = view
        self._error: Exception | None = None
        self._stopping = False

        self._only = only
        self._timing = timing
        self._step_s = min(_STEP_S, timing.probe_every_s)
        self._cursor = copy.copy(view.cursor)
        self._cluster = view.cluster.fork()
        self._partitions = view.partitions
        self._final_ends: dict[int, int] | None = {} if to_end else None
        self._link: _Link | None = None
        self._out_of_range = False
        self._committed: State | None = None
        self._committing: Future[None] | None = None
        self._advice = ClientAdvice(self._cluster.options.client)

    def take(self, timeout_s: float) -> tuple[list[Chunk], View]:
        """The records fetched so far, and the view just past them."""
        with self._handover:
            self._handover.wait_for(lambda: self._chunks or self._error, timeout_s)
            if self._error and not self._chunks:
                raise self._error
            chunks, self._chunks = self._chunks, []
            if chunks:
                self._handover.notify_all()
            return chunks, self._view

    def stop(self) -> None:
        with self._handover:
            self._stopping = True
            self._handover.notify_all()

    def run(self) -> None:
        try:
            while not self._stopping:
                chunks = self._turn()
                self._hand_over(chunks)
                self._let_a_trickle_gather(chunks)
            self._finish_commit()
            self._commit()
            self._finish_commit()
        except Exception as error:
            with self._handover:
                self._error = error
                self._handover.notify_all()
        finally:
            if self._link:
                self._link.close()
                self._link = None

    def _turn(self) -> list[Chunk]:
        with self._handover:
            self._handover.wait_for(lambda: not self._chunks or self._stopping, self._step_s)
            has_room = not self._chunks
        try:
            if self._link:
                self._commit()
                return self._read(self._link, has_room)
            if has_room and self._cluster.wait(self._step_s):
                self._connect()
        except ClientError as error:
            self._disconnect()
            self._recover_from(error)
        return []

    def _let_a_trickle_gather(self, chunks: list[Chunk]) -> None:
        if self._link and 0 < sum(len(chunk.places) for chunk in chunks) < _TRICKLE_RECORDS:
            ends, offsets = self._link.leaders.ends, self._cursor.offsets
            if all(offsets.get(p, 0) >= end.offset for p, end in ends.items()):
                with self._handover:
                    self._handover.wait_for(lambda: self._stopping, self._step_s)

    def _recover_from(self, error: ClientError) -> None:
        if isinstance(error, TruncatedError):
            cut = {p: end for p, end in error.ends.items() if end >= 0}
            if unknown := sorted(error.ends.keys() - cut):
                log.warning("The leaders of partitions %s cannot confirm what was read", unknown)
                self._cursor.forget_epochs(unknown)
            if self._cursor.pull_back(cut) or unknown:
                return
        # The first time, the next connection applies a policy, and it is not an outage.
        if isinstance(error, OutOfRangeError):
            if not self._out_of_range:
                self._out_of_range = True
                return
            # Some brokers give epochs and cannot check them.
            self._cursor.forget_epochs(self._partitions)
        self._cluster.failed(error)

    def _connect(self) -> None:
        admin, topic, client = self._cluster.connect(self._cluster.address.topic)
        cursor, leaders = self._cursor, Leaders(admin, topic, self._timing.timeout_s)
        mine = [p for p in cursor.partitions_of(topic) if self._only is None or p in self._only]
        if self._final_ends and cursor.is_recreated(topic):
            self._final_ends = {}
        try:
            cursor.fit(leaders, mine)
            if self._out_of_range:
                # With no epoch to go by, the end of the log is all that shows a cut.
                ends = leaders.ends.items()
                cursor.pull_back({p: end.offset for p, end in ends if p not in cursor.epochs})
            reader = client.reader(cursor.offsets, cursor.epochs)
        except BaseException:
            admin.close()
            raise
        self._partitions = tuple(mine)
        self._link = _Link(admin, reader, leaders, topic)
        self._note_final_ends(leaders)

    def _disconnect(self) -> None:
        if self._link:
            # Closing may wait for the very broker that is away.
            in_background(self._link.close)
            self._link = None

    def _read(self, link: _Link, has_room: bool) -> list[Chunk]:
        cursor, fetched = self._cursor, None
        if has_room:
            link.reader.pause(self.held.intersection(cursor.offsets))
            fetched = link.reader.fetch(self._step_s)
        chunks = fetched.chunks if fetched else []
        link.leaders.collect()
        probing = time.monotonic() >= link.probe_at_s
        if chunks or probing:
            # Asked after the fetch, since clients read on into a recreated topic.
            topic = self._same_topic(link)
            if topic is None:
                self._disconnect()
                return []
            if probing:
                self._probe(link, topic)
            # Nothing below can fail: the offsets move only with records that are handed over.
            if fetched:
                self._out_of_range &= fetched.offsets == cursor.offsets and self._lags(link)
                cursor.offsets, cursor.epochs = fetched.offsets, fetched.epochs
        if fetched:
            link.high_watermarks = link.high_watermarks | fetched.high_watermarks
        # A full batch means that other partitions may just be waiting their turn.
        full = sum(len(chunk.places) for chunk in chunks) >= self._cluster.options.poll_records
        if probing and self._needs_new_clients(link, had_turn=has_room and not full):
            self._disconnect()
        return chunks

    def _lags(self, link: _Link) -> bool:
        ends = link.leaders.ends
        return any(at != ends[p].offset for p, at in self._cursor.offsets.items() if p in ends)

    def _same_topic(self, link: _Link) -> Topic | None:
        try:
            topic = link.admin.topic()
        except MissingTopicError:
            return None
        grown = topic.partitions > link.first_topic.partitions
        return None if grown or self._cursor.is_recreated(topic) else topic

    def _probe(self, link: _Link, topic: Topic) -> None:
        leaders = link.leaders
        lost = leaders.silent(self._timing.timeout_s)
        leaders.probe(topic, self._partitions)
        link.probe_at_s = time.monotonic() + self._timing.probe_every_s
        lost |= leaders.leaderless(self._partitions)
        problem = leaders.describe(lost) if lost else None
        if lost and len(lost) == len(self._partitions):
            raise ClientError(problem)
        if problem and problem != link.problem:
            log.warning("Reading only part of %s: %s", self._cluster.address, problem)
        elif link.problem and not problem:
            log.info("Reading all of %s again", self._cluster.address)
        link.problem = problem
        self._cluster.remember(topic)
        self._cluster.worked()
        self._note_final_ends(leaders)
        offsets = self._cursor.offsets
        self._advice.observe(sum(e.offset - offsets.get(p, 0) for p, e in leaders.ends.items()))

    def _needs_new_clients(self, link: _Link, had_turn: bool) -> bool:
        leaders, offsets, timing = link.leaders, self._cursor.offsets, self._timing
        # A partition that had no leader at the start has no offset yet. And a leader that stays
        # silent may want a renewed certificate or password.
        patience_s = max(timing.stall_probes * timing.probe_every_s, 2 * timing.timeout_s)
        if leaders.ends.keys() - offsets or leaders.silent(patience_s):
            return True
        if not had_turn:
            return False
        excused = self.held | leaders.leaderless(offsets) | leaders.silent(timing.timeout_s)
        before, link.stalls = link.stalls, {}
        for partition, end in leaders.ends.items():
            if (at := offsets[partition]) != end.offset and partition not in excused:
                last = before.get(partition, _Stall(at, 0))
                link.stalls[partition] = _Stall(at, last.probes + 1 if at == last.offset else 0)
        stood = {p: stall.probes for p, stall in link.stalls.items()}
        moved = (p for p in stood if leaders.topic.leaders[p] != link.first_topic.leaders.get(p))
        if any(stood[p] >= _STALL_PROBES_AFTER_ELECTION for p in moved):
            return True
        if stalled := [p for p, probes in stood.items() if probes >= timing.stall_probes]:
            log.warning("Partitions %s lag but make no progress: rebuilding the consumer", stalled)
            self._cursor.count("consumer_stalled")
        return bool(stalled)

    def _note_final_ends(self, leaders: Leaders) -> None:
        if (final := self._final_ends) is not None:
            # An end only ever comes closer when a log is cut.
            final |= {p: min(e.offset, final.get(p, e.offset)) for p, e in leaders.ends.items()}

    def _at_final_ends(self) -> bool:
        final, offsets = self._final_ends, self._cursor.offsets
        return final is not None and all(
            p in final and offsets.get(p, -1) >= final[p] for p in self._partitions
        )

    def _commit(self) -> None:
        """In the background, since the group's coordinator may be away while leaders are not."""
        link, position = self._link, self.to_commit
        busy = self._committing and not self._committing.done()
        if busy or not link or position is None or position is self._committed:
            return
        self._committed = position

        def commit() -> None:
            try:
                link.admin.commit({int(p): at for p, at in position["offsets"].items()})
            except ClientError as error:
                reason = self._cluster.redact(error)
                log.warning("Offsets were not committed, which only affects lag tools: %s", reason)

        if position["topic_id"] == link.first_topic.id:
            self._committing = in_background(commit)

    def _finish_commit(self) -> None:
        if self._committing:
            wait([self._committing], self._timing.timeout_s)

    def _hand_over(self, chunks: list[Chunk]) -> None:
        link, cluster = self._link, self._cluster
        up = cluster.problem is None
        ends = link.leaders.ends if link and up else _outdated(self._view.ends)
        view = View(
            copy.copy(self._cursor),
            copy.copy(cluster),
            self._partitions,
            ends,
            link.high_watermarks if link else {},
            up,
            ended=bool(link and up) and self._at_final_ends(),
            problem=cluster.problem or (link.problem if link else self._view.problem),
        )
        with self._handover:
            self._chunks += chunks
            self._view = view
            if chunks:
                self._handover.notify_all()


def _outdated(ends: Mapping[int, End]) -> dict[int, End]:
    """They still give the lag, and no longer show that a partition is caught up."""
    return {p: End(end.offset, -float("inf")) for p, end in ends.items()}

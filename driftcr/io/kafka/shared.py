"""Several monitors of one topic on one consumer, each with a position of its own.

A monitor that starts elsewhere in the topic, or cannot keep pace, gets a consumer to itself, so
that it holds nobody up. Once it is near an older consumer again, it moves over to that.
"""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from driftcr.data.types import State
from driftcr.io.source import Chunk, Source, SourceStatus

# Records that may wait for one monitor, which bounds the memory. Half as many count as near.
_MOST_WAITING = 40_000
# A new consumer costs a login and several requests, so one that was needed is kept this long.
_STAY_ALONE_S = 60.0
# Long enough for every monitor to have had a turn, in which it may let a partition go.
_STALL_S = 3.0


@dataclass(eq=False)
class _Consumer:
    source: Source
    waiting: dict["Tap", list[Chunk]] = field(default_factory=dict)
    holds: dict["Tap", frozenset[int]] = field(default_factory=dict)
    _stalled_since_s: float | None = None

    @property
    def held(self) -> frozenset[int]:
        return frozenset().union(*(self.holds.get(tap, ()) for tap in self.waiting))

    def hold_back(self, tap: "Tap", partitions: Collection[int]) -> None:
        """Pause what any tap wants paused, unless that leaves another with nothing to read."""
        self.holds[tap] = frozenset(partitions)
        status, held, now_s = self.source.status(), self.held, time.monotonic()
        unread = status.unread
        if not unread <= held or all(unread <= self.holds.get(t, set()) for t in self.waiting):
            self._stalled_since_s = None
        elif self._stalled_since_s is None:
            self._stalled_since_s = now_s
        elif now_s - self._stalled_since_s > _STALL_S and (wanted := unread - self.holds[tap]):
            for holder in [t for t in self.waiting if wanted & self.holds.get(t, set())]:
                del self.waiting[holder]
        self.source.hold_back(self.held)

    def fetch(self, timeout_s: float) -> None:
        chunks = self.source.poll(timeout_s)
        for tap, queue in list(self.waiting.items()):
            if chunks and sum(len(chunk.places) for chunk in queue) > _MOST_WAITING:
                del self.waiting[tap]
            else:
                queue += chunks


@dataclass(frozen=True)
class _Move:
    """The consumer that a tap is moving to, and where it stood when its records began to wait."""

    to: _Consumer
    position: State
    incidents: Counter[str]


class SharedTopic:
    """`open_source` makes a source for the topic, which connects only when it is first polled."""

    def __init__(self, open_source: Callable[[], Source]) -> None:
        self.open_source = open_source
        # The oldest first.
        self.consumers: list[_Consumer] = []

    def leave(self, consumer: _Consumer, tap: "Tap") -> None:
        consumer.waiting.pop(tap, None)
        consumer.holds.pop(tap, None)
        if not consumer.waiting and consumer in self.consumers:
            self.consumers.remove(consumer)
            consumer.source.close()


class SharedTopics:
    """Monitors can share a consumer if they name the same topic, with the same Kafka options."""

    def __init__(self) -> None:
        self._topics: list[tuple[object, SharedTopic]] = []

    def tap(self, options: object, open_source: Callable[[], Source]) -> "Tap":
        self._topics = [entry for entry in self._topics if entry[1].consumers]
        topic = next((topic for known, topic in self._topics if known == options), None)
        if topic is None:
            self._topics.append((options, topic := SharedTopic(open_source)))
        return Tap(topic)


class Tap:
    """One monitor's `Source`. One thread uses all the taps of a topic."""

    def __init__(self, topic: SharedTopic) -> None:
        self._topic = topic
        self._home = _Consumer(topic.open_source())
        self.name = self._home.source.name
        self._position = self._home.source.position()
        self._status = self._home.source.status()
        self._move: _Move | None = None
        # After a move, until the new consumer has passed it: the position that was reached before.
        self._floor: State | None = None
        self._incidents: Counter[str] = Counter(self._status.incidents)
        self._seen_at_home: Counter[str] = Counter()
        self._alone_until_s = 0.0

    def seek(self, position: State | None) -> None:
        self._home.source.seek(position)
        self._position = self._home.source.position()
        twins = (c for c in self._topic.consumers if _distance(c, self._position) == 0)
        if (twin := next(twins, None)) is not None:
            self._home.source.close()
            self._home, self._seen_at_home = twin, _incidents(twin)
        else:
            self._topic.consumers.append(self._home)
        self._home.waiting[self] = []

    def poll(self, timeout_s: float) -> list[Chunk]:
        if self not in self._home.waiting:
            self._go_alone()
        home = self._home
        if not home.waiting[self]:
            home.fetch(timeout_s)
        chunks, home.waiting[self] = home.waiting[self], []
        position, status = home.source.position(), home.source.status()
        incidents = Counter(status.incidents) - self._seen_at_home
        if self._floor is not None:
            if incidents:
                # The log has changed, and offsets from before no longer say what was counted.
                self._go_alone()
                return []
            chunks, position = self._above_floor(self._floor, chunks, position)
        self._incidents.update(incidents)
        self._seen_at_home.update(incidents)
        self._position, self._status = position, replace(status, incidents=dict(self._incidents))
        self._move_on()
        return chunks

    def position(self) -> State:
        return self._position

    def hold_back(self, partitions: Collection[int]) -> None:
        self._home.hold_back(self, partitions)

    def commit(self, position: State) -> None:
        # The group has one offset a partition, which several consumers would pull back and forth.
        if [self._home] == self._topic.consumers[:1]:
            self._home.source.commit(position)

    def status(self) -> SourceStatus:
        return self._status

    def close(self) -> None:
        if self._move is not None:
            self._topic.leave(self._move.to, self)
        self._topic.leave(self._home, self)

    def _go_alone(self) -> None:
        self.close()
        self._home = _Consumer(self._topic.open_source(), {self: []})
        self._topic.consumers.append(self._home)
        self._home.source.seek(self._position)
        self._move, self._floor, self._seen_at_home = None, None, Counter()
        self._alone_until_s = time.monotonic() + _STAY_ALONE_S

    def _above_floor(
        self, floor: State, chunks: list[Chunk], position: State
    ) -> tuple[list[Chunk], State]:
        counted = floor["offsets"]
        rest = (_from_offset(c, counted.get(str(c.partition), 0)) for c in chunks)
        if ahead := {p for p, at in counted.items() if at > position["offsets"].get(p, 0)}:
            offsets = position["offsets"] | {p: counted[p] for p in ahead}
            # An epoch belongs to its offset, and either position may lack one.
            epochs = {p: n for p, n in position.get("epochs", {}).items() if p not in ahead}
            epochs |= {p: n for p, n in floor.get("epochs", {}).items() if p in ahead}
            position = position | {"offsets": offsets, "epochs": epochs}
        else:
            self._floor = None
        return [chunk for chunk in rest if len(chunk.places)], position

    def _move_on(self) -> None:
        """Read on at home until the records that wait at the other consumer leave no gap."""
        if self._move is not None and self not in self._move.to.waiting:
            self._move = None
        if (move := self._move or self._begin_move()) is None:
            return
        self._move, offsets = move, self._position["offsets"]
        if all(offsets.get(p, 0) >= at for p, at in move.position["offsets"].items()):
            self._topic.leave(self._home, self)
            self._home, self._seen_at_home = move.to, move.incidents
            self._move, self._floor = None, self._position

    def _begin_move(self) -> _Move | None:
        if self._home.held or time.monotonic() < self._alone_until_s:
            return None
        for older in self._topic.consumers[: self._topic.consumers.index(self._home)]:
            if not older.held and _distance(older, self._position) <= _MOST_WAITING / 2:
                older.waiting[self] = []
                return _Move(older, older.source.position(), _incidents(older))
        return None


def _from_offset(chunk: Chunk, offset: int) -> Chunk:
    return chunk.take(slice(bisect_left(chunk.places, offset), None))


def _incidents(consumer: _Consumer) -> Counter[str]:
    return Counter(consumer.source.status().incidents)


def _distance(consumer: _Consumer, position: State) -> float:
    """In offsets, over all partitions."""
    other = consumer.source.position()
    ours, theirs = position["offsets"], other["offsets"]
    if position["topic_id"] != other["topic_id"] or ours.keys() != theirs.keys():
        return float("inf")
    return float(sum(abs(at - theirs[partition]) for partition, at in ours.items()))

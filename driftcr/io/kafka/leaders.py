"""Where each partition ends, as its leader says. A dead broker looks like an idle partition
to a consumer, so the leaders are asked, each on its own: a silent one holds up no other."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import Future, wait
from typing import NamedTuple

from driftcr.io.kafka.client import LATEST, Admin, ClientError, Topic

_ASK_AGAIN_S = 0.1
_NAMED_PARTITIONS = 10


class End(NamedTuple):
    """How far a reader of committed records could get, at a time on the steady clock or later."""

    offset: int
    asked_s: float


class Leaders:
    """`ends` is replaced and never changed, so another thread may keep it."""

    def __init__(self, admin: Admin, topic: Topic, timeout_s: float) -> None:
        self.topic = topic
        self.ends: dict[int, End] = {}
        self._admin = admin
        self._timeout_s = timeout_s
        self._probes: dict[tuple[int, ...], tuple[Future[dict[int, int]], float]] = {}
        self._unanswered_since_s: dict[int, float] = {}

    def first_look(self, partitions: Collection[int]) -> dict[int, int]:
        """The ends of those partitions that can be read. It is an error if none can."""
        asked_s = time.monotonic()
        ends = self._ask_and_wait(partitions, LATEST)
        self.ends = {p: End(offset, asked_s) for p, offset in ends.items()}
        self._unanswered_since_s = {p: asked_s for p in partitions if p not in ends}
        if partitions and not ends:
            raise ClientError(self.describe(partitions))
        return ends

    def find(self, partitions: Collection[int], time_ms: int) -> dict[int, int]:
        """The offset at a time in every one of these partitions."""
        found = self._ask_and_wait(partitions, time_ms)
        if missing := set(partitions) - set(found):
            raise ClientError(self.describe(missing))
        return found

    def probe(self, topic: Topic, partitions: Collection[int]) -> None:
        """Ask for the ends without waiting. `collect` takes the answers."""
        now_s, before = time.monotonic(), self.topic.leaders
        # A broker that lags behind the others may not know of the newest partitions.
        self.topic = topic._replace(leaders=before | topic.leaders)
        # A new leader is not to blame for the silence of the old one.
        self._unanswered_since_s = dict.fromkeys(partitions, now_s) | {
            p: since_s
            for p, since_s in self._unanswered_since_s.items()
            if self.topic.leaders.get(p) == before.get(p)
        }
        for leader, led in self._by_leader(partitions).items():
            if tuple(led) not in self._probes:
                self._probes[tuple(led)] = self._admin.offsets(leader, led, LATEST), now_s
        leaderless = (p for p in self.ends if self.topic.leaders.get(p) is None)
        self.ends = self.ends | {p: End(self.ends[p].offset, -math.inf) for p in leaderless}

    def collect(self) -> None:
        for led, (answer, asked_s) in list(self._probes.items()):
            if answer.done():
                current = {
                    p: End(offset, asked_s)
                    for p, offset in answer.result().items()
                    if p not in self.ends or self.ends[p].asked_s < asked_s
                }
                self.ends = self.ends | current
                for partition in current:
                    self._unanswered_since_s.pop(partition, None)
            elif time.monotonic() - asked_s < self._timeout_s:
                continue
            del self._probes[led]

    def leaderless(self, partitions: Iterable[int]) -> set[int]:
        return {p for p in partitions if self.topic.leaders.get(p) is None}

    def silent(self, for_s: float) -> set[int]:
        """Partitions that have a leader, and no answer from it for this long."""
        before_s = time.monotonic() - for_s
        waiting = {p for p, since_s in self._unanswered_since_s.items() if since_s <= before_s}
        return waiting - self.leaderless(waiting)

    def describe(self, partitions: Collection[int]) -> str:
        """Why these partitions cannot be read."""
        leaderless = sorted(self.leaderless(partitions))
        reasons = [f"no broker leads {_named(leaderless)}"] if leaderless else []
        reasons += [
            f"broker {leader} at {self.topic.brokers.get(leader, 'an unknown address')}, "
            f"the leader of {_named(led)}, does not answer"
            for leader, led in sorted(self._by_leader(partitions).items())
        ]
        return "; ".join(reasons)

    def _by_leader(self, partitions: Iterable[int]) -> dict[int, list[int]]:
        led = defaultdict(list)
        for partition in sorted(partitions):
            if (leader := self.topic.leaders.get(partition)) is not None:
                led[leader].append(partition)
        return led

    def _ask_and_wait(self, partitions: Collection[int], time_ms: int) -> dict[int, int]:
        found: dict[int, int] = {}
        deadline_s = time.monotonic() + self._timeout_s
        while groups := self._by_leader(set(partitions) - set(found)):
            answers = [self._admin.offsets(leader, led, time_ms) for leader, led in groups.items()]
            for answer in wait(answers, max(0, deadline_s - time.monotonic())).done:
                found |= answer.result()
            if time.monotonic() >= deadline_s:
                break
            if any(p not in found for led in groups.values() for p in led):
                # A new leader refuses for a moment.
                time.sleep(_ASK_AGAIN_S)
        return found


def _named(partitions: list[int]) -> str:
    """
    >>> _named([3]), _named([3, 5])
    ('partition 3', 'partitions 3, 5')
    """
    more = len(partitions) - _NAMED_PARTITIONS
    listed = ", ".join(map(str, partitions[:_NAMED_PARTITIONS]))
    plural = "s" * (len(partitions) > 1)
    return f"partition{plural} {listed}" + (f" and {more} more" if more > 0 else "")

"""`--results` on a topic."""

import logging
import time
from collections import deque
from collections.abc import Sequence

import msgspec

from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.writer import KafkaWriter
from driftcr.io.results import as_result
from driftcr.stream.view import Update

log = logging.getLogger(__name__)

_KEY = ("monitor", "segment", "time", "kind", "class_name")


class TopicSink:
    """A `Sink`. Each record's key names its result, so that compaction keeps one of each."""

    def __init__(self, url: str, options: KafkaOptions, monitor: str) -> None:
        self._writer = KafkaWriter(url, options)
        self._monitor = monitor
        # What the writer's buffer had no room for.
        self._waiting: deque[tuple[bytes, bytes]] = deque()
        self._failing = False

    def write(self, updates: Sequence[Update]) -> None:
        for update in updates:
            result = as_result(update, self._monitor)
            key = {name: result[name] for name in _KEY if name in result}
            self._waiting.append((msgspec.json.encode(key), msgspec.json.encode(result)))
        while self._waiting:
            had_room = self._writer.flush(0)
            if not self._writer.send(*self._waiting[0]):
                if not had_room:
                    return
                log.error(
                    "A result is too large for Kafka, and is left out: %s", self._waiting[0][0]
                )
            self._waiting.popleft()

    def flush(self, patience_s: float) -> bool:
        # An outage is waited for only once, since other monitors wait too.
        known_outage = self._failing and self._writer.problem is not None
        deadline_s = time.monotonic() + (0 if known_outage else patience_s)
        while (flushed := self._writer.flush(max(deadline_s - time.monotonic(), 0))) and self.full:
            self.write([])
        self._failing = not flushed
        if self._failing:
            cause = self._writer.problem or "it is slow to answer"
            log.error("Results are waiting for %s: %s", self._writer.name, cause)
        return flushed

    @property
    def full(self) -> bool:
        return bool(self._waiting)

    def close(self) -> None:
        self._writer.close()

"""What the merger knows of the workers' partitions. Each sketch record is a heartbeat of one."""

from collections.abc import Collection

from driftcr.daemon.intake import Heartbeat
from driftcr.scaleout.sketch_record import Header
from driftcr.stream.watermark import SourceProgress

# Long enough for Kafka to notice a dead worker and hand its partitions on.
_SILENT_AFTER_US = 60_000_000


class Heartbeats:
    def __init__(self) -> None:
        # Only partitions of the topic as it now is, which after a recreation may be fewer.
        self._current: dict[int, Heartbeat] = {}
        self._last: dict[int, Heartbeat] = {}
        self._read_at_us: dict[int, int] = {}
        # The workers' time, and the partitions that were out of reach since the last `progress`.
        self.now_us = 0
        self._unreadable: set[int] = set()
        self._overdue: dict[int, bool] = {}

    def add(self, header: Header, sink_partition: int, written_us: int, now_us: int) -> None:
        self._read_at_us[header.partition] = now_us
        self.now_us = max(self.now_us, written_us)
        last, age_us = self._last.get(header.partition), header.caught_up_age_us
        # A worker that misses its heartbeats was cut off, unless it does so every time.
        overdue = last is not None and written_us > last.written_us + last.valid_us
        if header.unreadable or (overdue and not self._overdue.get(header.partition)):
            self._unreadable.add(header.partition)
        self._overdue[header.partition] = overdue
        self._last[header.partition] = Heartbeat(
            header.topic_id,
            header.partitions,
            header.end,
            sink_partition,
            written_us,
            header.valid_us,
            None if age_us is None else written_us - age_us,
            header.quiet,
            header.behind,
        )
        self._current = {}

    def last(self, partition: int) -> Heartbeat | None:
        return self._last.get(partition)

    @property
    def partitions(self) -> range:
        """All of them, heard from or not. Before any record, there is at least the first."""
        return range(max((beat.partitions for beat in self._beats().values()), default=1))

    @property
    def quiet(self) -> bool:
        return self._all_heard() and all(beat.quiet for beat in self._beats().values())

    @property
    def behind(self) -> bool:
        return any(beat.behind for beat in self._beats().values())

    def progress(self) -> SourceProgress:
        """The events' topic as the workers saw it. A dead worker's partitions stay as they were."""
        beats, unreadable, self._unreadable = self._beats(), self._unreadable, set()
        caught_up = {p: b.caught_up_us for p, b in beats.items() if b.caught_up_us is not None}
        return SourceProgress(self.now_us, self.partitions, caught_up, unreadable)

    def silent(self, caught_up: Collection[int], now_us: int) -> list[int]:
        """Partitions with no news, though the sink is read to its end where news would be."""
        silent = []
        for partition in self.partitions:
            beat = self._beats().get(partition)
            looked = beat.sink_partition in caught_up if beat else bool(caught_up)
            waited_us = now_us - self._read_at_us.setdefault(partition, now_us)
            if looked and waited_us > _SILENT_AFTER_US + (beat.valid_us if beat else 0):
                silent.append(partition)
        return silent

    def can_pause(self, ahead: Collection[int]) -> set[int]:
        """The sink's partitions that can be paused without holding up a slower partition."""
        if not ahead or not self._all_heard():
            return set()
        beats, can_wait = self._beats(), set(ahead)
        needed = {beat.sink_partition for p, beat in beats.items() if p not in can_wait}
        return {beats[p].sink_partition for p in ahead if p in beats} - needed

    def to_state(self) -> dict[int, Heartbeat]:
        return dict(self._last)

    def restore(self, state: dict[int, Heartbeat]) -> None:
        self._last = dict(state)
        self._current = {}
        self.now_us = max((beat.written_us for beat in self._last.values()), default=0)

    def _all_heard(self) -> bool:
        return len(self._beats()) == len(self.partitions)

    def _beats(self) -> dict[int, Heartbeat]:
        if self._last and not self._current:
            topic_id = max(self._last.values(), key=lambda beat: beat.written_us).topic_id
            self._current = {p: b for p, b in self._last.items() if b.topic_id == topic_id}
        return self._current

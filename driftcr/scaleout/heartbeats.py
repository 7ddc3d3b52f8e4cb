"""What the workers last said of each partition of the events' topic."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

from driftcr.data.types import State
from driftcr.scaleout.sketch_record import Header

# Long enough for Kafka to notice a dead worker and hand its partitions on.
_SILENT_AFTER_US = 60_000_000


@dataclass(frozen=True)
class Heartbeat:
    topic_id: str | None
    partitions: int
    end: int
    sink_partition: int
    # The record's Kafka timestamp, which means the same whenever the record is read.
    written_us: int
    valid_us: int
    quiet: bool
    idle: bool
    behind: bool


class Heartbeats:
    def __init__(self) -> None:
        # Only partitions of the topic as it now is, which after a recreation may be fewer.
        self._current: dict[int, Heartbeat] = {}
        self._last: dict[int, Heartbeat] = {}
        self._read_at_us: dict[int, int] = {}
        # After a silence of the whole topic, each worker must look again before it is believed.
        self._doubt_until_us = 0

    def hear(self, header: Header, sink_partition: int, written_us: int, now_us: int) -> None:
        self._read_at_us[header.partition] = now_us
        if self._ends_a_silence(header, written_us):
            self._doubt_until_us = written_us + header.valid_us
        self._last[header.partition] = Heartbeat(
            header.topic_id,
            header.partitions,
            header.end,
            sink_partition,
            written_us,
            header.valid_us,
            header.quiet,
            header.idle,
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

    @property
    def all_heard_us(self) -> int:
        """The time up to which every worker has reported."""
        return min(beat.written_us for beat in self._beats().values())

    def idle(self) -> set[int]:
        """A dead worker's word runs out, since its partition may be filling up."""
        beats = self._beats()
        newest_us = max((beat.written_us for beat in beats.values()), default=0)
        return {
            partition
            for partition, beat in beats.items()
            if beat.idle and beat.written_us >= max(newest_us - beat.valid_us, self._doubt_until_us)
        }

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

    def carrying_only(self, ahead: Collection[int]) -> set[int]:
        """The sink's partitions that can be paused without holding up a slower partition."""
        if not ahead or not self._all_heard():
            return set()
        beats, can_wait = self._beats(), self.idle().union(ahead)
        needed = {beat.sink_partition for p, beat in beats.items() if p not in can_wait}
        return {beats[p].sink_partition for p in ahead if p in beats} - needed

    def to_state(self) -> State:
        return {str(partition): asdict(beat) for partition, beat in self._last.items()}

    def restore(self, state: State) -> None:
        self._last = {int(partition): Heartbeat(**beat) for partition, beat in state.items()}
        self._current = {}

    def _ends_a_silence(self, header: Header, written_us: int) -> bool:
        # Not while the last doubt is fresh, or a trickle of events would hold panes open for good.
        return (
            not header.idle
            and header.partition in self._last
            and written_us >= self._doubt_until_us + header.valid_us
            and self._last[header.partition].idle
            and all(beat.idle for beat in self._beats().values())
        )

    def _all_heard(self) -> bool:
        return len(self._beats()) == len(self.partitions)

    def _beats(self) -> dict[int, Heartbeat]:
        if self._last and not self._current:
            topic_id = max(self._last.values(), key=lambda beat: beat.written_us).topic_id
            self._current = {p: b for p, b in self._last.items() if b.topic_id == topic_id}
        return self._current

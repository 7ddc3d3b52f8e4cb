"""The merger: from workers' sketch records to sums in the tracker."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from driftcr.daemon.feed import Activity
from driftcr.daemon.intake import Upstream
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.data.types import State
from driftcr.errors import quote
from driftcr.io.decode import DecoderUnavailableError
from driftcr.io.source import Chunk
from driftcr.model.reference import Reference
from driftcr.scaleout.sketch_ids import read_ids
from driftcr.scaleout.sketch_record import Header, Recipe, Sketch, decode
from driftcr.storage.container import DamagedError, NewerFormatError
from driftcr.stream.panes import PaneSums
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker
from driftcr.stream.watermark import Reading

log = logging.getLogger(__name__)

_REASONS = ("foreign_sketch", "repeated_sketch")
_INCIDENTS = ("sketch_refused", "sketch_missing", "sketched_topic_recreated")
# Long enough for Kafka to notice a dead worker and hand its partitions on.
_SILENT_AFTER_US = 60_000_000
_STORED_BEAT = (
    *("topic_id", "partitions", "end", "sink_partition", "written_us", "valid_us"),
    *("caught_up_us", "quiet", "behind"),
)


class Heartbeat(NamedTuple):
    topic_id: str | None
    partitions: int
    end: int
    sink_partition: int
    # The record's Kafka timestamp, which means the same whenever the record is read.
    written_us: int
    valid_us: int
    caught_up_us: int | None
    quiet: bool
    behind: bool


class Heartbeats:
    def __init__(self) -> None:
        # Only partitions of the topic as it now is, which after a recreation may be fewer.
        self._current: dict[int, Heartbeat] = {}
        self._last: dict[int, Heartbeat] = {}
        self._read_at_us: dict[int, int] = {}
        # The workers' time, and the partitions that were out of reach since the last `reading`.
        self.now_us = 0
        self._unreadable: set[int] = set()
        self._overdue: dict[int, bool] = {}

    def hear(self, header: Header, sink_partition: int, written_us: int, now_us: int) -> None:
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

    def reading(self) -> Reading:
        """The events' topic as the workers saw it. A dead worker's partitions stay as they were."""
        beats, unreadable, self._unreadable = self._beats(), self._unreadable, set()
        caught_up = {p: b.caught_up_us for p, b in beats.items() if b.caught_up_us is not None}
        return Reading(self.now_us, self.partitions, caught_up, unreadable)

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
        beats, can_wait = self._beats(), set(ahead)
        needed = {beat.sink_partition for p, beat in beats.items() if p not in can_wait}
        return {beats[p].sink_partition for p in ahead if p in beats} - needed

    def to_state(self) -> State:
        return {
            str(partition): dict(zip(_STORED_BEAT, beat, strict=True))
            for partition, beat in self._last.items()
        }

    def restore(self, state: State) -> None:
        self._last = {
            int(partition): Heartbeat(*(beat[key] for key in _STORED_BEAT))
            for partition, beat in state.items()
        }
        self._current = {}
        self.now_us = max((beat.written_us for beat in self._last.values()), default=0)

    def _all_heard(self) -> bool:
        return len(self._beats()) == len(self.partitions)

    def _beats(self) -> dict[int, Heartbeat]:
        if self._last and not self._current:
            topic_id = max(self._last.values(), key=lambda beat: beat.written_us).topic_id
            self._current = {p: b for p, b in self._last.items() if b.topic_id == topic_id}
        return self._current


class SketchIntake:
    """Takes records that are sketches. With `to_end`, it waits for no record yet to be written."""

    def __init__(self, reference: Reference, settings: Settings, *, to_end: bool) -> None:
        self._recipe = Recipe.of(reference, settings)
        self._width = reference.embedding.width
        self._to_end = to_end
        self._heartbeats = Heartbeats()
        self._topic: str | None = None
        # In events: those that workers left out, and those of the records refused here.
        self._rejected = Counter(dict.fromkeys(_REASONS, 0))
        self.skipped = 0
        self._incidents = dict.fromkeys(_INCIDENTS, 0)
        self._activity = Activity()
        self._silent: list[int] = []

    def take(self, chunk: Chunk, tracker: Tracker, now_us: int | None) -> Sequence[Reject]:
        assert chunk.timestamps_us is not None
        assert now_us is not None
        records, rejects = self._decode(chunk)
        for position, (header, sums, times_us) in records.items():
            if not self._accept(header, sums):
                continue
            written_us = int(chunk.timestamps_us[position])
            self._heartbeats.hear(header, chunk.partition, written_us, now_us)
            self._rejected.update(header.rejected)
            self.skipped += header.skipped
            self._take_ids(header, tracker)
            if len(sums) or header.rejected:
                tracker.expect(range(header.partitions))
                rejected = sum(header.rejected.values())
                tracker.add_sums(sums, times_us, rejected, header.partition, written_us)
        return rejects

    def reading(self, activity: Activity, now_us: int | None) -> Reading:
        assert now_us is not None
        self._activity = activity
        self._silent = self._heartbeats.silent(activity.status.caught_up, now_us)
        if self._silent:
            log.warning("%s", self._problem())
        return self._heartbeats.reading()

    def to_hold_back(self, tracker: Tracker) -> Collection[int]:
        held = self._heartbeats.carrying_only(tracker.ahead())
        others_have_more = any(n for p, n in self._activity.status.lag.items() if p not in held)
        return held if others_have_more or not self._to_end else ()

    def upstream(self) -> Upstream:
        return Upstream(
            rejected=self._rejected,
            incidents=self._incidents,
            quiet=self._heartbeats.quiet,
            behind=self._heartbeats.behind,
            problem=self._problem(),
        )

    def to_state(self) -> State:
        return {
            "topic": self._topic,
            "heartbeats": self._heartbeats.to_state(),
            "rejected": dict(self._rejected),
            "skipped": self.skipped,
        }

    def restore(self, state: State) -> None:
        self.skipped = state.get("skipped", 0)
        if "heartbeats" in state:
            self._topic = state["topic"]
            self._heartbeats.restore(state["heartbeats"])
            self._rejected.update(state["rejected"])

    def _decode(self, chunk: Chunk) -> tuple[dict[int, Sketch], list[Reject]]:
        assert not isinstance(chunk.records, Table)
        records, rejects = {}, []
        for position, data in enumerate(chunk.records):
            try:
                records[position] = decode(data or b"")
            except NewerFormatError as error:
                raise DecoderUnavailableError(str(error)) from None
            except DamagedError as error:
                rejects.append(Reject(position, "malformed", str(error)))
        return records, rejects

    def _accept(self, header: Header, sums: PaneSums) -> bool:
        if difference := self._difference(header, sums):
            self._refuse(header, sums, "foreign_sketch", f"its worker has {difference}")
            return False
        self._topic = header.topic
        last = self._heartbeats.last(header.partition)
        if last and last.topic_id != header.topic_id:
            self._incidents["sketched_topic_recreated"] += 1
            log.error("The workers' topic %s was deleted and recreated", header.topic)
        elif last and header.start < last.end:
            why = f"offsets before {last.end} are counted. Were the workers' offsets reset?"
            self._refuse(header, sums, "repeated_sketch", why)
            return False
        elif last and header.start > last.end:
            self._incidents["sketch_missing"] += 1
            log.error(
                "Offsets %d to %d of %s, partition %d, have no usable sketch and are not counted",
                *(last.end, header.start - 1, header.topic, header.partition),
            )
        return True

    def _take_ids(self, header: Header, tracker: Tracker) -> None:
        if tracker.learner is None or "ids" not in header.extras:
            return
        try:
            width = tracker.learner.readings.width
            tracker.identified.append(read_ids(header.extras["ids"], tracker.reference, width))
        except ValueError as error:
            self._incidents["sketch_refused"] += 1
            log.error("Refused the ids of a sketch: %s", error)

    def _difference(self, header: Header, sums: PaneSums) -> str | None:
        if header.recipe != self._recipe:
            return header.recipe.differences(self._recipe) or "other settings"
        if self._topic not in (None, header.topic):
            return f"the source topic {quote(header.topic)}, not {quote(str(self._topic))}"
        return None if sums.sums.shape[1] == self._width else "sums of another length"

    def _refuse(self, header: Header, sums: PaneSums, reason: str, why: str) -> None:
        events = int(sums.counts.sum())
        self._rejected[reason] += events
        self._incidents["sketch_refused"] += 1
        fields = {"reason": reason, "partition": header.partition, "events": events}
        log.error("Refused a sketch: %s", why, extra={"fields": fields})

    def _problem(self) -> str | None:
        if not self._silent:
            return None
        return f"no worker has sent a usable sketch for partitions {self._silent[:20]} lately"

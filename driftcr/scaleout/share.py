"""What a worker has read from its partitions and not yet published."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace

import numpy as np

from driftcr.daemon.clock import Clock
from driftcr.daemon.intake import Activity, with_record_times
from driftcr.daemon.rejects import FirstLook, RejectTally
from driftcr.data.types import State
from driftcr.io.decode import Decoder
from driftcr.io.kafka.group import Claim
from driftcr.io.source import Chunk
from driftcr.model.reference import Reference
from driftcr.scaleout.sketch_record import Header, Recipe, encode
from driftcr.stream.inlet import Inlet
from driftcr.stream.panes import PaneSums
from driftcr.stream.progress import FUTURE, WAIT, Progress
from driftcr.stream.settings import Settings

_QUIET_AFTER_S = 1.0
_FLUSH_EVERY_S = (0.5, 5.0)
# Rows of sums that are worth a transaction before its time, which also bounds memory.
_FULL_ROWS = 2048
# A record vouches for its partition through one missed heartbeat and a slow transaction.
_VALID_FLUSHES, _VALID_SLACK_S = 2, 2.0


class Handover(Inlet):
    """Late and future events are judged here, where the order of the events is still known."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        super().__init__(reference, settings, followed=())

    @property
    def rows(self) -> int:
        return len(self._open)

    def drain(self) -> tuple[PaneSums, dict[str, int]]:
        """The sums since the last call, oldest first, and the events dropped, by reason."""
        part = self._open.pop(math.inf)
        for partition, progress in self._progress.items():
            part = _no_later_than_believed(part, progress)
            # Only a leap still under way is left for the tracker to believe or not.
            leaping = {seen for _, _, seen in progress.streak}
            verdicts = [WAIT if seen in leaping else FUTURE for _, seen in progress.waiting]
            self._release(partition, np.array(verdicts, np.int64))
            progress.waiting = []
        part = PaneSums.join([part, *self._held.values()])
        dropped, self.dropped, self._held = self.dropped, dict.fromkeys(self.dropped, 0), {}
        return part.take(np.argsort(part.latest, kind="stable")), dropped


def _no_later_than_believed(part: PaneSums, progress: Progress) -> PaneSums:
    """Scattered events from a fast clock, once added up, would pass for a leap in time.

    So only rows that hold nothing but the leap under way keep a time past the partition's.
    """
    leaping = np.isin(part.latest, [time for time, _, _ in progress.streak])
    leaping &= part.counts[leaping].sum() <= sum(events for _, events, _ in progress.streak)
    return replace(part, latest=np.where(leaping, part.latest, part.latest.clip(max=progress.time)))


def default_flush_s(settings: Settings) -> float:
    shortest, longest = _FLUSH_EVERY_S
    return min(max(settings.pane / 1e6, shortest), longest)


@dataclass(frozen=True)
class Job:
    """What stays the same through every rebalance."""

    reference: Reference
    settings: Settings
    decoder: Decoder
    flush_every_s: float


@dataclass
class Batch:
    """One transaction: records for each partition, and the position that they reach."""

    position: State
    records: dict[int, list[bytes]] = field(default_factory=dict)
    events: int = 0
    rejected: Counter[str] = field(default_factory=Counter)


class Share:
    """Lives as long as its claim. Dropping it loses nothing: the events are read again."""

    def __init__(self, job: Job, claim: Claim, clock: Clock) -> None:
        self.claim = claim
        self.activity = Activity(job.settings)
        self._job = job
        self._clock = clock
        partitions = claim.assignment.partitions
        self._sums = {p: Handover(job.reference, job.settings) for p in partitions}
        self._rejects = {p: RejectTally(claim.source.name, logged=True) for p in partitions}
        self._first_look = FirstLook(job.decoder)
        self._starts = dict(claim.committed)
        self._uncounted: deque[Chunk] = deque()

    @property
    def full(self) -> bool:
        return sum(sums.rows for sums in self._sums.values()) >= _FULL_ROWS

    def read(self, timeout_s: float) -> None:
        """After a DecoderUnavailableError, nothing may be drained until a read succeeds."""
        if not self._uncounted:
            self._uncounted.extend(self.claim.source.poll(timeout_s))
        heard_from = [chunk.partition for chunk in self._uncounted]
        while self._uncounted:
            self._count(self._uncounted[0])
            self._uncounted.popleft()
        self.activity.observe(self.claim.source.status(), heard_from, self._clock.steady_s())

    def drain(self) -> Batch:
        """Every partition gets a record; one without events is its heartbeat."""
        assert not self._uncounted
        job, status = self._job, self.activity.status
        batch = Batch(self.claim.source.position())
        quiet = self.activity.quiet_partitions(0 if status.ended else _QUIET_AFTER_S)
        idle = self.activity.idle_partitions
        for partition in status.partitions:
            sums, dropped = self._sums[partition].drain()
            rejected = self._rejects[partition].totals + Counter(dropped)
            self._rejects[partition].totals.clear()
            end = batch.position["offsets"][str(partition)]
            header = Header(
                recipe=Recipe.of(job.reference, job.settings),
                topic=batch.position["topic"],
                topic_id=batch.position["topic_id"],
                partitions=max(self.claim.topic_partitions, partition + 1),
                partition=partition,
                start=self._starts.get(partition, end),
                end=end,
                valid_us=round((_VALID_FLUSHES * job.flush_every_s + _VALID_SLACK_S) * 1e6),
                quiet=partition in quiet,
                idle=partition in idle,
                behind=self.activity.behind,
                rejected=dict(rejected),
            )
            self._starts[partition] = end
            batch.records[partition] = encode(header, sums)
            batch.events += int(sums.counts.sum())
            batch.rejected += rejected
        return batch

    def _count(self, chunk: Chunk) -> None:
        events = self._job.decoder.decode(chunk)
        self._first_look.after(chunk)
        now_us = int(self._clock.wall_s() * 1e6)
        if events.times_us is None:
            events = with_record_times(events, chunk, now_us)
        self._starts.setdefault(chunk.partition, chunk.places[0])
        self._sums[chunk.partition].add(events, chunk.partition, now_us)
        self._rejects[chunk.partition].add(chunk, events.rejects)

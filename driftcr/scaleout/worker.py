"""The worker's loop: stay in the group, read, and publish."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from driftcr.daemon.clock import Clock, stuck_problem
from driftcr.io.decode import REJECT_REASONS
from driftcr.io.kafka.cursor import INCIDENTS
from driftcr.io.kafka.group import Claim, Group
from driftcr.scaleout.shard import Job, Shard
from driftcr.scaleout.status import WorkerStatus

log = logging.getLogger(__name__)

_POLL_S = 0.2
# Several calls to a silent broker, each with its own time limit, can fall in one turn.
_STUCK_AFTER_S = 120.0


class Worker:
    """One thread calls `run`. Others may read `status`, and call `stop` and the probes."""

    def __init__(self, name: str, job: Job, group: Group, clock: Clock) -> None:
        self._incidents = dict.fromkeys(INCIDENTS, 0)
        self.status = WorkerStatus(
            name,
            group.source.topic,
            group.problem,
            incidents=self._incidents,
            rejected=dict.fromkeys(REJECT_REASONS, 0),
        )
        self._job = job
        self._group = group
        self._clock = clock
        self._shard: Shard | None = None
        self._stop_wanted = False
        self._turned_at_s = self._flush_at_s = clock.steady_s()

    def run(self, *, exit_at_end: bool = False) -> None:
        """Until `stop`, or with `exit_at_end` until its partitions are read to their ends."""
        while not self._stop_wanted:
            at_end = self._turn()
            self._update_status()
            self._turned_at_s = self._clock.steady_s()
            if at_end and exit_at_end:
                break
        else:
            self._flush()
        log.info("Stopped", extra={"fields": {"events": self.status.events}})

    def stop(self) -> None:
        self._stop_wanted = True

    def health_problem(self) -> str | None:
        return stuck_problem(self._clock.steady_s() - self._turned_at_s, _STUCK_AFTER_S)

    def readiness_problem(self) -> str | None:
        return self.status.problem or self.health_problem()

    @property
    def _blocked_by(self) -> str | None:
        return self._shard.feed.blocked_by if self._shard else None

    def _turn(self) -> bool:
        """Returns whether all there was to read is published."""
        self._adopt(self._group.claim(_POLL_S))
        if (shard := self._shard) is None:
            return False
        if not shard.claim.assignment.partitions:
            self._clock.sleep(_POLL_S)
            return self._group.publish({}, {})
        shard.read(_POLL_S)
        if self._blocked_by:
            self._clock.sleep(_POLL_S)
        if shard.feed.midway:
            return False
        ended = shard.activity.status.ended
        due = ended or shard.full or self._clock.steady_s() >= self._flush_at_s
        return due and self._flush() and ended

    def _adopt(self, claim: Claim | None) -> None:
        if self._shard and self._shard.claim is not claim:
            self._incidents = dict(self.status.incidents)
            self._shard = None
        if claim and self._shard is None:
            self._shard = Shard(self._job, claim, self._clock)
            self._flush_at_s = self._clock.steady_s()
            partitions = sorted(claim.assignment.partitions)
            log.info("Assigned partitions", extra={"fields": {"partitions": partitions}})

    def _flush(self) -> bool:
        shard, status = self._shard, self.status
        if shard is None or shard.feed.midway or not shard.activity.status.up:
            return False
        transaction = shard.drain()
        if not self._group.publish(transaction.records, transaction.position):
            self.status = replace(status, failed_transactions=status.failed_transactions + 1)
            self._update_status()
            self._adopt(None)
            return False
        self._flush_at_s = self._clock.steady_s() + self._job.flush_every_s
        self.status = replace(
            status,
            events=status.events + transaction.events,
            rejected=_added(status.rejected, transaction.rejected),
            skipped=status.skipped + transaction.skipped,
            transactions=status.transactions + 1,
            last_transaction_s=self._clock.wall_s(),
        )
        return True

    def _update_status(self) -> None:
        source = self._shard.activity.status if self._shard else None
        self.status = replace(
            self.status,
            problem=self._blocked_by or self._group.problem or (source.problem if source else None),
            lag=source.lag if source else {},
            incidents=_added(self._incidents, source.incidents if source else {}),
        )


def _added(counts: Mapping[str, int], more: Mapping[str, int]) -> dict[str, int]:
    """Unlike adding counters, this keeps the zeros."""
    total = Counter(counts)
    total.update(more)
    return dict(total)

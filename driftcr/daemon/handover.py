"""Going on from a backfill: the events that it has counted, which the source may bring again."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from driftcr.data.rows import Events


class Backfilled(Struct):
    """The history ended at the time `until`, of which it had `ties` events.

    Times may be whole days, so a source that `overlaps` the history can have more of the last one.
    """

    until: int
    ties: int
    overlaps: bool = False

    def uncounted(self, events: Events) -> Events:
        """The others are skipped."""
        assert events.times_us is not None
        times = events.times_us
        rejects = [r for r in events.rejects if r.time_us is None or r.time_us > self.until]
        if times.min(initial=self.until + 1) > self.until and len(rejects) == len(events.rejects):
            return events
        counted = times < self.until
        self.overlaps |= bool(counted.any())
        tied = np.flatnonzero(times == self.until)[: self.ties * self.overlaps]
        counted[tied], self.ties = True, self.ties - len(tied)
        skipped = events.skipped + int(counted.sum()) + len(events.rejects) - len(rejects)
        return replace(events.take(np.flatnonzero(~counted)), rejects=rejects, skipped=skipped)

"""One partition's sums, gathered by a worker and handed to a tracker elsewhere."""

import math
from dataclasses import replace

import numpy as np

from driftcr.model.reference import Reference
from driftcr.stream.inlet import Inlet
from driftcr.stream.panes import PaneSums
from driftcr.stream.progress import FUTURE, WAIT, Progress
from driftcr.stream.settings import Settings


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

"""What is normal for each segment: stated, or learned in a warm-up and then never moved."""

import numpy as np

from driftcr.alarms.slots import PerSlot
from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.readout import Readout
from driftcr.model.reference import Reference
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings

# A segment's warm-up goes on until it has this many events: its baseline's error stays for good.
_FEWEST_IN_SEGMENT = 200
# With this many, a warm-up may end during a silence. A season's never does.
_FEWEST_BEFORE_SILENCE = 500


class Baselines(PerSlot):
    """A baseline is a `reading`, which alarms compare with, and the `shares` that it stands for."""

    def __init__(self, reference: Reference, settings: Settings) -> None:
        super().__init__()
        self._solver, self._settings = reference.solver, settings
        stated = settings.stated_shares(reference.classes)
        self.stated = None if stated is None else np.array(stated)
        if settings.baseline == "reference":
            self.stated = reference.solver.shares
        self.begun = self.declare("begun", dtype=bool)
        self.armed = self.declare("armed", dtype=bool)
        # Set by a rebaseline, after which stated shares no longer apply.
        self.relearns = self.declare("relearns", dtype=bool)
        # The tick before the first event, and the one before the first that is tested.
        self.born = self.declare("born", dtype=np.int64)
        self.since = self.declare("since", dtype=np.int64)
        self.armed_pane = self.declare("armed_pane", dtype=np.int64)
        self._due_age = self.declare("_due_age", dtype=np.int64)
        self.events = self.declare("events")
        self.sums = self.declare("sums", reference.embedding.width)
        self.reading = self.declare("reading", len(reference.classes))
        self.shares = self.declare("shares", len(reference.classes))
        # The error of a baseline: 1 / its events if it is learned, and else a variance.
        self.error = self.declare("error")
        self.stated_variance = self.declare("stated_variance", len(reference.classes))

    def learns(self, slots: Ints) -> Bools:
        return np.asarray(self.relearns[slots] | (self.stated is None))

    def warm_up_panes(self, slots: Ints) -> Ints:
        """Nothing can be learned in no time, so a warm-up of zero is then one window."""
        settings = self._settings
        if settings.warm_up:
            return np.full(len(slots), settings.panes_in(settings.warm_up))
        return self.learns(slots) * settings.window_panes

    def begin(self, rows: Closed, ticks: Ints) -> Ints:
        """Start the warm-up of slots that these rows are the first of. Returns those slots."""
        fresh = np.flatnonzero(~self.begun[rows.slots])
        if not len(fresh):
            return fresh
        new, first = np.unique(rows.slots[fresh], return_index=True)
        self.begun[new] = True
        self.relearns[new] |= self.relearns[0]
        self.born[new] = ticks[fresh[first]] - 1
        self._due_age[new] = rows.ages[fresh[first]] - 1 + self.warm_up_panes(new)
        return new

    def ready(self, rows: Closed) -> Bools:
        """The rows with which a warm-up is complete, or more than complete."""
        ready = ~self.armed[rows.slots] & (rows.ages >= self._due_age[rows.slots])
        if not ready.any():
            return np.asarray(ready)
        fewest = np.full(len(self.events), max(self._settings.min_events, _FEWEST_IN_SEGMENT))
        fewest[0] = self._settings.min_events
        lacking = fewest - self.events
        ready &= (np.bincount(rows.slots, rows.counts, len(lacking)) >= lacking)[rows.slots]
        for slot in np.unique(rows.slots[ready]).tolist():
            own = rows.slots == slot
            ready[own] &= np.cumsum(rows.counts[own]) >= lacking[slot]
        return np.asarray(ready)

    def due_in_silence(self, coming: Closed | None = None) -> tuple[Ints, Ints]:
        """The slots whose warm-up a silence can end, now or amid the coming rows, and when."""
        events = self.events
        if coming is not None:
            events = events + np.bincount(coming.slots, coming.counts, len(events))
        enough = events >= max(_FEWEST_BEFORE_SILENCE, self._settings.min_events)
        slots = np.flatnonzero(~self.armed & enough & (not self._settings.season))
        return slots, self._due_age[slots]

    def learn(self, slots: Ints, counts: Floats, sums: Floats) -> None:
        present, codes = np.unique(slots, return_inverse=True)
        self.events[present] += np.bincount(codes, counts)
        if len(present) == len(slots):
            self.sums[slots] += sums
        else:
            self.sums[present] += (codes == np.arange(len(present))[:, None]) @ sums

    def arm(self, slots: Ints, readout: Readout, tick: int, pane: int | Ints) -> None:
        self.armed[slots], self.armed_pane[slots] = True, pane
        learned, stated = slots[self.learns(slots)], slots[~self.learns(slots)]
        if len(learned):
            events, sums = self.events[learned], self.sums[learned]
            self.reading[learned] = readout.shares(events, sums)
            self.shares[learned] = self._solver.solve(events, sums, self._settings.tolerance).ratios
            self.error[learned], self.since[learned] = 1 / events, tick
        if self.stated is not None:
            self.reading[stated] = self.shares[stated] = self.stated
            self.stated_variance[stated] = readout.reference_variance(self.stated)
            self.since[stated] = self.born[stated]

"""Running totals of a few numbers, so that the sum over any recent stretch is one subtraction."""

import numpy as np

from driftcr.data.types import Floats, Ints, State


class Ledger:
    """Indexed by tick: the panes that had events, numbered from 1. So gaps cost nothing.

    At least the last `keep` ticks can be looked up.
    """

    def __init__(self, channels: int, keep: int) -> None:
        self.tick = 0
        self._keep = keep
        self._first = 0
        self._totals = np.zeros((1, 1, channels))
        self._panes = np.full(1, np.iinfo(np.int64).min)

    def grow(self, slots: int) -> None:
        if (more := slots - self._totals.shape[1]) > 0:
            self._totals = np.pad(self._totals, ((0, 0), (0, max(more, slots // 8)), (0, 0)))

    def append(self, ticks: Ints, panes: Ints, slots: Ints, values: Floats) -> None:
        """Enter rows (rows, channels) for the next ticks."""
        count = int(ticks[-1]) - self.tick
        self._make_room(count)
        last = self.tick - self._first
        block = self._totals[last : last + count + 1]
        block[1:] = 0
        block[ticks - self.tick, slots] = values
        np.cumsum(block, axis=0, out=block)
        self._panes[ticks - self._first] = panes
        self.tick += count

    def total(self, ticks: Ints, slots: Ints) -> Floats:
        """The totals up to and including these ticks. The arguments broadcast."""
        _, width, channels = self._totals.shape
        flat = np.maximum(ticks - self._first, 0) * width + slots
        return np.asarray(self._totals.reshape(-1, channels).take(flat, axis=0))

    def panes_from(self, starts: Ints, tick: int) -> Ints:
        """How many panes, empty ones too, the ticks after each start and up to `tick` span."""
        return np.asarray(
            self._panes[tick - self._first] - self._panes[starts + 1 - self._first] + 1
        )

    def last_tick_until(self, panes: Ints) -> Ints:
        known = self._panes[: self.tick - self._first + 1]
        return self._first + np.searchsorted(known, panes, side="right") - 1

    def to_state(self) -> State:
        kept = self._kept()
        return {
            "tick": self.tick,
            "totals": self._totals[kept].copy(),
            "panes": self._panes[kept].copy(),
        }

    def restore(self, state: State) -> None:
        self._totals, self._panes = state["totals"].copy(), state["panes"].copy()
        self.tick = state["tick"]
        self._first = self.tick - len(self._panes) + 1

    def _kept(self) -> slice:
        stop = self.tick - self._first + 1
        return slice(max(stop - self._keep - 1, 0), stop)

    def _make_room(self, count: int) -> None:
        if self.tick - self._first + count < len(self._panes):
            return
        kept = self._kept()
        spare = count + (kept.stop - kept.start) // 2
        self._totals = np.pad(self._totals[kept], ((0, spare), (0, 0), (0, 0)))
        self._panes = np.pad(self._panes[kept], (0, spare))
        self._first += kept.start

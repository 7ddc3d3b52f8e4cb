"""A baseline for each time slot of a day or a week."""

import numpy as np

from driftcr.alarms.slots import PerSlot
from driftcr.data.types import Floats, Ints
from driftcr.model.readout import Readout
from driftcr.stream.settings import Settings

# Quarters of an hour in a week.
_MOST_PHASES = 672
# A phase with fewer events borrows from its neighbours.
_FEWEST_EVENTS = 30
_STEP_SCORE = 2.5


class Seasons(PerSlot):
    """A time slot is called a phase here, as a slot is a segment's place in the arrays."""

    def __init__(self, settings: Settings, season: int, classes: int) -> None:
        super().__init__()
        self._pane, self._season = settings.pane, season
        panes = season // settings.pane
        fewest = -(-panes // _MOST_PHASES)
        self._panes_each = next((n for n in range(fewest, 2 * fewest) if panes % n == 0), fewest)
        self._phases = panes // self._panes_each
        self._exact = self._phases * settings.pane == season
        self._window_phases = min(-(-settings.window_panes // self._panes_each), self._phases)
        # Sums during the warm-up. After it, each phase's mean and the events behind it.
        self._readings = self.declare("_readings", self._phases, classes)
        self._events = self.declare("_events", self._phases)
        # Events in the warm-up for each pane of the cycle.
        self._density = self.declare("_density", self._phases)
        # How far the mix may move within a phase.
        self._steps = self.declare("_steps", self._phases, classes)

    @property
    def window_share(self) -> float:
        return self._window_phases / self._phases

    def learn(self, panes: Ints, slots: Ints, counts: Floats, readings: Floats) -> None:
        where = slots, self._phase(panes)
        np.add.at(self._events, where, counts)
        np.add.at(self._readings, where, counts[:, None] * readings)

    def finish(self, slot: int, readout: Readout) -> None:
        own = np.column_stack([self._events[slot], self._readings[slot]])
        totals = np.cumsum(np.concatenate([own] * 3), axis=0)
        pooled, widths = own.copy(), np.ones(self._phases)
        phases, reach = np.arange(self._phases), 1
        while len(thin := phases[pooled[:, 0] < _FEWEST_EVENTS]):
            width = min(2 * reach + 1, self._phases)
            last = self._phases + thin + width // 2
            pooled[thin], widths[thin] = totals[last] - totals[last - width], width
            if width == self._phases:
                break
            reach *= 2
        events, means = pooled[:, 0], pooled[:, 1:] / pooled[:, :1]
        self._events[slot], self._readings[slot] = events, means
        self._density[slot] = events / (widths * self._panes_each)
        if not self._exact:
            noise = readout.event_variance(means.clip(0, 1)) / events[:, None]
            chance = _STEP_SCORE * np.sqrt(noise + np.roll(noise, 1, axis=0))
            steps = np.maximum(np.abs(means - np.roll(means, 1, axis=0)) - chance, 0)
            self._steps[slot] = np.maximum(steps, np.roll(steps, -1, axis=0))

    def entries(self, panes: Ints, slots: Ints, counts: Floats) -> Floats:
        """Numbers (rows, 2K + 2) whose sums over any stretch are what `expectation` takes."""
        where = slots, self._phase(panes)
        each = [
            self._readings[where],
            self._steps[where],
            (counts - 1) / np.maximum(self._density[where], 1e-9),
            1 / np.maximum(self._events[where], 1),
        ]
        return np.asarray(counts[:, None] * np.column_stack(each))

    @staticmethod
    def expectation(sums: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """A stretch's usual reading, the slack around it, and 1 / the events that it rests on."""
        means = sums / counts
        readings, steps = np.split(means[..., :-2], 2, axis=-1)
        # Both are upper bounds: one is exact over whole phases, and the other within a phase.
        return readings, steps, np.minimum(means[..., -2:-1] / counts, means[..., -1:])

    def over_window(self, slots: Ints, pane: int) -> Floats:
        """The usual reading (slots, K) of the window that ends with this pane."""
        phases = self._phase(np.array([pane])) - np.arange(self._window_phases)
        weights = self._density[slots[:, None], phases][..., None] + 1e-12
        readings = self._readings[slots[:, None], phases]
        return np.asarray((weights * readings).sum(axis=1) / weights.sum(axis=1))

    def _phase(self, panes: Ints) -> Ints:
        middles = (panes * self._pane % self._season + self._pane / 2) / self._season
        return (middles * self._phases).astype(np.int64) % self._phases

"""The linear reading that alarms use, chosen for the stream's own mix."""

import numpy as np

from driftcr.data.types import Floats, State
from driftcr.model.solver import Solver
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings

_EVENTS = 500
_EVEN_SHARE = 0.03


class Tuning:
    """A reference is often rebalanced, and the best reading for 50% is a poor one for 1%.

    So the first events wait until they have shown the mix, and all are then read in one way.
    """

    def __init__(self, solver: Solver, settings: Settings, stated: Floats | None) -> None:
        self._solver, self._settings = solver, settings
        self._early: list[Closed] = []
        self._tune(solver.shares if stated is None else stated)
        self._tuned = stated is not None

    def restart(self) -> None:
        self._early, self._tuned = [], False

    def release(self, rows: Closed) -> Closed:
        """The rows that can be read now: none, or all that have waited and these."""
        if self._tuned:
            return rows
        rows = Closed.join([*self._early, rows])
        whole = np.flatnonzero(rows.slots == 0)
        events = np.cumsum(rows.counts[whole])
        elapsed = (rows.ages[whole] - rows.ages[0] + 1) * self._settings.pane
        over = elapsed >= (self._settings.warm_up or self._settings.window)
        if not (enough := over | (events >= _EVENTS)).any():
            self._early = [rows]
            return rows.take(slice(0))
        last = int(enough.argmax())
        sums = rows.sums[whole[: last + 1]].sum(axis=0, keepdims=True)
        self._tune(self._solver.solve(events[[last]], sums, self._settings.tolerance).ratios[0])
        self._early, self._tuned = [], True
        return rows

    def to_state(self) -> State:
        early = [dict(vars(rows)) for rows in self._early]
        return {"mix": self._mix, "tuned": self._tuned, "early": early}

    def restore(self, state: State) -> None:
        self._tune(state["mix"])
        self._early, self._tuned = [Closed(**rows) for rows in state["early"]], state["tuned"]

    def _tune(self, mix: Floats) -> None:
        self._mix = mix
        self.readout = self._solver.readout((1 - _EVEN_SHARE) * mix + _EVEN_SHARE / len(mix))

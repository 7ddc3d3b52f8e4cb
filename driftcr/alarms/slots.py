"""Arrays with a row for each segment's slot, and an on/off state that holds."""

import numpy as np

from driftcr.data.types import Bools, Ints, State
from driftcr.stream.panes import run_starts


class PerSlot:
    """Declared arrays grow, start again and are stored together. A new row is all zeros."""

    def __init__(self) -> None:
        self._arrays: list[str] = []

    def declare(self, name: str, *shape: int, dtype: type = np.float64) -> np.ndarray:
        """A new array, which must be kept in the attribute `name`."""
        self._arrays.append(name)
        return np.zeros((1, *shape), dtype)

    def grow(self, slots: int) -> None:
        for name in self._arrays:
            array = getattr(self, name)
            if (more := slots - len(array)) > 0:
                setattr(self, name, np.pad(array, [(0, more)] + [(0, 0)] * (array.ndim - 1)))

    def restart(self, slots: Ints) -> None:
        for name in self._arrays:
            getattr(self, name)[slots] = 0

    def to_state(self) -> State:
        return {name.lstrip("_"): getattr(self, name).copy() for name in self._arrays}

    def restore(self, state: State) -> None:
        for name in self._arrays:
            setattr(self, name, state[name.lstrip("_")].copy())


def latch(state: Bools, slots: Ints, fire: Bools, clear: Bools) -> tuple[Bools, Bools]:
    """Run each slot's switches (slots, C) through its rows (rows, C), which are in time order.

    Updates `state`. Returns the state after each row, and where it changed.

    >>> fire, clear = np.array([[[0], [1], [0], [0]], [[1], [0], [0], [1]]], bool)
    >>> latch(np.zeros((1, 1), bool), np.zeros(4, int), fire, clear)[0].ravel().tolist()
    [False, True, True, False]
    """
    on = state[slots]
    if not np.where(on, clear, fire).any():
        return on, np.zeros_like(on)
    order = np.argsort(slots, kind="stable")
    starts, initial = run_starts(slots[order]), on[order]
    told = (fire | clear)[order]
    rows = np.arange(len(slots))[:, None]
    last_told = np.maximum.accumulate(np.where(told | starts[:, None], rows, 0), axis=0)
    after = np.take_along_axis(np.where(told, fire[order], initial), last_told, axis=0)
    before = np.where(starts[:, None], initial, np.roll(after, 1, axis=0))
    ends = np.roll(starts, -1)
    state[slots[order][ends]] = after[ends]
    back = np.argsort(order)
    return after[back], (after != before)[back]

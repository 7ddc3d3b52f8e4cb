"""Sums that fade with each tick, at several rates: a memory of any length at a fixed size."""

from functools import cached_property

import numpy as np

from driftcr.data.types import Floats, Ints

MOST_TICKS = 64


class Fading:
    def __init__(self, decays: Floats) -> None:
        self._decays = decays

    @cached_property
    def _weights(self) -> Floats:
        """(rates, tick, source): source 0 is the sum so far, and the rest are the ticks."""
        lags = np.arange(1, MOST_TICKS + 1)[:, None] - np.arange(MOST_TICKS + 1)
        return np.asarray((lags >= 0) * self._decays[:, None, None] ** np.maximum(lags, 0))

    def add(self, sums: Floats, steps: Ints, slots: Ints, values: Floats) -> Floats:
        """Add rows (rows, C) to `sums` (slots, rates, C), `steps` ticks on, counting from 0.

        Rows are in order of step and slot. Returns the sums (rates, rows, C) after each of them.
        """
        ticks = int(steps[-1]) + 1
        present, codes = np.unique(slots, return_inverse=True)
        dense = np.zeros((ticks, len(present), values.shape[1]))
        dense[steps, codes] = values
        weights = self._weights[:, :ticks, : ticks + 1]
        faded = weights[..., 1:].reshape(-1, ticks) @ dense.reshape(ticks, -1)
        faded = faded.reshape(len(self._decays), *dense.shape)
        faded += weights[..., 0, None, None] * sums[present].transpose(1, 0, 2)[:, None]
        sums *= weights[:, -1, :1]
        sums[present] = faded[:, -1].transpose(1, 0, 2)
        flat = faded.reshape(len(faded), -1, values.shape[1])
        if flat.shape[1] == len(steps):
            return flat
        return flat.take(steps * len(present) + codes, axis=1)

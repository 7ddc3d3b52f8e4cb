"""How much more a segment's shares vary than independent events would, at each length of time.

The measure is the Hadamard variance: second differences of the means of three adjacent blocks,
which a level or a steady trend does not touch.
"""

import numpy as np

from driftcr.alarms.dispersion import dispersions
from driftcr.alarms.ledger import Ledger
from driftcr.alarms.slots import PerSlot
from driftcr.alarms.steps import without_steps
from driftcr.alarms.thresholds import skew_length
from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.readout import Readout
from driftcr.stream.settings import Settings

_SHORTEST_REVIEW = 64
# Blocks in a season. With fewer than the fewest, they would measure the cycle itself.
_FEWEST_BLOCKS, _MANY_BLOCKS = 64, 1000
# Degrees of freedom that are remembered at each length.
_MEMORY = 2000.0
# A block's weight is capped at this many times the usual; less where a shift may be its cause.
_CAP, _CAP_IN_SEASON, _CAP_NEAR_MOVE = 25.0, 9.0, 6.0


class Bursts(PerSlot):
    """Learns one review late, so that a shift has had time to show as one first."""

    def __init__(self, settings: Settings, classes: int) -> None:
        super().__init__()
        self.review_every = max(settings.window_panes, _SHORTEST_REVIEW)
        longest = self.review_every // 2
        self._season_panes = (settings.season or 0) // settings.pane
        if self._season_panes:
            longest = max(min(longest, self._season_panes // _FEWEST_BLOCKS), 1)
        self._lengths = [1 << level for level in range(longest.bit_length())]
        self.history = 2 * self.review_every + 3 * self._lengths[-1]
        levels = len(self._lengths)
        self._squares = self.declare("_squares", levels, classes)
        self._freedom = self.declare("_freedom", levels, classes)
        # The dispersion less 1, for blocks of 1, 2, 4, ... ticks. The last is for any longer.
        self._excess = self.declare("_excess", levels + 2, classes)
        # The usual events a tick, and a pane.
        self._rates = self.declare("_rates", 2)
        self._reviewed = self.declare("_reviewed", dtype=np.int64)
        # The last tick with an alarm, or with a move beyond chance that the tolerance let pass.
        self.moved_at = self.declare("moved_at", dtype=np.int64)

    def dispersion(self, slots: Ints, ticks: Ints, counts: Floats) -> Floats:
        """The factor (rows, H, K) on the variance of `counts` (rows, H) events in `ticks` (H,)."""
        rate = self._rates[slots, :1]
        # More events than usual hold more of a burst than usual.
        lengths = np.maximum(ticks, counts / np.where(rate > 0, rate, np.inf))
        _, levels, classes = self._excess.shape
        level = np.minimum(np.ceil(np.log2(lengths) - 0.3).astype(np.int64), levels - 1)
        excess = self._excess.reshape(-1, classes).take(slots[:, None] * levels + level, axis=0)
        return np.asarray(1 + excess)

    def pane_events(self, slots: Ints) -> Floats:
        return np.asarray(self._rates[slots, 1])

    def review(self, ledger: Ledger, readout: Readout, slots: Ints, born: Ints, until: int) -> None:
        """Learn from the ticks after `born` and up to `until` that each slot has not seen."""
        start = np.maximum(self._reviewed[slots], born)
        due = start < until
        if not due.any():
            return
        slots, born, start = slots[due], born[due], start[due]
        classes = self._squares.shape[2]
        first = max(int(start.min()) - 3 * self._lengths[-1], int(born.min()))
        totals = ledger.total(np.arange(first, until + 1)[:, None], slots)[..., : 1 + classes]
        stretch = totals[-1] - totals[start - first, np.arange(len(slots))]
        events = np.maximum(stretch[:, :1], 1)
        mix = (stretch[:, 1:] / events).clip(0, 1)
        variance = readout.event_variance(mix) + 1e-12
        kurtosis = 1.5 * skew_length(readout, mix) ** 2 / variance
        shaken = self.moved_at[slots] > np.maximum(ledger.tick - self.history, 0)
        if shaken.any():
            believed = variance[shaken] * (1 + self._excess[slots[shaken], -1])
            totals[:, shaken] = without_steps(totals[:, shaken], believed)
        shorter = None
        for level, length in enumerate(self._lengths):
            if 3 * length >= len(totals):
                break
            ends = np.arange(first + 3 * length, until + 1)[:, None]
            usable = (ends > start) & (ends - 3 * length >= born)
            usable &= ~shaken | (8 * length <= self.review_every)
            squares, weights = _second_differences(totals, length, usable, kurtosis)
            shorter = self._learn(slots, level, squares / variance, weights, shaken, shorter)
        self._reviewed[slots] = until
        rates = stretch[:, :1] / np.column_stack([until - start, ledger.panes_from(start, until)])
        self._rates[slots] += np.where(self._rates[slots] > 0, 0.5, 1) * (
            rates - self._rates[slots]
        )
        measures = self._squares[slots], self._freedom[slots], self._rates[slots, :1]
        self._excess[slots] = dispersions(*measures) - 1

    def _learn(
        self,
        slots: Ints,
        level: int,
        squares: Floats,
        weights: Floats,
        shaken: Bools,
        shorter: Floats | None,
    ) -> Floats:
        """Take in one length's blocks. Returns their mean, which caps the next length's."""
        # A cycle's own steps, such as the start of the night, would be a large share of the blocks.
        stepped = 0 < self._season_panes < _MANY_BLOCKS * self._lengths[level]
        if shorter is None:
            shorter = (_median if stepped else _mean)(squares, weights)
        usual = 1 + self._excess[slots, level]
        cap = (_CAP_IN_SEASON if self._season_panes else _CAP) * np.maximum(usual, 2 * shorter)
        # With nothing known yet there is nothing to cap by.
        cap[self._freedom[slots, : level + 1].sum(axis=1) + shorter == 0] = np.inf
        if stepped:
            weights = weights * (squares < cap)
        cap = np.where(shaken[:, None], _CAP_NEAR_MOVE * usual, cap)
        total, freedom = (weights * np.minimum(squares, cap)).sum(axis=0), weights.sum(axis=0)
        kept = np.minimum(_MEMORY / (self._freedom[slots, level] + 1e-12), 1)
        self._squares[slots, level] = kept * self._squares[slots, level] + total
        self._freedom[slots, level] = kept * self._freedom[slots, level] + freedom
        return np.asarray(total / (freedom + 1e-12))


def _mean(squares: Floats, weights: Floats) -> Floats:
    return np.asarray((weights * squares).sum(axis=0) / (weights.sum(axis=0) + 1e-12))


def _median(squares: Floats, weights: Floats) -> Floats:
    """The mean that the median implies, for squares of normal variables."""
    ordered = np.sort(np.where(weights > 0, squares, np.inf), axis=0)
    middle = np.take_along_axis(ordered, (weights > 0).sum(axis=0, keepdims=True) // 2, axis=0)[0]
    return np.where(np.isfinite(middle), middle / 0.455, 0)


def _second_differences(
    totals: Floats, length: int, usable: Bools, kurtosis: Floats
) -> tuple[Floats, Floats]:
    """Each triple of blocks' variance per event, and the degrees of freedom that it is worth."""
    blocks = totals[length:] - totals[:-length]
    inverse = 1 / np.maximum(blocks[..., :1], 1)
    means, filled = blocks[..., 1:] * inverse, blocks[..., 0] > 0.5
    a, b, c = slice(-2 * length), slice(length, -length), slice(2 * length, None)
    scale = inverse[a] + 4 * inverse[b] + inverse[c]
    squares = (means[a] - 2 * means[b] + means[c]) ** 2 / scale
    usable = usable & filled[a] & filled[b] & filled[c]
    # Triples overlap, and a rare class's are far from normal.
    overlap = 0.778 * length + 1.167 / length
    return squares, usable[..., None] / (overlap * (1 + kurtosis * scale / 24))

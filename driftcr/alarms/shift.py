"""Whether a class's share has left the band around its baseline, over any recent stretch."""

from dataclasses import dataclass

import numpy as np

from driftcr.alarms.baselines import Baselines
from driftcr.alarms.bursts import Bursts
from driftcr.alarms.ledger import Ledger
from driftcr.alarms.misfit import Findings
from driftcr.alarms.seasons import Seasons
from driftcr.alarms.slots import PerSlot
from driftcr.alarms.thresholds import burst_skew_length, horizons, margin, skew_length
from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.readout import Readout
from driftcr.stream.settings import Settings

# An alarm clears when every horizon is back within this share of its margin.
_CLEAR_WITHIN = 0.35
_TELLING_EVENTS = 1000
# How far a change of the features is taken to move a share, per standard deviation of residual.
_BIAS_PER_MISFIT = 1.0
_ONE_TICK = np.ones(1, np.int64)
_INTERVAL_SCORE = 1.96
# A detectable shift is caught nine times in ten.
_POWER_SCORE = 1.28


@dataclass(frozen=True)
class Verdicts:
    """`fire` and `clear` are (rows, K), and `stirred` (rows,) is `fire` without any band.

    The rest are (rows, horizons, K), and explain them.
    """

    fire: Bools
    clear: Bools
    stirred: Bools
    usual: Floats
    moved: Floats
    deviation: Floats
    strength: Floats

    def figures(self, row: int, column: int) -> list[float]:
        """Baseline, estimate and interval, over the horizon that fired or else the window."""
        horizon = self.strength[row, :, column].argmax() if self.fire[row, column] else -1
        at = row, horizon, column
        estimate, half = self.usual[at] + self.moved[at], _INTERVAL_SCORE * self.deviation[at]
        values = self.usual[at], estimate, estimate - half, estimate + half
        return [min(max(float(value), 0.0), 1.0) for value in values]


class Shifts(PerSlot):
    """Reads a ledger whose channels are [events, readings (K), misfit, the season's entries]."""

    def __init__(
        self, settings: Settings, baselines: Baselines, bursts: Bursts, seasons: Seasons | None
    ) -> None:
        super().__init__()
        self._settings, self._horizons = settings, horizons(settings.window_panes)
        self._baselines, self._bursts, self._seasons = baselines, bursts, seasons
        self._classes = baselines.shares.shape[1]
        self.channels = (2 + self._classes) + (2 + 2 * self._classes) * (seasons is not None)
        self.firing = self.declare("firing", self._classes, dtype=bool)

    def test(
        self,
        ledger: Ledger,
        readout: Readout,
        where: tuple[Ints, Ints, Ints],
        scores: Floats,
        findings: Findings,
    ) -> Verdicts:
        """Test the rows at these ticks, panes and slots, which the ledger already holds."""
        ticks, panes, slots = where
        oldest = ledger.last_tick_until(panes - self._settings.window_panes)
        oldest = np.maximum(oldest, self._baselines.since[slots])
        starts = np.maximum(ticks[:, None] - self._horizons, oldest[:, None])
        sums = ledger.total(ticks, slots)[:, None] - ledger.total(starts, slots[:, None])
        counts = np.maximum(sums[..., :1], 1)
        expected, slack, error = self._expectation(slots, sums, counts)
        moved = sums[..., 1 : 1 + self._classes] / counts - expected
        usual = self.as_shares(slots[:, None], expected)
        dispersion = self._bursts.dispersion(slots, self._horizons, counts[..., 0])
        band = self._settings.tolerance.width(usual) + slack
        deviation, chance = self._chance(
            readout, slots, (usual, moved, band), (counts, error, dispersion), scores
        )
        beyond = np.abs(moved) - band
        enough = (counts >= self._settings.min_events) & self._baselines.armed[slots, None, None]
        strength = enough * (beyond - self._bias(sums, counts, findings)) / chance
        # Traffic that has thinned out is no evidence that the mix is back.
        typical = self._bursts.pane_events(slots)[:, None] * self._settings.window_panes
        telling = counts[:, -1] >= np.minimum(typical / 4, _TELLING_EVENTS * dispersion[:, -1])
        clear = enough[:, -1] & telling & ((enough * beyond / chance).max(axis=1) < _CLEAR_WITHIN)
        fire = strength.max(axis=1) > 1
        stirred = (enough & (np.abs(moved) > chance + slack)).any(axis=(1, 2))
        usual = np.broadcast_to(usual, moved.shape)
        return Verdicts(fire, clear, stirred, usual, moved, deviation, strength)

    def as_shares(self, slots: Ints, readings: Floats) -> Floats:
        """Readings on the scale of the estimates, which a steady misfit sets apart from theirs."""
        offset = self._baselines.shares[slots] - self._baselines.reading[slots]
        return np.asarray((readings + offset).clip(0, 1))

    def detectable(
        self, readout: Readout, slots: Ints, usual: Floats, counts: Floats, scores: Floats
    ) -> Floats:
        """The smallest move (slots, K) that windows of `counts` events show."""
        usual, counts = usual[:, None], counts[:, None, None]
        error = self._baselines.error[slots, None, None]
        error = error / self._seasons.window_share if self._seasons else error
        dispersion = self._bursts.dispersion(slots, self._horizons[-1:], counts[..., 0])
        band = self._settings.tolerance.width(usual)
        scores = scores[:, -1:]
        # Towards one half the variance grows, so that is the harder direction.
        side, size = np.where(usual < 0.5, 1, -1), band + 1e-9
        for _ in range(3):
            deviation, chance = self._chance(
                readout, slots, (usual, side * size, band), (counts, error, dispersion), scores
            )
            size = np.minimum(band + chance + _POWER_SCORE * deviation, 1)
        return size[:, 0]

    def _expectation(
        self, slots: Ints, sums: Floats, counts: Floats
    ) -> tuple[Floats, Floats | float, Floats]:
        error = self._baselines.error[slots, None, None]
        if self._seasons is None:
            return self._baselines.reading[slots, None], 0.0, error
        expected, slack, own = self._seasons.expectation(sums[..., 2 + self._classes :], counts)
        return expected, slack, np.maximum(own, error)

    def _chance(
        self,
        readout: Readout,
        slots: Ints,
        shares: tuple[Floats, Floats, Floats],
        sizes: tuple[Floats, Floats, Floats],
        scores: Floats,
    ) -> tuple[Floats, Floats]:
        """The standard deviation of a move, and how far chance can take it in its direction."""
        (usual, moved, band), (counts, error, dispersion) = shares, sizes
        # If nothing has changed, these events and the baseline's together give the mix best.
        mix = (usual + moved * (counts * error / (1 + counts * error))).clip(0, 1)
        variance = readout.event_variance(mix.reshape(-1, self._classes)).reshape(mix.shape)
        # The share may lie anywhere in the band.
        variance = variance + band * np.abs(1 - 2 * mix) + 1e-12
        # A season's baseline is a stretch like this one, and any other is the whole warm-up.
        warm_up = self._baselines.events[slots, None]
        own = dispersion if self._seasons else self._bursts.dispersion(slots, _ONE_TICK, warm_up)
        stated = self._baselines.stated_variance[slots, None]
        sampling = variance * (dispersion / counts + own * error)
        deviation = np.sqrt(sampling + stated)
        # The baseline's own skew works the other way.
        lean = np.sign(moved) * (1 / counts - error) * sampling / (sampling + stated)
        skew = skew_length(readout, mix.reshape(-1, self._classes)).reshape(mix.shape)
        bursts = burst_skew_length(mix, variance, dispersion)
        return deviation, margin(scores[..., None], deviation, lean * skew, lean * bursts)

    def _bias(self, sums: Floats, counts: Floats, findings: Findings) -> Floats:
        """How far changed features may have moved each horizon's reading."""
        past = sums[..., 1 + self._classes, None] / counts
        if findings.sizes.any():
            # The ledger holds nothing for the panes before the change was noticed.
            overlap = np.minimum(findings.events[..., None, None] / counts, 1)
            past = np.maximum(past, (findings.sizes[..., None, None] * overlap).max(axis=0))
        return _BIAS_PER_MISFIT * past

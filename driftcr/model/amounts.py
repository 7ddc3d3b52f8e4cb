"""Each class's total of an amount, from a window's soft totals.

    total of a class ∝ its share * its soft mean amount in the window
                       * true mean / soft mean of the reference's classes at this mix

The totals are scaled to add up to the window's own, which is known. What is above zero (gains) and
what is below (losses) are shared out apart, so that refunds cannot reverse a ratio.
"""

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.mix import Z_95
from driftcr.model.performance import TINY, Interval, Parts, sides

_SIGNS = np.array([1, -1])[:, None, None]


def signed(parts: Parts) -> Floats:
    """Gains and losses (2, ..., K)."""
    return np.stack([parts["gain"], parts["loss"]])


class Totals:
    """Of G windows, for each of their events, in usual amounts. Arguments are as `Confusion`'s."""

    def __init__(self, window: Parts, by_class: Parts, rows: Floats) -> None:
        self._window, self._by_class, self._rows = window, by_class, rows
        self.whole = signed(window).sum(axis=2, keepdims=True)

    def portions(self, mix: Floats, log_ratios: Floats | float = 0) -> Floats:
        """Each class's part (2, G, K) of gains and losses. `log_ratios` add to the log means."""
        mix, by_class = mix + TINY, signed(self._by_class)
        true_mean = by_class.sum(axis=2)[:, None]
        soft_mean = mix @ by_class / (mix @ self._by_class["chance"])
        # One more row of the usual size, so that a class with hardly any losses says nothing.
        row = (mix * true_mean).sum(axis=2, keepdims=True) / self._rows + TINY
        means = (signed(self._window) + TINY**2) / (self._window["chance"] + TINY**2)
        weights = mix * means * (true_mean + row) / (soft_mean + row) * np.exp(log_ratios)
        return np.asarray(weights / weights.sum(axis=2, keepdims=True))

    @property
    def reference_variance(self) -> Floats:
        """Of a class's log mean amount against the rest's (2, 1, K), for so few rows."""
        mix = self._rows / self._rows.sum()
        sizes = (mix @ signed(self._by_class))[:, None] + TINY
        spread = sizes * (1 - sizes / sizes.sum(axis=2, keepdims=True))
        # Gains and losses each take their part of the variance.
        variance = mix @ self._by_class["square"] * spread / spread.sum(axis=0)
        return np.asarray(variance / spread**2 / self._rows.sum())

    def intervals(
        self, events: Floats, shares: Interval, log_ratios: Floats, variance: Floats
    ) -> Interval:
        """`variance` (2, G, K) is that of the log mean amounts, in endless windows.

        The intervals add the variances of the shares, of the means, and of each event's class.
        """
        portions = self.portions(shares.value, log_ratios)
        margin = Z_95 * np.sqrt(variance)
        ends = (_logit(end) - _logit(shares.value) for end in (shares.lower, shares.upper))
        by_share = [np.broadcast_to(end, margin.shape) for end in ends]
        odds_ratios = np.exp(np.clip([by_share, [-margin, margin]], -30, 30))
        cases = portions * odds_ratios / (1 - portions + portions * odds_ratios)
        # A wrong share moves gains and losses together. A wrong mean may move either.
        of_shares, of_means = (cases - portions) * self.whole
        of_gains, of_losses = of_means.swapaxes(0, 1)
        down, up = sides(np.stack([(of_shares * _SIGNS).sum(axis=1), of_gains, -of_losses]))
        gains, losses = self.whole
        chance = np.maximum(shares.value / np.maximum(self._window["chance"], TINY), 1)
        sampling = Z_95**2 * self._window["square"] * chance / events[:, None]
        value, swing = (portions * self.whole * _SIGNS).sum(axis=0), self._window["swing"]
        lower = np.maximum(value - np.sqrt(down + sampling) - swing, -losses)
        upper = np.minimum(value + np.sqrt(up + sampling) + swing, gains)
        return Interval(value, np.minimum(lower, value) + 0.0, np.maximum(upper, value))


def _logit(shares: Floats) -> Floats:
    return np.asarray(np.log((shares + TINY) / (1 - shares + TINY)))

"""A linear, unclipped reading of the shares, for alarms: clipping would bias a mean of panes."""

from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Floats, Ints


@dataclass(frozen=True)
class Readout:
    """One event with features x reads as `weights @ x + offset`: on average, its own class.

    `class_variance` and `class_third_moment` (true class, K) are central moments of that reading.
    `wander_variance` (K,) is how far the reading strayed over time within an ordered reference.
    """

    weights: Floats
    offset: Floats
    class_variance: Floats
    class_third_moment: Floats
    class_rows: Floats
    wander_variance: Floats

    def shares(self, counts: Ints | Floats, sums: Floats) -> Floats:
        return np.asarray(sums @ self.weights.T / np.asarray(counts)[..., None] + self.offset)

    def event_variance(self, mix: Floats) -> Floats:
        """The variance of one independent event's reading, the chance of its class included."""
        return mix @ self.class_variance + mix * (1 - mix)

    def reference_variance(self, mix: Floats) -> Floats:
        """The variance from the reference's own error, which no number of events removes."""
        return (mix**2 / self.class_rows) @ self.class_variance + self.wander_variance

"""A segment's labels beside its windows, period by period, and the true shares that follow."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from driftcr.data.types import Bools, Floats, Ints

# Standard errors in half of a 95% interval.
ERRORS_95 = 1.96


@dataclass(frozen=True)
class Evidence:
    """One segment's past periods that have both events and labels, oldest first.

    Of all a period's `events`: their mean `reading` (T, R), which begins with the K posteriors;
    the `estimate` and the `mix` reading (T, K) without labels; and the shares, lower and upper
    bounds that were `reported` (T, 3, K).

    Of its `labels`: their `counts` (T, K + 1) and the `sums` (T, K + 1, R) of their readings, by
    class, with every class that the reference lacks last; and the `squares` (T, R) of the readings.
    Where ids are sampled, one label stands for several in those three.
    """

    periods: Ints
    events: Floats
    reading: Floats
    estimate: Floats
    mix: Floats
    reported: Floats
    labels: Floats
    counts: Floats
    sums: Floats
    squares: Floats

    def __len__(self) -> int:
        return len(self.periods)

    def take(self, which: Bools | Ints | slice) -> "Evidence":
        return Evidence(*(getattr(self, column.name)[which] for column in fields(self)))

    @property
    def classes(self) -> int:
        return int(self.estimate.shape[1])

    @property
    def posterior(self) -> Floats:
        return self.reading[:, : self.classes]

    @cached_property
    def labelled(self) -> Floats:
        """The events that the labels stand for."""
        return np.asarray(self.counts.sum(axis=1))

    @cached_property
    def gap(self) -> Floats:
        """How far the labelled events' mean posterior is from that of all events (T, K)."""
        sums = self.sums[:, :, : self.classes].sum(axis=1)
        return np.asarray(sums / self.labelled[:, None] - self.posterior)

    @cached_property
    def truth(self) -> Floats:
        """The true shares: the posterior of all events, plus its mean error on the labelled."""
        shares = self.counts / self.labelled[:, None]
        known = np.maximum(1 - shares[:, -1:], 1 / self.events[:, None])
        # Not clipped: with few labels that would bias the mean of a rare class upwards.
        truth = shares[:, :-1] / known - self.gap
        return np.asarray(truth + (1 - truth.sum(axis=1, keepdims=True)) / self.classes)

    @cached_property
    def event_variance(self) -> Floats:
        """The variance (K,) of one event's class about its posterior, over all periods."""
        k, total = self.classes, self.labelled.sum()
        counts, sums = self.counts.sum(axis=0)[:k], self.sums.sum(axis=0)[:, :k]
        squared = (counts - 2 * np.diagonal(sums) + self.squares.sum(axis=0)[:k]) / total
        return np.asarray(np.maximum(squared - ((counts - sums.sum(axis=0)) / total) ** 2, 0))

    @cached_property
    def noise(self) -> Floats:
        """The variance (T, K) of `truth`, where only some events are labelled."""
        return np.maximum(1 / self.labels - 1 / self.events, 0)[:, None] * self.event_variance

    def completed(self, index: int) -> "Evidence":
        """The same, if every event without a label is of this class."""
        counts, sums = self.counts.copy(), self.sums.copy()
        counts[:, index] += np.maximum(self.events - self.labelled, 0)
        sums[:, index] += self.reading * self.events[:, None] - self.sums.sum(axis=1)
        # The squares of the rest are not known. Their mean's square is the least they can be.
        rest = np.maximum(counts[:, index] - self.counts[:, index], 1)[:, None]
        squares = self.squares + (sums[:, index] - self.sums[:, index]) ** 2 / rest
        return replace(self, labels=self.events, counts=counts, sums=sums, squares=squares)

"""The block of the embedding that shares out each event's prediction and amount among the classes.

An event counts towards a class by its probability of being of it. Sums of these features are a soft
confusion table and soft totals, which `performance` and `amounts` fit to the estimated shares.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftcr.data.extras import NO_PREDICTION
from driftcr.data.rows import Rows
from driftcr.data.types import Floats, Shape
from driftcr.model.curves import Thresholds

# Of each class's share: keeps the logarithm of a posterior that was clipped at 0 within reason.
_FLOOR = 0.02
# In usual amounts. Beyond the first, one event can rule a total, and its square would leave
# rounding errors in a sliding sum. Beyond the second, so would the amount, which counts as missing.
LARGE, LARGEST = 1e3, 1e12
# A probability under this, of being of a class or of not being, is outside a 95% interval.
_UNLIKELY = 0.025


@dataclass(frozen=True)
class Calibration:
    """logits = `inverse_temperature` * log posterior + `biases` + the amount's sizes @ `slopes`."""

    inverse_temperature: Annotated[float, Meta(ge=-1e6, le=1e6)]
    biases: Annotated[Floats, Shape("K")]
    slopes: Annotated[Floats, Shape("2 K")]

    def probabilities(self, logs: Floats, sizes: Floats) -> Floats:
        """(events, K), from log posteriors of that shape."""
        odds = self.inverse_temperature * logs + self.biases + sizes @ self.slopes
        odds = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -30))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Attribution:
    """`weights` and `offset` make posteriors of the discriminants, at the mix `shares`.

    The probabilities take no notice of the prediction, so a new or broken classifier gets no credit
    for what the old one knew. `unit` is a usual amount, or None if no amount is read.
    """

    shares: Annotated[Floats, Shape("K", 1e-15, 1)]
    weights: Annotated[Floats, Shape("K T")]
    offset: Annotated[Floats, Shape("K")]
    calibration: Calibration
    predicts: bool
    unit: Annotated[float, Meta(ge=1e-100, le=1e100)] | None
    # Whether amounts are also summed in squares, which --sample needs.
    squared: bool = False
    thresholds: Thresholds | None = None
    # Whether the reference's classes are the predictions, for want of labels.
    unlabelled: bool = False

    @cached_property
    def parts(self) -> dict[str, slice]:
        """Where each feature lies in the block: a number for each class, or each threshold."""
        names = ["chance"]
        if self.predicts:
            names += ["covered", "predicted", "hit"]
        if self.unit is not None:
            names += ["gain", "loss", "square", "swing", "present"] + ["power"] * self.squared
        sizes = dict.fromkeys(
            names + ["scored", "log_loss"] * bool(self.thresholds), len(self.shares)
        )
        if self.thresholds:
            sizes |= dict.fromkeys(["above", "above_hit"], self.thresholds.edges.size)
        ends = zip(sizes, accumulate(sizes.values()), strict=True)
        return {name: slice(end - sizes[name], end) for name, end in ends}

    @property
    def width(self) -> int:
        return max(int(part.stop) for part in self.parts.values())

    def split(self, means: Floats) -> dict[str, Floats]:
        """The parts (..., K) of means (..., width) of this block."""
        return {name: np.maximum(means[..., part], 0) for name, part in self.parts.items()}

    def features(self, discriminants: Floats, rows: Rows) -> Floats:
        """(events, width), from the events' `discriminants` (events, T)."""
        probabilities, parts = (
            self.calibration.probabilities(self.log_posteriors(discriminants), self.sizes(rows)),
            [],
        )
        if rows.predictions is not None:
            predicted = rows.predictions[:, None] == np.arange(len(self.shares))
            covered = (rows.predictions != NO_PREDICTION)[:, None]
            parts += [probabilities * covered, predicted, probabilities * predicted]
        if self.unit is not None:
            amounts = self.in_units(rows)[:, None]
            parts += _amount_features(amounts, probabilities)
            if self.squared:
                parts.append(np.minimum(np.nan_to_num(amounts) ** 2, LARGE**2) * probabilities)
        if self.thresholds and rows.scores is not None:
            parts += self.thresholds.features(probabilities, rows.scores)
        return np.concatenate([probabilities, *parts], axis=1)

    def log_posteriors(self, discriminants: Floats) -> Floats:
        return np.asarray(
            np.log(
                np.clip(discriminants @ self.weights.T + self.offset, 0, 1) + _FLOOR * self.shares
            )
        )

    def in_units(self, rows: Rows) -> Floats:
        """The amounts; NaN where they are missing."""
        if self.unit is None or rows.amounts is None:
            return np.full(len(rows), np.nan)
        return (
            np.where(np.abs(rows.amounts) <= LARGEST * self.unit, rows.amounts, np.nan) / self.unit
        )

    def sizes(self, rows: Rows) -> Floats:
        """How far the amounts are above and below zero (events, 2), on a logarithmic scale."""
        return np.log1p(np.clip(np.outer(np.nan_to_num(self.in_units(rows)), [1, -1]), 0, LARGE))


def _amount_features(amounts: Floats, probabilities: Floats) -> list[Floats]:
    """What is above and below zero, its variance, and how far large amounts can swing a total."""
    present = ~np.isnan(amounts)
    amounts = np.where(present, amounts, 0)
    large = np.where(np.abs(amounts) > LARGE, np.abs(amounts), 0)
    likelier = np.maximum(probabilities, 1 - probabilities)
    return [
        np.maximum(amounts, 0) * probabilities,
        np.maximum(-amounts, 0) * probabilities,
        np.square(amounts * (large == 0)) * probabilities * (1 - probabilities),
        large * np.where(likelier < 1 - _UNLIKELY, likelier, 1 - likelier),
        present * probabilities,
    ]

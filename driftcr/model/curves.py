"""A score's ROC AUC, log loss and calibration, from a confusion table at each of some thresholds.

Each table is estimated as `performance` estimates that of the predictions. Arrays have the axes
G for windows, S for the classes that have a score, and B for thresholds.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from driftcr.data.types import Floats, Ints, Shape
from driftcr.model.mix import Z_95
from driftcr.model.performance import (
    TINY,
    Interval,
    Parts,
    cells,
    fitted_odds,
    hits,
    log_odds,
    odds_variance,
    sides,
)

# A probability of 0 has an endless loss.
_LEAST_CHANCE = 1e-7


@dataclass(frozen=True)
class Thresholds:
    """`unseen` is the AUC that lies between the `edges`, and `middles` the mean scores there.

    `losses` are each class's mean log loss between them, if the scores are all its probabilities.
    """

    classes: Annotated[Ints, Shape("scores", indexes="K")]
    edges: Annotated[Floats, Shape("scores thresholds", -1e300, 1e300)]
    middles: Annotated[Floats, Shape("scores bins", -1e300, 1e300)]
    unseen: Annotated[Floats, Shape("scores", -1, 1)]
    losses: Annotated[Floats | None, Shape("K bins", low=0)]

    def verify(self) -> None:
        if not 0 < self.edges.size == self.middles.size - len(self.classes):
            raise ValueError("Expected one more bin than thresholds")

    def features(self, probabilities: Floats, scores: Floats) -> list[Floats]:
        """The parts "scored", "log_loss", "above" and "above_hit" of an attribution."""
        scored = probabilities * ~np.isnan(scores[:, :1])
        above = scores[:, :, None] >= self.edges
        hit = above * probabilities[:, self.classes, None]
        loss = scored * log_losses(scores, self.classes, scored.shape[1])
        flat: list[np.ndarray] = [each.reshape(-1, self.edges.size) for each in (above, hit)]
        return [scored, loss, *flat]


def log_losses(scores: Floats, classes: Ints, count: int) -> Floats:
    """Each event's (events, K), if it were of that class."""
    chances = np.empty((len(scores), count))
    chances[:] = 1 - scores[:, :1]
    chances[:, classes] = scores
    return np.asarray(-np.log(np.fmax(np.minimum(chances, 1), _LEAST_CHANCE)))


class Curve(NamedTuple):
    """One score in one window: the share of events at or `above` each threshold, the `hits`
    among those, and the class's own `share`. `middles` are None unless they are probabilities."""

    thresholds: Floats
    middles: Floats | None
    above: Floats
    hits: Floats
    share: float


class Curves:
    """Among the events that have a score. The other arguments are as `Confusion`'s."""

    def __init__(self, bins: Thresholds, window: Parts, by_class: Parts, rows: Floats) -> None:
        self._bins, self._window, self._by_class, self._rows = bins, window, by_class, rows
        self.covered = np.maximum(window["scored"].sum(axis=1), TINY)[:, None, None]
        self.above = np.minimum(self.shaped(window["above"]) / self.covered, 1)

    def shaped(self, part: Floats) -> Floats:
        return part.reshape(*part.shape[:-1], *self._bins.edges.shape)

    def among_scored(self, shares: Floats, mix: Floats) -> Floats:
        rates = (self._window["scored"] + TINY**2) / (self._window["chance"] + TINY**2)
        among = shares * rates / (mix * rates).sum(axis=1, keepdims=True)
        return np.asarray(np.clip(among, TINY, 1 - TINY))

    def odds(self, mix: Floats) -> Floats:
        """The log odds ratios (G, S, B), if the windows have this mix."""
        tables = self._true_table(mix + TINY), self._soft_table(self._expected(mix))
        rows = self._rows[self._bins.classes, None]
        sizes = np.stack([rows, self._rows.sum() - rows])[:, None]
        return fitted_odds(*tables, self._soft_table(self._window), sizes)

    @property
    def soft_odds(self) -> Floats:
        """Those that the fields alone bear out."""
        return log_odds(self._soft_table(self._window) + TINY**2)

    def hits(self, true: Floats, odds: Floats) -> Floats:
        """From shares (..., G, K). A higher threshold cannot have more hits, or more errors."""
        found = hits(true[..., self._bins.classes, None], self.above, odds)
        return np.asarray(
            self.above - np.minimum.accumulate(self.above - np.minimum.accumulate(found, -1), -1)
        )

    @property
    def reference_variance(self) -> Floats:
        return odds_variance(self._true_table(self._rows[None]))

    def intervals(
        self, events: Floats, shares: Interval, odds: Floats, variance: Floats
    ) -> dict[str, Interval]:
        """As `Confusion.intervals`. All thresholds are taken to err together."""
        true, at = shares.value, self._bins.classes
        counts = cells(self.hits(true, odds), true[:, at, None], self.above)
        counts *= events[:, None, None] * self.covered
        margin = Z_95 * np.sqrt(variance + odds_variance(counts))
        # The estimate, then two cases for each error.
        trues = np.array([true, shares.lower, shares.upper, true, true])
        found = self.hits(trues, np.array([odds] * 3 + [odds - margin, odds + margin]))
        own = trues[..., at, None]
        inside, outside = _by_bin(found / own), _by_bin((self.above - found) / (1 - own))
        auc = self._for_classes(np.clip(_area(inside, outside) + self._bins.unseen, 0, 1))
        intervals = {"auc": _from_cases(auc, 1)}
        if (losses := self._bins.losses) is not None:
            means = (self._by_own_class(inside, outside) * losses).sum(axis=-1)
            means += self._within_bins(self._window) - self._within_bins(self._expected(true))
            loss = (trues * np.maximum(means, 0)).sum(axis=-1) / trues.sum(axis=-1)
            # Of two classes, one rises as the other falls.
            if true.shape[1] == 2:
                other = np.arange(2) != at[0]
                loss = (np.where(other, 1 - own[..., 0, :], trues) * means.clip(0)).sum(axis=-1)
            intervals["log_loss"] = _from_cases(loss, np.inf)
        return intervals

    def curves(self, true: Floats, odds: Floats, window: int) -> dict[int, Curve]:
        bins, found = self._bins, self.hits(true, odds)[window]
        middles = [None if bins.losses is None else each for each in bins.middles]
        return {
            k: Curve(bins.edges[s], middles[s], self.above[window, s], found[s], true[window, k])
            for s, k in enumerate(bins.classes.tolist())
        }

    def soft_auc(self, parts: Parts) -> Floats:
        """(G, K), if our own probabilities were the truth."""
        return self._for_classes(_area(*self._soft_spread(parts)))

    def _for_classes(self, auc: Floats) -> Floats:
        """NaN for a class without a score. Either of two classes has the other's AUC."""
        found = np.full((*auc.shape[:-1], len(self._rows)), np.nan)
        mirrored = auc.shape[-1] == 1 and len(self._rows) == 2
        found[..., slice(None) if mirrored else self._bins.classes] = auc
        return found

    def _soft_spread(self, parts: Parts) -> tuple[Floats, Floats]:
        hit, missed, wrong, rest = self._soft_table(parts) + TINY**2
        return _by_bin(hit / (hit + missed)), _by_bin(wrong / (wrong + rest))

    def _expected(self, mix: Floats) -> Parts:
        return {name: (mix + TINY) @ part for name, part in self._by_class.items()}

    def _by_own_class(self, inside: Floats, outside: Floats) -> Floats:
        """How each class is spread over the bins (..., K, B + 1) of the score that speaks of it."""
        spread = np.repeat(outside[..., :1, :], len(self._rows), axis=-2)
        spread[..., self._bins.classes, :] = inside
        return spread

    def _within_bins(self, parts: Parts) -> Floats:
        """The soft mean loss (G, K) that the bins leave out, as of scores that are far too sure."""
        assert self._bins.losses is not None
        spread = self._by_own_class(*self._soft_spread(parts))
        exact = parts["log_loss"] / (parts["scored"] + TINY**2)
        return np.asarray(exact - (spread * self._bins.losses).sum(axis=-1))

    def _true_table(self, mix: Floats) -> Floats:
        at, above = self._bins.classes, self._by_class["above"]
        true = mix * self._by_class["scored"].sum(axis=1)
        hit = mix[:, at, None] * self.shaped(above)[at, np.arange(len(at))]
        return cells(hit, true[:, at, None], self.shaped(mix @ above), true.sum(1)[:, None, None])

    def _soft_table(self, parts: Parts) -> Floats:
        hit, above = self.shaped(parts["above_hit"]), self.shaped(parts["above"])
        true = parts["scored"][..., None]
        return cells(hit, true[:, self._bins.classes], above, true.sum(axis=1, keepdims=True))


def _by_bin(above: Floats) -> Floats:
    """From the shares at or above each threshold, those between them."""
    return -np.diff(np.clip(above, 0, 1), axis=-1, prepend=1, append=0)


def _area(inside: Floats, outside: Floats) -> Floats:
    return np.asarray((inside * (np.cumsum(outside, axis=-1) - outside / 2)).sum(axis=-1))


def _from_cases(cases: Floats, most: float) -> Interval:
    value = cases[0]
    down, up = sides((cases[1:] - value).reshape(2, 2, *value.shape))
    return Interval(
        value, np.maximum(value - np.sqrt(down), 0), np.minimum(value + np.sqrt(up), most)
    )

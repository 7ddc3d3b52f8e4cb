"""A classifier's accuracy, precision, recall and F1, from a window's soft confusion table.

Each class has a table of two by two: is it the class, and was it predicted? One margin is the
estimated share, and the other was counted. That leaves one number, the odds ratio:

    log odds = true + slope * (soft of the window - soft)

where true and soft are the log odds that the reference's classes have at the window's mix, by their
labels and by their probabilities. Under label shift the bracket is 0, and the result is exact.
The slope is true / soft, so predictions that no longer follow the fields are taken for guesses.
The cost grows with the classes, not with their pairs.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats
from driftcr.model.mix import Z_95

Parts = Mapping[str, Floats]
TINY = 1e-9
_MOST_LOG_ODDS = 30
# Where the fields say little of the predictions, the slope would only magnify noise. On the real
# streams, a limit of 2 to 5 has the same error, and one of 1 has 2% more.
_STEEPEST, _WEAK = 3.0, 0.1
# How each cell moves with the true positives, while the margins hold.
SIGNS = np.array([1, -1, -1, 1])


class Interval(NamedTuple):
    """Estimates, and the ends of their 95% intervals."""

    value: Floats
    lower: Floats
    upper: Floats


def cells(hit: Floats, true: Floats, predicted: Floats, total: Floats | float = 1) -> Floats:
    """True positives, false negatives, false positives and true negatives (4, ...)."""
    return np.maximum([hit, true - hit, predicted - hit, total - true - predicted + hit], 0)


def log_odds(table: Floats) -> Floats:
    return np.asarray(np.tensordot(SIGNS, np.log(table), 1))


def odds_variance(counts: Floats) -> Floats:
    """Woolf's variance of the log odds ratio of a table of counts."""
    return np.asarray((1 / (counts + 0.5)).sum(axis=0))


def hits(true: Floats, predicted: Floats, odds: Floats) -> Floats:
    """The share of true positives in the table with these margins and this log odds ratio.

    >>> hits(np.array([0.5, 0.5]), np.array([0.2, 0.2]), np.array([0.0, 25.0])).round(3).tolist()
    [0.1, 0.2]
    """
    ratio = np.exp(np.clip(odds, -_MOST_LOG_ODDS, _MOST_LOG_ODDS))
    # Plackett's root, in a form that loses no digits at either extreme.
    slack, gap = 1 - true - predicted, true - predicted
    middle = slack + ratio * (true + predicted)
    across = true * (1 - true) + predicted * (1 - predicted)
    root = np.sqrt(np.maximum(slack**2 + 2 * ratio * across + (ratio * gap) ** 2, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.where(
            middle > 0,
            2 * ratio * true * predicted / (middle + root),
            (root - middle) / (2 - 2 * ratio),
        )
    return np.asarray(np.clip(found, np.maximum(-slack, 0), np.minimum(true, predicted)))


def fitted_odds(true: Floats, soft: Floats, window: Floats, rows: Floats) -> Floats:
    """From the three tables. The reference had `rows` (2, ...) of the class and of the rest."""
    # Half a row in each cell, so that one which the reference never filled says nothing.
    true, soft = (
        log_odds(table + np.repeat(0.5 / rows * (table[::2] + table[1::2]), 2, axis=0) + TINY**2)
        for table in (true, soft)
    )
    slope = np.clip((true * soft + _WEAK) / (soft**2 + _WEAK), 1, _STEEPEST)
    return np.asarray(true + slope * (log_odds(window + TINY**2) - soft))


class Confusion:
    """The tables of G windows, among the events that have a prediction.

    `window` has their mean features (G, K), and `by_class` those of the reference's classes (K, K),
    of which there were `rows` (K,).
    """

    def __init__(self, window: Parts, by_class: Parts, rows: Floats) -> None:
        self._window, self._by_class, self._rows = window, by_class, rows
        self.covered = window["covered"].sum(axis=1, keepdims=True)
        self.predicted = np.minimum(window["predicted"] / np.maximum(self.covered, TINY), 1)

    def odds(self, mix: Floats) -> Floats:
        """The log odds ratios (G, K), if the windows have this mix."""
        mix = mix + TINY
        expected = {name: mix @ self._by_class[name] for name in ("covered", "predicted", "hit")}
        tables = self._true_table(mix), _soft_table(expected), _soft_table(self._window)
        return fitted_odds(*tables, np.stack([self._rows, self._rows.sum() - self._rows])[:, None])

    @property
    def reference_variance(self) -> Floats:
        """Of the odds (1, K), for having been measured on so few rows."""
        return odds_variance(self._true_table(self._rows[None]))

    def among_covered(self, shares: Floats, mix: Floats) -> Floats:
        """Shares of all events as shares of those with a prediction."""
        rates = (self._window["covered"] + TINY**2) / (self._window["chance"] + TINY**2)
        return np.asarray(
            np.clip(shares * rates / (mix * rates).sum(axis=1, keepdims=True), TINY, 1 - TINY)
        )

    def intervals(
        self, events: Floats, shares: Interval, odds: Floats, variance: Floats
    ) -> dict[str, Interval]:
        """`shares` are among the covered, and `variance` is that of `odds` in endless windows.

        The intervals add two errors in quadrature: of the shares, and of the odds.
        """
        true, predicted = shares.value, self.predicted
        found = hits(true, predicted, odds)
        counts = cells(found, true, predicted) * events[:, None] * self.covered
        margin = Z_95 * np.sqrt(variance + odds_variance(counts))
        # The cases (error, side, G, K). Accuracy and F1 peak between the ends, where the share is
        # that of the predictions.
        peak = np.clip(predicted, shares.lower, shares.upper)
        trues = np.array([[shares.lower, peak, shares.upper], [true] * 3])
        cases = hits(trues, predicted, np.array([[odds] * 3, [odds - margin, odds, odds + margin]]))
        ever = predicted > TINY
        precision = _interval(*(each / np.maximum(predicted, TINY) for each in (found, cases)))
        return {
            "accuracy": _accuracy(found, cases - found, trues[0] - true, true),
            "precision": Interval(
                precision.value * ever, precision.lower * ever, np.where(ever, precision.upper, 1)
            ),
            "recall": _interval(found / true, cases / trues),
            "f1": _interval(2 * found / (true + predicted), 2 * cases / (trues + predicted)),
        }

    def measured(self, shares: Interval, rates: Floats, margins: Floats) -> dict[str, Interval]:
        """As `intervals`, from the precisions and false omission `rates` (G, 2 K) of late labels.

        Hits and misses are first made to add up to the share, each as far as it is in doubt.
        """
        true, predicted = shares.value, self.predicted
        sizes = np.stack([predicted, 1 - predicted])
        (hit, missed), doubts = (
            np.stack(np.split(each, 2, axis=1)) * sizes for each in (rates, margins)
        )
        hit = hit + (true - hit - missed) * doubts[0] ** 2 / (
            np.square(doubts).sum(axis=0) + TINY**2
        )
        hit = np.clip(hit, np.maximum(true + predicted - 1, 0), np.minimum(true, predicted))
        # The cases (error, side, G, K).
        moves = doubts[:, None] * np.array([-1, 1])[:, None, None]
        hit_cases = np.clip(hit + moves * [[[[1]]], [[[0]]]], 0, predicted)
        trues = hit_cases + np.maximum(true - hit + moves * [[[[0]]], [[[1]]]], 0) + TINY**2
        ever = predicted > TINY
        precision = _interval(*(each / np.maximum(predicted, TINY) for each in (hit, hit_cases)))
        return {
            "accuracy": _within_one(
                hit.sum(axis=1), *(s.sum(axis=1) for s in sides(hit_cases - hit))
            ),
            "precision": precision._replace(upper=np.where(ever, precision.upper, 1)),
            "recall": _interval(hit / true, hit_cases / trues),
            "f1": _interval(2 * hit / (true + predicted), 2 * hit_cases / (trues + predicted)),
        }

    def _true_table(self, mix: Floats) -> Floats:
        predicted, true = self._by_class["predicted"], mix * self._by_class["covered"].sum(axis=1)
        total = true.sum(axis=1, keepdims=True)
        return cells(mix * np.diag(predicted), true, mix @ predicted, total)


def _soft_table(parts: Parts) -> Floats:
    total = parts["covered"].sum(axis=1, keepdims=True)
    return cells(parts["hit"], parts["covered"], parts["predicted"], total)


def sides(moves: Floats) -> tuple[Floats, Floats]:
    """The squared margins down and up of independent errors, from `moves` (error, side, ...)."""
    down, up = np.minimum(moves.min(axis=1), 0), np.maximum(moves.max(axis=1), 0)
    return np.square(down).sum(axis=0), np.square(up).sum(axis=0)


def _interval(value: Floats, cases: Floats) -> Interval:
    return _within_one(value, *sides(cases - value))


def _within_one(value: Floats, down: Floats, up: Floats) -> Interval:
    ends = value, value - np.sqrt(down), value + np.sqrt(up)
    return Interval(*(np.clip(end, 0, 1) for end in ends))


def _accuracy(found: Floats, moves: Floats, share_moves: Floats, true: Floats) -> Interval:
    """A class's share grows at the others' cost, and a hit less is an error in two tables."""
    classes = true.shape[1]
    # What the other classes' hits do when their shares fall, or rise, in proportion.
    slopes = np.divide(moves[0], share_moves, np.zeros_like(moves[0]), where=share_moves != 0)
    weighted = slopes[::-1] * true
    others = (weighted.sum(axis=2, keepdims=True) - weighted) / (1 - true)
    by_share = (moves[0] - share_moves * others) * np.sqrt((classes - 1) / classes)
    down, up = sides(np.stack([by_share, moves[1] * np.sqrt(2)]))
    return _within_one(found.sum(axis=1), down.sum(axis=1), up.sum(axis=1))

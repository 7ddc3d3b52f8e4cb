"""Segmenting by a field of the reference: taking that field's own effect out of each event.

A segment has one value of its field, and the labelled rows have all, so no mix of their class means
is like it. At the level l, class k's mean is off by a known shift[l, k]. With w an unbiased reading
of an event's class at that level,

    features - sum over k of w[k] shift[l, k]

has the class means of the whole reference again, in every segment. Of the discriminants only w is
kept, since whatever else they hold may tell the level, and so pass for the class.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from driftcr.data.rows import Rows
from driftcr.data.types import Floats, Floats32, Ints, Shape
from driftcr.model.embedding import Embedding
from driftcr.model.mix import ClassMoments
from driftcr.model.solver import Solver


@dataclass(frozen=True)
class Levels:
    """The values of one field, which fills an event's columns from `start` on.

    A level's `code` is its columns times `key`. `weights` and `offsets` read an event's class from
    its discriminants, which become that mix of the class `means`, with these `moments`. `shifts`
    are of the checked features.
    """

    field: str
    start: Annotated[int, Meta(ge=0)]
    key: Annotated[Floats, Shape("columns")]
    codes: Annotated[Floats, Shape("levels")]
    means: Annotated[Floats32, Shape("K T")]
    shifts: Annotated[Floats32, Shape("levels K C")]
    weights: Annotated[Floats32, Shape("levels K T")]
    offsets: Annotated[Floats32, Shape("levels K")]
    moments: ClassMoments

    def level_of(self, rows: Rows) -> Ints:
        """-1 for a number that the labelled rows never had."""
        codes = rows.values[:, self.start : self.start + len(self.key)] @ self.key
        nearest = np.searchsorted((self.codes[1:] + self.codes[:-1]) / 2, codes)
        return np.where(np.abs(self.codes[nearest] - codes) < 1e-5, nearest, -1)

    def remove(self, rows: Rows, discriminants: Floats32, checks: Floats32 | None = None) -> None:
        """In place, from features with a row for each event."""
        levels = self.level_of(rows)
        for level in np.unique(levels[levels >= 0]).tolist():
            own = np.flatnonzero(levels == level)
            classes = discriminants[own] @ self.weights[level].T + self.offsets[level]
            discriminants[own] = classes @ self.means
            if checks is not None:
                checks[own] -= classes @ self.shifts[level]


@dataclass(frozen=True)
class SegmentedEmbedding(Embedding):
    """Without the effects of the fields that it is segmented by. It is never stored."""

    levels: tuple[Levels, ...] = ()
    # The solver as it was fitted.
    fitted: Solver | None = None

    def _features(self, rows: Rows) -> tuple[Floats, Floats32]:
        discriminants, checks = super()._features(replace(rows, discriminants=None))
        own, by_event = discriminants.T.astype(np.float32), np.ascontiguousarray(checks.T)
        for each in self.levels:
            each.remove(rows, own, by_event)
        return own.T.astype(np.float64), by_event.T

    def with_discriminants(self, rows: Rows) -> Rows:
        found = super().with_discriminants(rows)
        if rows.discriminants is None and found.discriminants is not None:
            for each in self.levels:
                each.remove(rows, found.discriminants)
        return found

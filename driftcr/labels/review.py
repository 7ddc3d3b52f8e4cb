"""Which events to review: a stratified random sample, in which likely rare ones come more often.

The strata are bands of the reference's posterior. The learner counts events and labels in the same
bands, so it finds the weights itself, however much of a list is done, or else labelled.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from driftcr.data.times import Time
from driftcr.data.types import Floats, Floats32, Ints

BANDS = 6
# The column of the sheet that weighs its labels wherever they are read.
REVIEW_WEIGHT = "review_weight"
# Half of a list is uniform, to find what has learned to look ordinary.
_UNIFORM = 0.5


@dataclass(frozen=True)
class Review:
    """An event to label. `time` is its window's end, and `chance` that of its being drawn."""

    time: Time
    id: str | None
    place: str
    event_time: Time
    chance: float
    # Whether it lies beyond the rows of every class. A new class is among these.
    unfamiliar: bool = False


def rarity(posterior: Floats32, shares: Floats) -> Floats:
    """What an event adds to the squared relative errors of the shares. Its usual mean is 1."""
    return np.asarray(np.clip(posterior, 0, 1) @ shares**-2.0 / (1 / shares).sum())


def band_of(posterior: Floats32, shares: Floats) -> Ints:
    """The top band begins where the rarest class has a chance of 0.3. Even classes have one band.

    >>> fraud = np.array([0.001, 0.02, 0.1, 0.9])
    >>> band_of(np.column_stack([1 - fraud, fraud]), np.array([0.985, 0.015])).tolist()
    [0, 2, 3, 5]
    """
    top = 0.3 * shares.min() ** -2.0 / (1 / shares).sum()
    if top < 1:
        return np.zeros(len(posterior), np.int64)
    return np.searchsorted(np.geomspace(0.25, top, BANDS - 1), rarity(posterior, shares))


class Candidate(Struct, array_like=True, order=True):
    key: int
    time: int
    id: str | None
    place: str
    unfamiliar: bool = False


class Draw(Struct):
    """One window's bands: their events, the sum of those events' scores, and the candidates.

    Those are the events with the lowest hashes, so the order of reading does not matter.
    """

    events: list[int]
    scores: list[float]
    candidates: list[list[Candidate]]

    @classmethod
    def empty(cls) -> "Draw":
        return cls([0] * BANDS, [0.0] * BANDS, [[] for _ in range(BANDS)])

    def add(
        self,
        keys: Ints,
        posterior: Floats32,
        shares: Floats,
        size: int,
        name: Callable[[int], Candidate],
    ) -> None:
        """`name` describes a row."""
        bands, scores = band_of(posterior, shares), np.sqrt(rarity(posterior, shares))
        for band in np.unique(bands).tolist():
            rows, kept = np.flatnonzero(bands == band), self.candidates[band]
            self.events[band] += len(rows)
            self.scores[band] += float(scores[rows].sum())
            if len(kept) >= size:
                rows = rows[keys[rows] < kept[-1].key]
            lowest = rows[np.unique(keys[rows], return_index=True)[1][:size]]
            self._keep(band, map(name, lowest.tolist()), size)

    def absorb(self, other: "Draw", size: int) -> None:
        for band, candidates in enumerate(other.candidates):
            self.events[band] += other.events[band]
            self.scores[band] += other.scores[band]
            self._keep(band, candidates, size)

    def drawn(self, size: int) -> list[tuple[Candidate, float]]:
        """With their chances, and mixed, so that the top of the list has every band."""
        events, scores = np.array(self.events), np.array(self.scores)
        wanted = _UNIFORM * events / events.sum() + (1 - _UNIFORM) * scores / scores.sum()
        # A band with no label says nothing, so each has one before the rest are shared out.
        least = np.minimum(events, 1)
        more = np.cumsum(np.maximum(size * wanted - least, 0))
        more *= max(size - least.sum(), 0) / max(more[-1], 1e-9)
        sizes = least + np.diff(np.rint(more), prepend=0).astype(int)
        chosen = [kept[:count] for kept, count in zip(self.candidates, sizes, strict=True)]
        pairs = zip(chosen, self.events, strict=True)
        found = [
            (at / len(some), each, len(some) / count)
            for some, count in pairs
            for at, each in enumerate(some)
        ]
        return [(each, chance) for _, each, chance in sorted(found)]

    def _keep(self, band: int, new: Iterable[Candidate], size: int) -> None:
        by_key = {each.key: each for each in [*new, *self.candidates[band]]}
        self.candidates[band] = [by_key[key] for key in sorted(by_key)[:size]]

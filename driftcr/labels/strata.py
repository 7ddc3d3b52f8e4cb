"""Strata: the groups of events within each of which labels are taken to be a random sample."""

import numpy as np

from driftcr.data.extras import NO_PREDICTION
from driftcr.data.types import Floats, Floats32, Ints
from driftcr.labels.readings import Readings
from driftcr.labels.review import BANDS

# Past this many, strata are pooled. It is room for a prediction of any of the most classes.
MOST_STRATA = 256


class Numbering:
    """Numbers codes from 1, in the order in which they come. Those past `room` share the 0."""

    def __init__(self, room: int, codes: list[int] | None = None) -> None:
        self._room = room
        self._numbers = {code: at + 1 for at, code in enumerate(codes or ())}

    @property
    def codes(self) -> list[int]:
        return list(self._numbers)

    def of(self, codes: Ints) -> Ints:
        distinct, first, places = np.unique(codes, return_index=True, return_inverse=True)
        for code in distinct[np.argsort(first)].tolist():
            if len(self._numbers) + 1 < self._room:
                self._numbers.setdefault(code, len(self._numbers) + 1)
        return np.array([self._numbers.get(code, 0) for code in distinct.tolist()], int)[places]


class Strata:
    """By the field of `--sampled-by`, or else by the prediction, or else one for all events.

    The panes' sums count the predictions. Other strata must be `counted`, event by event. For
    reviews, each is cut into bands, of which the first keeps the stratum's number.
    """

    def __init__(self, readings: Readings, *, banded: bool) -> None:
        self._readings = readings
        self.counted = readings.sampled or banded
        self.numbering = Numbering(MOST_STRATA)

    def of(self, readings: Floats32, bands: Ints) -> Ints:
        """Each event's stratum, by its number."""
        codes = self.codes(readings)
        crossed = np.where(bands > 0, -(codes * BANDS + bands), codes)
        if self._readings.sampled:
            return self.numbering.of(crossed)
        numbers = self.numbering.of(crossed[bands > 0])
        room = (numbers > 0) & (MOST_STRATA - numbers > len(self._readings.shares))
        codes[bands > 0] = np.where(room, len(self._readings.shares) + numbers, codes[bands > 0])
        return codes

    def codes(self, readings: Floats32) -> Ints:
        """Equal for the events of one stratum. It is 0 for those that predict no class."""
        if self._readings.sampled:
            return readings[:, -1].astype(np.int64)
        if (part := self._readings.predicted) is None:
            return np.zeros(len(readings), np.int64)
        flags = readings[:, part]
        return np.where(flags.any(axis=1), flags.argmax(axis=1), NO_PREDICTION) + 1

    def events_in(self, counts: Ints, sums: Floats) -> Floats:
        """The events (G, strata) of sketches, unless the strata are `counted`."""
        if (part := self._readings.predicted) is None:
            return counts[:, None].astype(float)
        predicted = np.rint(self._readings.of_sums(counts, sums)[:, part] * counts[:, None])
        return np.column_stack([counts - predicted.sum(axis=1), predicted])

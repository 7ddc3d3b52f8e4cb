"""An event's reading: the few numbers that stand for it until its label comes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.ids import NO_ID
from driftcr.data.rows import Events, Rows
from driftcr.data.types import Floats, Floats32, Ints
from driftcr.model.embedding import BLOCK_EVENTS
from driftcr.model.reference import Reference
from driftcr.stream.panes import number_segments


@dataclass(frozen=True)
class EventReadings:
    """Events by the hashes of their ids. `segments` index `names`."""

    keys: Ints
    times: Ints
    names: Sequence[str]
    segments: Ints
    readings: Floats32


class Readings:
    """A reading is linear in the embedding, so a window's mean follows from its sketch.

    `blocks` says where each part lies. The posterior comes first, and a new block goes at the end.
    """

    def __init__(self, reference: Reference) -> None:
        self._embedding, self._tuned = reference.embedding, reference.embedding.blocks["tuned"]
        moments, shares = reference.solver.moments, reference.solver.shares
        apart = moments.means - shares @ moments.means
        total = np.einsum("k,kij->ij", shares, moments.covariances) + (apart.T * shares) @ apart
        total += 1e-3 * np.trace(total) / len(total) * np.eye(len(total))
        self._weights = np.linalg.solve(total, apart.T * shares)
        self._offset = shares - shares @ moments.means @ self._weights
        self.blocks = {"posterior": slice(0, len(shares))}
        self.width = len(shares)
        # Each class's mean posterior in the reference (K, K).
        self.class_means = moments.means @ self._weights + self._offset

    def of_sums(self, counts: Ints | Floats, sums: Floats) -> Floats:
        """The mean readings (G, R) of sketches."""
        return np.asarray(sums[:, self._tuned] @ self._weights / counts[:, None] + self._offset)

    def by_id(self, events: Events, times: Ints) -> EventReadings:
        """Of those events that have an id."""
        assert events.keys is not None
        names, segments = number_segments(events.segments, len(times))
        some = slice(None) if (events.keys != NO_ID).all() else events.keys != NO_ID
        readings = self.of_rows(events.rows.take(some))
        return EventReadings(events.keys[some], times[some], names, segments[some], readings)

    def of_rows(self, rows: Rows) -> Floats32:
        readings = np.empty((len(rows), self.width), np.float32)
        for start in range(0, len(rows), BLOCK_EVENTS):
            block = slice(start, start + BLOCK_EVENTS)
            features = self._embedding.tuned.features(np.ascontiguousarray(rows.values[block].T))
            readings[block] = features.T @ self._weights + self._offset
        return readings

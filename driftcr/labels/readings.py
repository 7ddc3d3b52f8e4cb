"""An event's reading: the few numbers that stand for it until its label comes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.ids import NO_ID
from driftcr.data.rows import Events, Rows
from driftcr.data.types import Floats, Floats32, Ints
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


@dataclass(frozen=True)
class Labels:
    """Labelled events. `times` are row numbers on a row clock, and `segments` index `names`.

    `classes` is K for one that the reference lacks. A label stands for `weights` events, and a
    negative weight takes a label back.
    """

    times: Ints
    names: Sequence[str]
    segments: Ints
    classes: Ints
    readings: Floats32
    weights: Floats


class Readings:
    """A reading is linear in the embedding, so a window's mean follows from its sketch.

    `blocks` says where each part lies. The posterior comes first, and a new block goes at the end.
    """

    def __init__(self, reference: Reference) -> None:
        self._solver, self._embedding = reference.solver, reference.embedding
        classes, attribution = len(reference.classes), self._embedding.attribution
        self.width = classes + (attribution.width if attribution else 0)
        self.blocks = {"posterior": slice(0, classes), "attribution": slice(classes, self.width)}
        # Each class's mean posterior in the reference (K, K).
        self.class_means = self._solver.posterior(self._solver.moments.means)

    def of_sums(self, counts: Ints | Floats, sums: Floats) -> Floats:
        """The mean readings (G, R) of sketches."""
        discriminants, attributed = (
            sums[:, self._embedding.blocks[name]] / counts[:, None]
            for name in ("discriminants", "attribution")
        )
        return np.concatenate([self._solver.posterior(discriminants), attributed], axis=1)

    def by_id(self, events: Events, times: Ints) -> EventReadings:
        """Of those events that have an id."""
        assert events.keys is not None
        names, segments = number_segments(events.segments, len(times))
        some = slice(None) if (events.keys != NO_ID).all() else events.keys != NO_ID
        readings = self.of_rows(events.rows.take(some))
        return EventReadings(events.keys[some], times[some], names, segments[some], readings)

    def of_rows(self, rows: Rows) -> Floats32:
        discriminants = self._embedding.with_discriminants(rows).discriminants
        assert discriminants is not None
        precise = discriminants.astype(np.float64)
        blocks = [self._solver.posterior(precise)]
        if attribution := self._embedding.attribution:
            blocks.append(attribution.features(precise, rows))
        return np.concatenate(blocks, axis=1, dtype=np.float32)

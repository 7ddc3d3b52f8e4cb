"""The feature vector of an event, and sums of such vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftcr.data import stored
from driftcr.data.rows import Rows
from driftcr.data.types import Floats, Floats32, Ints, State
from driftcr.model.fourier import ProjectedWaves, Waves
from driftcr.model.posterior import Learned
from driftcr.model.probes import Probes

# Events at a time: few enough that every step stays in the core's own cache.
BLOCK_EVENTS = 512
_RUNS_PER_PRODUCT = 16


@dataclass(frozen=True)
class Embedding:
    """Four blocks: tuned for the ratios; wide and probes to check them; missing flags."""

    tuned: Learned | ProjectedWaves
    wide: Waves
    probes: Probes
    fields: int

    @classmethod
    def from_state(
        cls, state: State, inputs: int, fields: int, classes: int, learned: bool
    ) -> "Embedding":
        tuned = Learned if learned else ProjectedWaves
        return cls(
            tuned.from_state(stored.entry(state, "tuned", dict), inputs, classes),
            Waves.from_state(stored.entry(state, "wide", dict), inputs),
            Probes.from_state(stored.entry(state, "probes", dict), inputs, fields),
            fields,
        )

    @cached_property
    def width(self) -> int:
        """The numbers in a sketch."""
        return self.tuned.width + self.wide.width + self.probes.width + self.fields

    @property
    def feature_count(self) -> int:
        """The nonlinear features worked out for each event, hidden ones included."""
        return self.tuned.feature_count + self.wide.width + self.probes.width

    def sum_groups(self, rows: Rows, groups: Ints, count: int) -> Floats:
        """The sum (count, width) of the features of each group's rows."""
        sums = np.zeros((count, self.width))
        order = _sorting_order(groups, count)
        for start in range(0, len(rows), BLOCK_EVENTS):
            block = slice(start, start + BLOCK_EVENTS)
            which = block if order is None else order[block]
            _add_runs(sums, *self._features(rows.take(which)), groups[which])
        return sums

    def check_features(self, rows: Rows) -> Floats32:
        """All but the tuned block, one column an event."""
        return self._check_features(np.ascontiguousarray(rows.values.T), rows)

    def _features(self, rows: Rows) -> tuple[Floats, Floats32]:
        columns: Floats32 = np.ascontiguousarray(rows.values.T)
        return self.tuned.features(columns).astype(np.float64), self._check_features(columns, rows)

    def _check_features(self, columns: Floats32, rows: Rows) -> Floats32:
        out = np.empty((self.width - self.tuned.width, len(rows)), np.float32)
        self.wide.write(columns, out[: self.wide.width])
        self.probes.write(columns, out[self.wide.width : -self.fields])
        out[-self.fields :] = rows.missing.T
        return out


def _sorting_order(groups: Ints, count: int) -> Ints | None:
    if (groups[1:] >= groups[:-1]).all():
        return None
    # numpy sorts 16-bit keys in linear time.
    return np.argsort(groups.astype(np.uint16) if count <= 2**16 else groups, kind="stable")


def _add_runs(sums: Floats, tuned: Floats, checks: Floats32, groups: Ints) -> None:
    """Add up runs of sorted groups as matrix products, several times faster than np.add.reduceat.

    Within this one block, the checks are added in float32: they need no more digits.
    """
    starts = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1], [True]]))
    if len(starts) > len(groups):
        sums[groups] += np.concatenate([tuned, checks]).T
        return
    for first in range(0, len(starts) - 1, _RUNS_PER_PRODUCT):
        edges = starts[first : first + _RUNS_PER_PRODUCT + 1]
        names, span = groups[edges[:-1]], slice(edges[0], edges[-1])
        members = (groups[span, None] == names).astype(np.float32)
        sums[names] += np.concatenate([tuned[:, span] @ members, checks[:, span] @ members]).T

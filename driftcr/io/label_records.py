"""From a source's records to ids and their labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftcr.data.columns import Column, cells_of, class_names
from driftcr.data.ids import NO_ID, id_keys
from driftcr.data.matching import UNDATED
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.data.times import check_time_format, to_microseconds, why_unreadable
from driftcr.data.types import Floats, Ints
from driftcr.data.values import read_name
from driftcr.data.weights import WEIGHT_RANGE, read_weights
from driftcr.data.zones import LocalClock
from driftcr.errors import InputError, quote, suggest
from driftcr.io.records import RecordOptions, Records
from driftcr.io.source import Chunk


@dataclass(frozen=True)
class LabelFields:
    """Labels must have a `time` or a `weight` only if the user has `named` it."""

    id: str
    label: str
    time: str | None = None
    time_named: bool = False
    time_format: str | None = None
    timezone: str | None = None
    weight: str | None = None
    weight_named: bool = False


class IdLabels(NamedTuple):
    """All but `rejects` line up. `ids` are as they came, and a blank label is None."""

    keys: Ints
    ids: list[object]
    labels: list[str | None]
    times: Ints
    weights: Floats
    rejects: list[Reject]


class IdLabelDecoder:
    def __init__(self, reading: RecordOptions, fields: LabelFields) -> None:
        check_time_format(fields.time_format)
        self.fields, self._clock = fields, LocalClock(fields.timezone)
        names = [fields.id, fields.label, *filter(None, [fields.time, fields.weight])]
        self._records = Records(reading, names, roles=[])
        self._kept = self._skipped = 0
        # Why a time that was not named could not be read, if one could not.
        self.undated: str | None = None

    def read(self, chunk: Chunk) -> Iterator[IdLabels]:
        fields = self.fields
        for table, origins, skipped in self._records.read(chunk):
            self._kept, self._skipped = self._kept + len(table), self._skipped + skipped
            try:
                ids = table.require(fields.id, "id")
            except InputError as error:
                raise InputError(f"{error} The labels' own id is --label-id.") from None
            keys, labels = id_keys(ids), _names(table.require(fields.label, "label"))
            faults = {reject.position: reject for reject in table.rejects}
            if not table.has(fields.label):
                self._lack(faults, origins, np.arange(len(table)), "no_label", fields.label)
            self._lack(faults, origins, np.flatnonzero(keys == NO_ID), "no_id", fields.id)
            times = self._times(table, faults, origins, labels)
            weights = self._weights(table, faults, labels)
            cells = list(cells_of(ids))
            if faults:
                sound = np.setdiff1d(np.arange(len(table)), list(faults))
                keys, times, weights = keys[sound], times[sound], weights[sound]
                cells, labels = [cells[at] for at in sound], [labels[at] for at in sound]
            rejects = [r._replace(position=int(origins[r.position])) for r in faults.values()]
            yield IdLabels(keys, cells, labels, times, weights, rejects)

    def never_seen(self) -> str | None:
        """A message, if the filter has let no record through."""
        if self._kept or not self._skipped:
            return None
        lacking = [f"No record has the field {quote(c.field)}." for c in self._records.unseen]
        return " ".join(["--label-where has skipped every record.", *lacking])

    def _times(
        self, table: Table, faults: dict[int, Reject], origins: Ints, labels: list[str | None]
    ) -> Ints:
        name, named = self.fields.time, self.fields.time_named
        if name is None or not (named or table.has(name)):
            return np.full(len(table), UNDATED)
        column: Column = table.require(name, "label time")
        times, valid = to_microseconds(column, self.fields.time_format, self._clock)
        if self.fields.time_format and not valid.all():
            # The format is the events', and another system wrote the labels.
            others, readable = to_microseconds(column, None, self._clock)
            times, valid = np.where(valid, times, others), valid | readable
        cells = [] if valid.all() else list(cells_of(column))
        bad = [row for row in np.flatnonzero(~valid).tolist() if labels[row] is not None]
        blank = [row for row in bad if read_name(cells[row]) is None]
        if named:
            self._lack(faults, origins, np.array(blank, np.int64), "bad_time", name)
        bad = sorted(set(bad).difference(blank))[: None if named else 1]
        whys = why_unreadable([cells[row] for row in bad], self.fields.time_format)
        for row, why in zip(bad, whys, strict=True):
            detail = f"the time in {quote(name)} {why}".replace("--time-", "--label-time-")
            if named:
                faults.setdefault(row, Reject(row, "bad_time", detail))
            elif self.undated is None:
                self.undated = f"Some labels count as undated, since {detail}."
        return np.where(valid, times, UNDATED)

    def _weights(self, table: Table, faults: dict[int, Reject], labels: list[str | None]) -> Floats:
        name, named = self.fields.weight, self.fields.weight_named
        if name is None or not (named or table.has(name)):
            return np.ones(len(table))
        weights = read_weights(table.require(name, "weight"))
        if not named:
            return np.nan_to_num(weights, nan=1)
        detail = f"its weight in {quote(name)} is not {WEIGHT_RANGE}"
        for row in np.flatnonzero(np.isnan(weights)).tolist():
            if labels[row] is not None:
                faults.setdefault(row, Reject(row, "bad_weight", detail))
        return weights

    def _lack(
        self, faults: dict[int, Reject], origins: Ints, rows: Ints, reason: str, name: str
    ) -> None:
        if new := [row for row in rows.tolist() if row not in faults]:
            names = self._records.survey([int(origins[new[0]])]).names()
            hint = "" if name in names else suggest(name, names)
            if reason == "no_id" and name not in names:
                hint += " The labels' own id is --label-id."
            detail = f"it has no value for {quote(name)}.{hint}".removesuffix(".")
            faults.update((row, Reject(row, reason, detail)) for row in new)


def _names(column: Column) -> list[str | None]:
    names = class_names(column)
    stripped = {name: name and name.strip() for name in set(names)}
    return list(map(stripped.__getitem__, names))

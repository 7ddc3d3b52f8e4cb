"""From a source's records to ids and their labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from driftcr.data.columns import class_names
from driftcr.data.ids import NO_ID, id_keys
from driftcr.data.rows import Reject
from driftcr.data.types import Ints
from driftcr.errors import quote, suggest
from driftcr.io.records import RecordOptions, Records
from driftcr.io.source import Chunk


class IdLabels(NamedTuple):
    """`labels` line up with `keys`, and are None where a record's is blank."""

    keys: Ints
    labels: list[str | None]
    rejects: list[Reject]


class IdLabelDecoder:
    """`id` and `label` name fields."""

    def __init__(self, reading: RecordOptions, id: str, label: str) -> None:
        self._id, self._label = id, label
        self._records = Records(reading, [id, label], roles=[])

    def read(self, chunk: Chunk) -> Iterator[IdLabels]:
        for table, origins, _ in self._records.read(chunk):
            keys = id_keys(table.require(self._id, "id"))
            labels = class_names(table.require(self._label, "label"))
            faults = {reject.position: reject for reject in table.rejects}
            if not table.has(self._label):
                self._fault(faults, origins, np.arange(len(table)), "no_label", self._label)
            self._fault(faults, origins, np.flatnonzero(keys == NO_ID), "no_id", self._id)
            if faults:
                sound = np.setdiff1d(np.arange(len(table)), list(faults))
                keys, labels = keys[sound], [labels[at] for at in sound.tolist()]
            rejects = [r._replace(position=int(origins[r.position])) for r in faults.values()]
            yield IdLabels(keys, labels, rejects)

    def _fault(
        self, faults: dict[int, Reject], origins: Ints, rows: Ints, reason: str, name: str
    ) -> None:
        if new := [row for row in rows.tolist() if row not in faults]:
            names = self._records.survey([int(origins[new[0]])]).names()
            hint = "" if name in names else suggest(name, names)
            detail = f"it has no value for {quote(name)}.{hint}".removesuffix(".")
            faults.update((row, Reject(row, reason, detail)) for row in new)

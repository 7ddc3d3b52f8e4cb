"""A table's rows as events, each with its time, segment and label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftcr.data.columns import cells_of, class_names, segment_names
from driftcr.data.limits import MAX_SEGMENT_CHARS
from driftcr.data.rows import Events, Reject
from driftcr.data.schema import Schema
from driftcr.data.table import Table
from driftcr.data.times import check_time_format, to_microseconds, why_unreadable
from driftcr.data.types import Ints
from driftcr.errors import quote


@dataclass(frozen=True)
class EventReader:
    """`time`, `segment` and `label` name the fields that hold them, if any do."""

    schema: Schema
    time: str | None = None
    time_format: str | None = None
    segment: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        check_time_format(self.time_format)

    def read(self, table: Table, times: Any = None, segments: Any = None) -> Events:
        """`times` and `segments`, a value for each row, take the place of the named fields."""
        if times is None and self.time is not None:
            times = table.require(self.time, "time")
        if segments is None and self.segment is not None:
            segments = table.require(self.segment, "segment")
        labels = None if self.label is None else class_names(table.require(self.label, "label"))
        events = self.schema.encode(table)
        times_us, bad_times = (None, []) if times is None else self._read_times(times)
        names = None if segments is None else segment_names(segments)
        rows, kept, rejects = events.rows, events.kept, events.rejects
        if more := bad_times + _overlong(names or ()):
            first = {reject.position: reject for reject in reversed([*rejects, *more])}
            sound = ~np.isin(kept, list(first))
            rows, kept, rejects = rows.take(sound), kept[sound], sorted(first.values())
        times_us = None if times_us is None else times_us[kept]
        return Events(rows, kept, rejects, times_us, _take(names, kept), _take(labels, kept))

    def _read_times(self, times: Any) -> tuple[Ints, list[Reject]]:
        times_us, valid = to_microseconds(times, self.time_format)
        if valid.all():
            return times_us, []
        cells = list(cells_of(times))
        subject = "the time" if self.time is None else f"the time in {quote(self.time)}"
        return times_us, [
            Reject(at, "bad_time", f"{subject} {why_unreadable(cells[at], self.time_format)}")
            for at in np.flatnonzero(~valid).tolist()
        ]


def _overlong(segments: Sequence[str | None]) -> list[Reject]:
    names = {name for name in set(segments) if name and len(name) > MAX_SEGMENT_CHARS}
    if not names:
        return []
    detail = f"its segment's name is longer than the limit of {MAX_SEGMENT_CHARS:,} characters"
    return [Reject(at, "bad_segment", detail) for at, name in enumerate(segments) if name in names]


def _take(names: list[str | None] | None, kept: Ints) -> list[str | None] | None:
    if names is None or len(names) == len(kept):
        return names
    return list(map(names.__getitem__, kept.tolist()))

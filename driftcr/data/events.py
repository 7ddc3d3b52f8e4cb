"""A table's rows as events, each with its time, segment and label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftcr.data.columns import cells_of, class_names, segment_names
from driftcr.data.ids import id_keys
from driftcr.data.limits import MAX_SEGMENT_CHARS
from driftcr.data.rows import Events, Reject
from driftcr.data.schema import Schema
from driftcr.data.table import Table
from driftcr.data.times import check_time_format, to_microseconds, why_unreadable
from driftcr.data.types import Ints
from driftcr.data.weights import read_weights, stratum_codes
from driftcr.data.zones import LocalClock, Provenance
from driftcr.errors import InputError, quote

NO_VALUE = "__missing__"


@dataclass(frozen=True)
class EventReader:
    """`time`, `segment`, `label`, `id`, `sampled_by` and `weight` name fields, if any hold them.

    Several segment fields are crossed.
    """

    schema: Schema
    time: str | None = None
    time_format: str | None = None
    segment: str | Sequence[str] | None = None
    label: str | None = None
    id: str | None = None
    clock: LocalClock = field(default_factory=LocalClock)
    sampled_by: str | None = None
    weight: str | None = None

    def __post_init__(self) -> None:
        check_time_format(self.time_format)

    def read(
        self,
        table: Table,
        times: Any = None,
        segments: Any = None,
        provenance: Provenance | None = None,
    ) -> Events:
        """`times` and `segments`, a value for each row, take the place of the named fields."""
        if times is None and self.time is not None:
            times = table.require(self.time, "time")
        labels = None if self.label is None else class_names(table.require(self.label, "label"))
        events = self.schema.encode(table)
        times_us, bad_times = (None, []) if times is None else self._read_times(times, provenance)
        names = self._read_segments(table) if segments is None else segment_names(segments)
        rows, kept, rejects = events.rows, events.kept, events.rejects
        if more := bad_times + _overlong(names or ()):
            first = {reject.position: reject for reject in reversed([*rejects, *more])}
            sound = ~np.isin(kept, list(first))
            rows, kept, rejects = rows.take(sound), kept[sound], sorted(first.values())
        if names and rejects:
            rejects = [_with_segment(reject, names[reject.position] or "") for reject in rejects]
        if times_us is not None:
            rejects, times_us = _with_times(rejects, times_us, bad_times), times_us[kept]
        keys = ids = None
        if self.id is not None:
            column = table.require(self.id, "id")
            keys, ids = id_keys(column)[kept], _take(list(cells_of(column)), kept)
        about = _take(names, kept), _take(labels, kept)
        weights = strata = None
        if self.weight is not None:
            weights = read_weights(table.require(self.weight, "weight"))[kept]
        if self.sampled_by is not None:
            strata = stratum_codes(table.require(self.sampled_by, "sampled-by"))[kept]
        return Events(
            rows, kept, rejects, times_us, *about, keys, ids, weights=weights, strata=strata
        )

    def _read_segments(self, table: Table) -> list[str | None] | None:
        fields = segment_fields(self.segment)
        parts = [segment_names(table.require(name, "segment")) for name in fields]
        if len(parts) < 2:
            return parts[0] if parts else None
        combinations = list(zip(*parts, strict=True))
        names = {values: crossed(values) for values in set(combinations)}
        return list(map(names.__getitem__, combinations))

    def _read_times(self, times: Any, provenance: Provenance | None) -> tuple[Ints, list[Reject]]:
        times_us, valid = to_microseconds(times, self.time_format, self.clock, provenance)
        if valid.all():
            return times_us, []
        cells = list(cells_of(times))
        subject = "the time" if self.time is None else f"the time in {quote(self.time)}"
        bad = np.flatnonzero(~valid).tolist()
        whys = why_unreadable([cells[at] for at in bad], self.time_format)
        return times_us, [
            Reject(at, "bad_time", f"{subject} {why}") for at, why in zip(bad, whys, strict=True)
        ]


def segment_fields(option: object) -> tuple[str, ...]:
    """The fields that the `segment` option names."""
    names: Any = option if isinstance(option, (list, tuple)) else [] if option is None else [option]
    if not all(isinstance(name, str) and name for name in names):
        raise InputError(
            f"segment must be the name of a field, or several, not {quote(str(option))}."
        )
    return tuple(dict.fromkeys(names))


def crossed(values: Sequence[str | None]) -> str | None:
    r"""One name for a combination of values, and another for each other combination.

    >>> print(crossed(["eu", "web"]), crossed(["Europe/Paris", None]), crossed([None, None]))
    eu/web Europe\/Paris/__missing__ None
    """
    if not any(values):
        return None
    return "/".join((v or NO_VALUE).replace("\\", "\\\\").replace("/", "\\/") for v in values)


def _with_segment(reject: Reject, name: str) -> Reject:
    return reject._replace(segment=name) if len(name) <= MAX_SEGMENT_CHARS else reject


def _with_times(rejects: Sequence[Reject], times_us: Ints, bad: list[Reject]) -> list[Reject]:
    undated = {reject.position for reject in bad}
    return [
        r if r.position in undated else r._replace(time_us=int(times_us[r.position]))
        for r in rejects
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

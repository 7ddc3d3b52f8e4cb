"""Events after the schema has read them: numbers for the good ones, reasons for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.types import Bools, Floats, Floats32, Ints


@dataclass(frozen=True)
class Rows:
    """Encoded events. `values` is (events, schema.width) and finite; `missing` is per field."""

    values: Floats32
    missing: Bools
    # The discriminants (events, T), where they are needed twice and so are kept.
    discriminants: Floats32 | None = None
    # If the reference reads them: see `extras`.
    predictions: Ints | None = None
    amounts: Floats | None = None
    scores: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: Ints | Bools | slice) -> "Rows":
        optional: tuple[Any, ...] = self.discriminants, self.predictions, self.amounts, self.scores
        taken: list[Any] = [None if part is None else part[which] for part in optional]
        return Rows(self.values[which], self.missing[which], *taken)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*(_joined([getattr(part, f.name) for part in parts]) for f in fields(cls)))


class Reject(NamedTuple):
    """Why the input at `position` was left out. `detail` holds no event contents."""

    position: int
    reason: str
    detail: str
    # Empty if it has none, or none that could be read.
    segment: str = ""
    time_us: int | None = None


@dataclass(frozen=True)
class Events:
    """A batch of input, read. `kept` gives the input position of each of `rows`, which is that of
    its record where a record holds several events.

    `times_us`, `segments` and `labels` line up with `rows`, and are None unless asked for.
    """

    rows: Rows
    kept: Ints
    rejects: Sequence[Reject] = ()
    times_us: Ints | None = None
    segments: Sequence[str | None] | None = None
    labels: Sequence[str | None] | None = None
    # The hash of each event's id.
    keys: Ints | None = None
    # Each event's id, as it came.
    ids: Sequence[object] | None = None
    # How many events were filtered out on purpose.
    skipped: int = 0
    # How many events each one's label stands for.
    weights: Floats | None = None
    # The code of each event's value in the field that labels are sampled by.
    strata: Ints | None = None

    def take(self, which: Ints | slice) -> "Events":
        """Some of the readable events, and none of those that were rejected or skipped."""
        names = (f.name for f in fields(self) if f.name not in ("rejects", "skipped"))
        return Events(**{name: _taken(getattr(self, name), which) for name in names})

    @classmethod
    def join(cls, parts: Sequence["Events"]) -> "Events":
        return cls(*(_joined([getattr(part, f.name) for part in parts]) for f in fields(cls)))


def _taken(values: Any, which: Ints | slice) -> Any:
    if values is None or isinstance(values, Rows):
        return None if values is None else values.take(which)
    if isinstance(values, np.ndarray) or isinstance(which, slice):
        return values[which]
    return list(map(values.__getitem__, which.tolist()))


def _joined(values: Sequence[Any]) -> Any:
    """One field of several Rows or Events."""
    match values[0]:
        case None:
            return None
        case np.ndarray():
            return np.concatenate(values)
        case Rows():
            return Rows.join(values)
        case int():
            return sum(values)
        case _:
            return list(chain.from_iterable(values))

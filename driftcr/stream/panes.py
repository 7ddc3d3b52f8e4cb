"""Events added up by pane and segment. Needs no state, so any number of workers can do it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.rows import Events, Rows
from driftcr.data.types import Bools, Floats, Ints, State
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.view import NO_SEGMENT, WHOLE_STREAM

_RESERVED = re.compile(r"__+(all|other|missing)__")


@dataclass(frozen=True)
class PaneSums:
    """One row for each pane and segment with events. `sums` is (rows, embedding width).

    `segments` are escaped names, or WHOLE_STREAM for events that are not split into segments.
    `latest` is the greatest time, or row number, among a row's events.
    """

    panes: Ints
    segments: list[str]
    counts: Ints
    sums: Floats
    latest: Ints

    def __len__(self) -> int:
        return len(self.panes)

    @classmethod
    def empty(cls, width: int) -> "PaneSums":
        none = np.zeros(0, np.int64)
        return cls(none, [], none, np.zeros((0, width)), none)

    @classmethod
    def join(cls, parts: Sequence["PaneSums"]) -> "PaneSums":
        """The rows of one or more parts, one after another."""
        return cls(
            np.concatenate([part.panes for part in parts]),
            [name for part in parts for name in part.segments],
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.sums for part in parts]),
            np.concatenate([part.latest for part in parts]),
        )

    def take(self, which: Ints | Bools | slice) -> "PaneSums":
        names = [self.segments[row] for row in np.arange(len(self))[which].tolist()]
        return PaneSums(
            self.panes[which], names, self.counts[which], self.sums[which], self.latest[which]
        )

    def to_state(self) -> State:
        """`PaneSums(**state)` is the inverse."""
        return dict(vars(self))


def segment_name(value: str | None) -> str:
    """A user's value as a segment's name: one that looks reserved gains an underscore.

    >>> segment_name("eu"), segment_name(None), segment_name("__all__"), segment_name("___all__")
    ('eu', '__missing__', '___all__', '____all__')
    """
    if not value:
        return NO_SEGMENT
    return f"_{value}" if value[0] == "_" and _RESERVED.fullmatch(value) else value


def sum_panes(reference: Reference, settings: Settings, events: Events) -> PaneSums:
    """Add up events that have times, in order of pane."""
    assert events.times_us is not None
    return sum_rows(reference, settings, events.rows, events.times_us, events.segments)


def sum_rows(
    reference: Reference,
    settings: Settings,
    rows: Rows,
    times: Ints,
    segments: Sequence[str | None] | None,
    *,
    apart: bool = False,
) -> PaneSums:
    """As `sum_panes`, with `times` on either clock. `apart` gives each event a row of its own."""
    if not len(rows):
        return PaneSums.empty(reference.embedding.width)
    names, codes = number_segments(segments, len(rows))
    panes = times // settings.pane
    first, groups = (np.arange(len(rows)),) * 2 if apart else group(panes, codes, len(names))
    latest = times[first]
    np.maximum.at(latest, groups, times)
    return PaneSums(
        panes[first],
        [names[code] for code in codes[first].tolist()],
        np.bincount(groups),
        reference.embedding.sum_groups(rows, groups, len(first)),
        latest,
    )


def number_segments(segments: Sequence[str | None] | None, count: int) -> tuple[list[str], Ints]:
    """The escaped names that occur, and each event's index into them."""
    if segments is None:
        return [WHOLE_STREAM], np.zeros(count, np.int64)
    numbers = {value: number for number, value in enumerate(dict.fromkeys(segments))}
    codes = np.fromiter(map(numbers.__getitem__, segments), np.int64, count)
    return [segment_name(value) for value in numbers], codes


def group(panes: Ints, codes: Ints, code_count: int) -> tuple[Ints, Ints]:
    """Number the distinct (pane, code) in order. Returns a member of each, and all numbers."""
    if (panes[1:] >= panes[:-1]).all():
        ranks = np.cumsum(run_starts(panes)) - 1
    else:
        ranks = np.unique(panes, return_inverse=True)[1]
    keys = ranks * code_count + codes
    if keys.max() < 8 * len(keys):
        groups = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    else:
        groups = np.unique(keys, return_inverse=True)[1]
    members = np.empty(groups.max() + 1, np.int64)
    members[groups] = np.arange(len(groups))
    return members, groups


def run_starts(values: Ints) -> Bools:
    """Where each run of equal values begins."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts

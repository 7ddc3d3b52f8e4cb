"""Events added up by pane and segment, and the panes that can still receive more."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from driftcr.data.rows import Rows
from driftcr.data.types import Bools, Floats, Ints, State
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.view import NO_SEGMENT, OVERFLOW, WHOLE_STREAM

_RESERVED = re.compile(r"__+(all|other|missing)__")
_NAMES_PER_SEGMENT, _FEWEST_NAMES = 4, 1024


@dataclass(frozen=True)
class PaneSums:
    """One row for each pane and segment with events. `sums` is (rows, embedding width).

    `segments` are escaped names, or WHOLE_STREAM for events that are not split into segments.
    """

    panes: Ints
    segments: list[str]
    counts: Ints
    sums: Floats

    def __len__(self) -> int:
        return len(self.panes)

    @classmethod
    def empty(cls, width: int) -> "PaneSums":
        none = np.zeros(0, np.int64)
        return cls(none, [], none, np.zeros((0, width)))

    @classmethod
    def join(cls, parts: Sequence["PaneSums"]) -> "PaneSums":
        """The rows of one or more parts, one after another."""
        return cls(
            np.concatenate([part.panes for part in parts]),
            [name for part in parts for name in part.segments],
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.sums for part in parts]),
        )

    def take(self, which: Ints | Bools | slice) -> "PaneSums":
        names = [self.segments[row] for row in np.arange(len(self))[which].tolist()]
        return PaneSums(self.panes[which], names, self.counts[which], self.sums[which])

    def to_state(self) -> State:
        return {
            "panes": self.panes,
            "segments": self.segments,
            "counts": self.counts,
            "sums": self.sums,
        }

    @classmethod
    def from_state(cls, state: State) -> "PaneSums":
        return cls(*(state[key] for key in ("panes", "segments", "counts", "sums")))


def segment_name(value: str | None) -> str:
    """A user's value as a segment's name: one that looks reserved gains an underscore.

    >>> segment_name("eu"), segment_name(None), segment_name("__all__"), segment_name("___all__")
    ('eu', '__missing__', '___all__', '____all__')
    """
    if not value:
        return NO_SEGMENT
    return f"_{value}" if value[0] == "_" and _RESERVED.fullmatch(value) else value


def sum_rows(
    reference: Reference,
    settings: Settings,
    rows: Rows,
    times: Ints,
    segments: Sequence[str | None] | None,
) -> PaneSums:
    """Add up rows in order of pane, on either clock."""
    if not len(rows):
        return PaneSums.empty(reference.embedding.width)
    names, codes = number_segments(segments, len(rows))
    panes = times // settings.pane
    first, groups = group(panes, codes, len(names))
    return PaneSums(
        panes[first],
        [names[code] for code in codes[first].tolist()],
        np.bincount(groups),
        reference.embedding.sum_groups(rows, groups, len(first)),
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


class OpenPanes:
    """Rows of sums, found by pane and segment.

    Which segments are followed is decided when a pane closes, so that the order of arrival does
    not matter. Until then a pane keeps ample names apart, and pools any further strangers.
    """

    def __init__(self, width: int, max_segments: int) -> None:
        self._max_names = max(_NAMES_PER_SEGMENT * max_segments, _FEWEST_NAMES)
        self._rows: dict[int, dict[str, int]] = {}
        self._free: list[int] = []
        self._counts = np.zeros(0, np.int64)
        self._sums = np.zeros((0, width))

    def __len__(self) -> int:
        return len(self._counts) - len(self._free)

    @property
    def first_pane(self) -> int:
        return min(self._rows)

    @property
    def last_pane(self) -> int:
        return max(self._rows)

    def events_from(self, first: float) -> int:
        panes = (rows for pane, rows in self._rows.items() if pane >= first)
        return sum(int(self._counts[list(rows.values())].sum()) for rows in panes)

    def add(self, part: PaneSums, followed: Container[str]) -> None:
        self._reserve(len(part))
        found: list[int] = []
        starts = np.flatnonzero(run_starts(part.panes)).tolist()
        for start, stop in pairwise([*starts, len(part)]):
            found += self._find(int(part.panes[start]), part.segments[start:stop], followed)
        rows = np.array(found, np.int64)
        np.add.at(self._counts, rows, part.counts)
        if len(set(found)) == len(found):
            self._sums[rows] += part.sums
        else:
            for row, sums in zip(found, part.sums, strict=True):
                self._sums[row] += sums

    def peek(self, before: float) -> PaneSums:
        """A copy of the panes before this one, in order of pane and name."""
        return self._gather(-math.inf, before)[0]

    def pop(self, before: float, since: float = -math.inf) -> PaneSums:
        part, rows = self._gather(since, before)
        for pane in set(part.panes.tolist()):
            del self._rows[pane]
        self._counts[rows] = 0
        self._sums[rows] = 0
        self._free += rows
        return part

    def _gather(self, since: float, before: float) -> tuple[PaneSums, list[int]]:
        found = [
            (pane, name, row)
            for pane in sorted(pane for pane in self._rows if since <= pane < before)
            for name, row in sorted(self._rows[pane].items())
        ]
        rows = [row for _, _, row in found]
        panes = np.array([pane for pane, _, _ in found], np.int64)
        names = [name for _, name, _ in found]
        at = np.array(rows, np.int64)
        return PaneSums(panes, names, self._counts[at], self._sums[at]), rows

    def _find(self, pane: int, names: list[str], followed: Container[str]) -> list[int]:
        rows = self._rows.setdefault(pane, {})
        return [rows[name] if name in rows else self._place(rows, name, followed) for name in names]

    def _place(self, rows: dict[str, int], name: str, followed: Container[str]) -> int:
        if len(rows) >= self._max_names and name not in followed:
            name = OVERFLOW
        if name not in rows:
            rows[name] = self._free.pop()
        return rows[name]

    def _reserve(self, count: int) -> None:
        if count <= len(self._free):
            return
        size = len(self._counts)
        more = max(count - len(self._free), size // 4)
        self._free += range(size, size + more)
        self._counts = np.pad(self._counts, (0, more))
        self._sums = np.pad(self._sums, ((0, more), (0, 0)))

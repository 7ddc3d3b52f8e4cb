"""Each segment's windows and late labels, added up by period.

A period is a window that ends at a multiple of the window's length: periods lie back to back.
"""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from driftcr.data.types import Bools, Floats, Ints
from driftcr.labels.evidence import Evidence
from driftcr.labels.readings import Labels
from driftcr.stream.panes import group
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.view import WHOLE_STREAM

# Past the newest periods, only as many are kept as fit in this many numbers.
_NEWEST_PERIODS = 128
_NUMBERS, _NUMBERS_PER_SEGMENT = 1_000_000, 50_000


class Ended(NamedTuple):
    """A segment's sketch of a period that is over."""

    period: int
    segment: str
    events: int
    sums: Floats


@dataclass
class Series:
    """`periods` is sorted, and each of `columns` has a row for each."""

    periods: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.periods)

    def add(self, periods: Ints, columns: Mapping[str, np.ndarray]) -> None:
        """Add to the rows of these distinct, sorted periods, which start from zero."""
        if not self.columns:
            self.columns = {name: values[:0].astype(float) for name, values in columns.items()}
        new = np.setdiff1d(periods, self.periods, assume_unique=True)
        if len(new):
            places = np.searchsorted(self.periods, new)
            self.periods = np.insert(self.periods, places, new)
            self.columns = {k: np.insert(v, places, 0, axis=0) for k, v in self.columns.items()}
        rows = np.searchsorted(self.periods, periods)
        for name, values in columns.items():
            self.columns[name][rows] += values

    def keep(self, rows: Bools) -> None:
        if not rows.all():
            self.periods = self.periods[rows]
            self.columns = {name: values[rows] for name, values in self.columns.items()}


class PeriodsState(Struct):
    windows: dict[str, Series]
    labels: dict[str, Series]
    current: int | None
    open: dict[str, tuple[int, Floats]]


class Periods:
    """`windows` and `labels` are by segment, and hold about `kept` periods before `current`.

    `width` is that of a reading. `unlabelled` is the class of an event that got no label.
    """

    def __init__(
        self, settings: Settings, classes: int, width: int, kept: int, unlabelled: int | None
    ) -> None:
        self.windows: dict[str, Series] = {}
        self.labels: dict[str, Series] = {}
        self.kept = kept
        # The period that is being filled, and each segment's events and sums in it.
        self.current: int | None = None
        self._open: dict[str, tuple[int, Floats]] = {}
        self._settings, self._classes, self._width = settings, classes, width
        self._unlabelled = unlabelled

    def add_labels(self, labels: Labels, periods: Ints, timely: Bools) -> None:
        """Add the `timely` ones to the whole stream, and to their segments while there is room."""
        self._add_to(WHOLE_STREAM, labels, periods, np.flatnonzero(timely))
        if set(labels.names) == {WHOLE_STREAM}:
            return
        order = np.flatnonzero(timely)[np.argsort(labels.segments[timely], kind="stable")]
        for rows in np.split(order, np.flatnonzero(np.diff(labels.segments[order])) + 1):
            name = labels.names[labels.segments[rows[0]]]
            room = len(self.labels) < 2 * self._settings.max_segments + 2
            if name != WHOLE_STREAM and (room or name in self.labels or name in self._open):
                self._add_to(name, labels, periods, rows)

    def add_panes(self, rows: Closed, names: Sequence[str | None]) -> list[Ended]:
        """Returns the periods that these panes end, which the caller reads into `windows`."""
        periods = rows.panes // self._settings.window_panes
        first, groups = group(periods, rows.indexes, len(names))
        counts = np.bincount(groups, rows.counts).astype(np.int64).tolist()
        order = np.argsort(groups, kind="stable")
        sums = np.add.reduceat(rows.sums[order], np.searchsorted(groups[order], range(len(first))))
        ended: list[Ended] = []
        for at, row in enumerate(first.tolist()):
            if periods[row] != self.current:
                ended += [Ended(self.current or 0, n, *item) for n, item in self._open.items()]
                self.current, self._open = int(periods[row]), {}
            name = str(names[rows.indexes[row]])
            count, total = self._open.get(name, (0, 0))
            self._open[name] = count + counts[at], total + sums[at]
        return ended

    def evidence(self, name: str, newest: int) -> Evidence | None:
        """A segment's periods, up to the `newest`, that have both a window and labels."""
        windows, labels = self.windows.get(name), self.labels.get(name)
        if windows is None or labels is None:
            return None
        places = np.minimum(np.searchsorted(labels.periods, windows.periods), len(labels) - 1)
        matched = labels.periods[places] == windows.periods
        usable = windows.periods <= newest
        if self._unlabelled is None:
            usable &= matched & (labels.columns["labels"][places] > 0.5)
        else:
            # Labels may have begun after the events did, or not have been read this far yet.
            whole = self.labels[WHOLE_STREAM].periods
            usable &= (windows.periods >= whole[0]) & (windows.periods <= whole[-1])
        if not usable.any():
            return None
        sums = {column: values[places[usable]] for column, values in labels.columns.items()}
        for values in sums.values():
            values[~matched[usable]] = 0
        seen = {column: values[usable] for column, values in windows.columns.items()}
        evidence = Evidence(windows.periods[usable], **seen, **sums)
        return evidence if self._unlabelled is None else evidence.completed(self._unlabelled)

    @property
    def far_ahead(self) -> bool:
        """Whether the labels of periods that have not come will soon have no room."""
        periods = self.labels.get(WHOLE_STREAM, Series()).periods
        ahead = len(periods) if self.current is None else (periods > self.current).sum()
        return bool(ahead > self.kept // 4)

    def fork(self) -> "Periods":
        """A copy that can take panes. It shares the labels, so it must take none."""
        other = copy(self)
        other.windows = deepcopy(self.windows)
        other._open = dict(self._open)
        return other

    def forget(self, names: Sequence[str]) -> None:
        for name in names:
            for by_segment in (self.windows, self.labels, self._open):
                by_segment.pop(name, None)

    def trim(self) -> None:
        """Drop what is too old to matter."""
        for by_segment in (self.windows, self.labels):
            for name, series in list(by_segment.items()):
                series.keep(self._worth_keeping(name, series.periods))
                if not len(series):
                    del by_segment[name]

    def to_state(self) -> PeriodsState:
        return deepcopy(PeriodsState(self.windows, self.labels, self.current, self._open))

    def restore(self, state: PeriodsState) -> None:
        self.windows, self.labels = deepcopy(state.windows), deepcopy(state.labels)
        self.current, self._open = state.current, dict(state.open)

    def _add_to(self, name: str, labels: Labels, periods: Ints, rows: Ints) -> None:
        classes = self._classes + 1
        distinct, places = np.unique(periods[rows], return_inverse=True)
        weights, readings = labels.weights[rows], labels.readings[rows].astype(float).T
        count, cells = len(distinct), places * classes + labels.classes[rows]
        sums = [np.bincount(cells, weights * column, count * classes) for column in readings]
        squares = [np.bincount(places, weights * column**2, count) for column in readings]
        columns = {
            "labels": np.bincount(places, np.sign(weights), count),
            "counts": np.bincount(cells, weights, count * classes).reshape(count, classes),
            "sums": np.stack(sums, axis=1).reshape(count, classes, -1),
            "squares": np.stack(squares, axis=1),
        }
        self.labels.setdefault(name, Series()).add(distinct, columns)

    def _worth_keeping(self, name: str, periods: Ints) -> Bools:
        assert self.current is not None
        # About the size of a row of `Evidence`, for each period.
        numbers = (self._classes + 3) * (self._width + 6) * self.kept
        # An odd stride does not fall in step with the hours of a day.
        stride = numbers // (_NUMBERS if name == WHOLE_STREAM else _NUMBERS_PER_SEGMENT) | 1
        ages = self.current - periods
        sampled = (ages <= _NEWEST_PERIODS) | (periods % stride == 0)
        # Labels may come before their events, but times that are far ahead must not pile up.
        ahead = (np.cumsum(ages < 0) > self.kept) & (self._settings.label_delay is None)
        return np.asarray(sampled & (ages <= self.kept) & ~ahead)

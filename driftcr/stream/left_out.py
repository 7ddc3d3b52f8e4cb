"""How many events each window lacks, because they were unreadable, late or dated far ahead."""

from collections import Counter
from collections.abc import Container, Sequence

import numpy as np

from driftcr.data.types import Floats, Ints
from driftcr.stream.clocks import NEVER
from driftcr.stream.settings import Settings
from driftcr.stream.view import WHOLE_STREAM


class LeftOut:
    """Counts by the pane that the stream was in when they came, and by segment if known."""

    def __init__(self, settings: Settings) -> None:
        self._window, self._most_names = settings.window_panes, settings.max_segments
        self._counts: dict[str, Counter[int]] = {}

    def add(self, panes: Ints, counts: Ints, segments: Sequence[str | None] | None) -> None:
        whole = self._counts.setdefault(WHOLE_STREAM, Counter())
        names = segments or [None] * len(panes)
        for pane, count, name in zip(panes.tolist(), counts.tolist(), names, strict=True):
            whole[pane] += count
            room = name in self._counts or len(self._counts) <= self._most_names
            if name and name != WHOLE_STREAM and room:
                self._counts.setdefault(name, Counter())[pane] += count

    def move_on(self, first: int | None, closed: int) -> None:
        """`first` is the first pane of those that close now, and `closed` where they begin."""
        oldest = closed if closed == NEVER else closed - self._window
        for name, counts in list(self._counts.items()):
            # Those that came before the stream had a time go with its first pane.
            if first is not None and NEVER in counts:
                counts[first] += counts.pop(NEVER)
            for pane in [pane for pane in counts if pane < oldest]:
                del counts[pane]
            if not counts:
                del self._counts[name]

    def of_windows(
        self, panes: Ints, names: Sequence[str | None], events: Ints, followed: Container[str]
    ) -> Floats:
        """For the windows of `events` that end at these panes, the whole stream's among them.

        Events of no known segment are shared among the segments by their size.
        """
        if not self._counts:
            return np.zeros(len(panes))
        own, keys = np.zeros(len(panes)), np.array(names, object)
        unplaced = total = self._in_windows(WHOLE_STREAM, panes)
        for name in self._counts:
            if name != WHOLE_STREAM and name in followed:
                counts = self._in_windows(name, panes)
                own += counts * (keys == name)
                unplaced = unplaced - counts
        whole = keys == WHOLE_STREAM
        sizes = dict(zip(panes[whole].tolist(), events[whole].tolist(), strict=True))
        shares = events / np.maximum([sizes.get(pane, 0) for pane in panes.tolist()], events + 1e-9)
        return np.where(whole, total, own + unplaced * shares)

    def _in_windows(self, name: str, panes: Ints) -> Ints:
        known, counts = np.array(sorted(self._counts[name].items()), np.int64).T
        totals = np.concatenate([[0], np.cumsum(counts)])
        edges = np.searchsorted(known, [panes, panes - self._window], side="right")
        return np.asarray(totals[edges[0]] - totals[edges[1]])

    def to_state(self) -> dict[str, Ints]:
        """For each segment, rows of a pane and its count."""
        return {name: np.array(list(own.items()), np.int64) for name, own in self._counts.items()}

    def restore(self, state: dict[str, Ints]) -> None:
        self._counts = {name: Counter() for name in state}
        for name, rows in state.items():
            for pane, count in rows.tolist():
                self._counts[name][pane] += count

"""A source that plays the demo's rows as JSON events, at a steady rate."""

import json
from collections import deque
from collections.abc import Collection

from driftcr.daemon.clock import Clock
from driftcr.data.types import State
from driftcr.demo.rows import SHIFTED_SHARE, USUAL_SHARE, DemoRows
from driftcr.io.source import Chunk, SourceStatus

PANE = 100
WINDOW = 5_000
# The mix changes after each stretch of this many events.
STRETCH = 15_000
# Enough for the window to hold shifted events alone.
TOTAL = STRETCH + 2 * WINDOW

_EVENTS_PER_S = 2_500


class DemoSource:
    """It keeps the labels to itself; `true_shares` is for the terminal alone."""

    name = "the demo's Shuttle rows"

    def __init__(self, rows: DemoRows, clock: Clock, *, endless: bool) -> None:
        self.sent = 0
        self._rows = rows
        self._clock = clock
        self._endless = endless
        self._began_s = clock.steady_s()
        self._labels: deque[str] = deque(maxlen=WINDOW)

    @property
    def shifted(self) -> bool:
        return self.sent // STRETCH % 2 == 1

    def true_shares(self) -> dict[str, float]:
        """Of the last window of events."""
        return {name: self._labels.count(name) / len(self._labels) for name in set(self._labels)}

    def poll(self, timeout_s: float) -> list[Chunk]:
        wait_s = self._began_s + self.sent / _EVENTS_PER_S - self._clock.steady_s()
        self._clock.sleep(max(wait_s, 0))
        rows, labels = self._rows.draw(PANE, SHIFTED_SHARE if self.shifted else USUAL_SHARE)
        self._labels.extend(labels)
        places = range(self.sent + 1, self.sent + PANE + 1)
        self.sent += PANE
        return [Chunk([json.dumps(row).encode() for row in rows], places)]

    def status(self) -> SourceStatus:
        ended = self.sent >= TOTAL and not self._endless
        return SourceStatus(up=True, caught_up=frozenset({0}), ended=ended)

    def seek(self, position: State | None) -> None:
        self._began_s = self._clock.steady_s()

    def position(self) -> State:
        return {"sent": self.sent}

    def hold_back(self, partitions: Collection[int]) -> None:
        """A single partition is never ahead."""

    def commit(self, position: State) -> None:
        """Nobody else follows this source."""

    def close(self) -> None:
        """It holds nothing open."""

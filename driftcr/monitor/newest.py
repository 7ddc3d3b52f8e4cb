"""The part of a window that is after an alarm's onset, solved like any window.

A window takes its whole length to show a jump, and as long again to show that it is over.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from driftcr.data.times import Time, tick
from driftcr.data.types import Floats, Ints
from driftcr.model.estimate import Estimate, Figure
from driftcr.monitor.tracker import Tracker
from driftcr.stream.view import SegmentView

# Whether a move lasts is read from this part of a window.
_LATEST = 1 / 8


@dataclass(frozen=True)
class Stretch:
    """The estimate of the newest `length` ticks."""

    length: int
    events: int
    ratios: Mapping[str, float]
    lower: Mapping[str, float]
    upper: Mapping[str, float]
    field_shift: Mapping[str, float]

    def share(self, name: str) -> Figure:
        return Figure(self.ratios[name], self.lower[name], self.upper[name])


@dataclass(frozen=True)
class Newest:
    """`since` is the window itself, once the onset has left it. `latest` is the end of `since`."""

    onset: Time
    time: Time
    since: Stretch
    latest: Stretch
    seen_s: float | None = None


def find_newest(
    tracker: Tracker, segment: SegmentView, onset: Time, old: Newest | None, now_s: float | None
) -> Newest | None:
    """The `old` one stands while no event comes. None if too few are after the onset."""
    settings, (panes, counts, sums) = tracker.settings, pieces(tracker, segment)
    assert segment.estimate is not None
    assert segment.estimate.time is not None
    last, end = settings.pane_ending(segment.estimate.time), settings.end_of(int(panes[-1]))
    if old and old.onset == onset:
        ahead = tick(old.time) - tick(end)
        # The old one saw panes that are still open, or the same ones before the window drained.
        if 0 < ahead <= settings.grace + settings.pane or (ahead == 0 and panes[-1] < last):
            return old

    def after(pane: int) -> Stretch | None:
        own, found = panes > pane, segment.estimate
        if not own.all():
            found = tracker.solve_part(segment.name, last, counts[own].sum(), sums[own].sum(axis=0))
        return _stretch(found, int(panes[-1] - pane) * settings.pane) if found else None

    first = max(settings.pane_ending(onset), last - settings.window_panes)
    if (since := after(first)) is None:
        return None
    later = panes[(panes > first) & (panes <= panes[-1] - _LATEST * settings.window_panes)]
    latest = after(int(later[-1])) if len(later) else None
    return Newest(onset, end, since, latest or since, now_s)


def pieces(tracker: Tracker, segment: SegmentView) -> tuple[Ints, Ints, Floats]:
    """The closed panes of a view's window, and then its open ones as one."""
    assert segment.estimate is not None
    assert segment.estimate.time is not None
    last = tracker.settings.pane_ending(segment.estimate.time)
    panes, counts, sums = tracker.pieces(segment.name)
    inside = panes > last - tracker.settings.window_panes
    panes, counts, sums = panes[inside], counts[inside], sums[inside].astype(np.float64)
    if (rest := segment.window_events - counts.sum()) > 0:
        assert segment.sums is not None
        panes, counts = np.append(panes, last), np.append(counts, rest)
        sums = np.vstack([sums, segment.sums - sums.sum(axis=0)])
    return panes, counts, sums


def _stretch(found: Estimate, length: int) -> Stretch:
    scores = {name: score for name, score in found.field_shift.items() if np.isfinite(score)}
    return Stretch(length, found.events, found.ratios, found.lower, found.upper, scores)

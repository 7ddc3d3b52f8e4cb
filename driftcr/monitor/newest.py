"""The newest stretch of a window: its panes since the traffic last changed.

A window takes its whole length to show a jump. Binary segmentation finds the jump, and the panes
after it are then solved like any window.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from driftcr.data.times import Time, tick
from driftcr.data.types import Floats, Ints
from driftcr.monitor.tracker import Tracker
from driftcr.stream.view import SegmentView

# In standard errors. Chance seldom takes the best of some hundred cuts past it, and a false cut
# only costs a wider interval.
_LEAST_STEP = 4.5
# The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455
# The cut is looked for among this many pieces of a window.
_MOST_PIECES = 256


@dataclass(frozen=True)
class Newest:
    """The shares since the mix last changed, or of the whole window if `length` is None."""

    ratios: Mapping[str, float]
    lower: Mapping[str, float]
    upper: Mapping[str, float]
    events: int
    length: int | None
    time: Time
    seen_s: float | None = None
    trusted: bool = True
    # The count and sums since a field last changed, and their reference. They are not stored.
    sketch: tuple[int, Floats] | None = None
    fingerprint: str | None = None


def find_newest(
    tracker: Tracker, segment: SegmentView, old: Newest | None, now_s: float | None
) -> Newest | None:
    """None if the `old` one still stands."""
    reference, settings, window = tracker.reference, tracker.settings, segment.estimate
    assert window is not None
    assert window.time is not None
    last = settings.pane_ending(window.time)
    panes, counts, sums = _pieces(tracker, segment, last)
    end = settings.end_of(int(panes[-1]))
    if old and old.fingerprint == reference.fingerprint:
        ahead = tick(old.time) - tick(end)
        # The old one saw panes that are still open, or the same ones before the window drained.
        if 0 < ahead <= settings.grace + settings.pane or (ahead == 0 and panes[-1] < last):
            return None
    mix = np.array(list(window.ratios.values()))
    readout, solver = reference.solver.readout(mix), reference.solver
    readings = readout.shares(counts, sums), readout.event_variance(mix)
    cut = last_cut(counts, *readings, settings.min_events)
    shares = window
    if cut:
        part = int(counts[cut:].sum()), sums[cut:].sum(axis=0)
        shares = tracker.solve_part(segment.name, last, *part) or window
        # On real streams a pane or two can differ and still say little. Then the window stands.
        if all(shares.lower[c] <= share <= shares.upper[c] for c, share in window.ratios.items()):
            shares, cut = window, 0
    watched = reference.embedding.watched
    noise = mix @ solver.checks.variances[:, solver.watched] + 1 / counts.mean()
    field_cut = last_cut(counts, sums[:, watched] / counts[:, None], noise, settings.min_events)
    return Newest(
        shares.ratios,
        shares.lower,
        shares.upper,
        shares.events,
        int(panes[-1] - panes[cut] + 1) * settings.pane if cut else None,
        end,
        now_s,
        shares.trusted and window.trusted,
        (int(counts[field_cut:].sum()), sums[field_cut:].sum(axis=0)),
        reference.fingerprint,
    )


def _pieces(tracker: Tracker, segment: SegmentView, last: int) -> tuple[Ints, Ints, Floats]:
    """The closed panes of a view's window, and then its open ones as one."""
    panes, counts, sums = tracker.pieces(segment.name)
    inside = panes > last - tracker.settings.window_panes
    panes, counts, sums = panes[inside], counts[inside], sums[inside].astype(np.float64)
    if (rest := segment.window_events - counts.sum()) > 0:
        assert segment.sums is not None
        panes, counts = np.append(panes, last), np.append(counts, rest)
        sums = np.vstack([sums, segment.sums - sums.sum(axis=0)])
    if len(panes) > _MOST_PIECES:
        # Longer with age, since an old cut need not be found so exactly.
        starts = np.unique(
            len(panes) - np.geomspace(1, len(panes), _MOST_PIECES).round().astype(int)
        )
        return panes[starts], np.add.reduceat(counts, starts), np.add.reduceat(sums, starts)
    return panes, counts, sums


def last_cut(counts: Ints, means: Floats, variance: Floats, least_events: int) -> int:
    """The first pane of the newest stretch, from panes' `means` (P, C) and one event's `variance`.

    >>> shares = np.array([[0.05]] * 20 + [[0.5]] * 4 + [[0.3]] * 3)
    >>> last_cut(np.full(27, 500), shares, np.array([0.25]), 30)
    24
    """
    if len(counts) > 8:
        # Real traffic is less even than independent draws, as neighbouring panes show.
        steps = np.diff(means, axis=0) ** 2 / (1 / counts[1:] + 1 / counts[:-1])[:, None]
        variance = np.maximum(variance, np.median(steps, axis=0) / _MEDIAN_SQUARE)
    scaled, start = means / np.sqrt(np.maximum(variance, 1e-12)), 0
    while cut := _best_cut(counts[start:], scaled[start:], least_events):
        start += cut
    return start


def _best_cut(counts: Ints, means: Floats, least_events: int) -> int:
    if len(counts) < 2:
        return 0
    totals = np.cumsum(means * counts[:, None], axis=0)
    older = np.cumsum(counts)[:-1, None].astype(np.float64)
    newer = counts.sum() - older
    step = (totals[-1] - totals[:-1]) / newer - totals[:-1] / older
    scores = (np.abs(step) / np.sqrt(1 / older + 1 / newer) * (newer >= least_events)).max(axis=1)
    return int(scores.argmax()) + 1 if scores.max() > _LEAST_STEP else 0

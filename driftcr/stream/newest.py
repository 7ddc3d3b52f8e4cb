"""The newest stretch of a window: its panes since the traffic last changed.

A window takes its whole length to show a jump. Binary segmentation finds the jump, and the panes
after it are then solved like any window.
"""

import numpy as np

from driftcr.data.types import Floats, Ints

# In standard errors. Chance seldom takes the best of some hundred cuts past it, and a false cut
# only costs a wider interval.
_LEAST_STEP = 4.5
# The median of a squared standard normal.
_MEDIAN_SQUARE = 0.455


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

"""The numbers behind the page's charts. assets/charts.js hands them to plotly."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftcr.data.times import Time, tick
from driftcr.data.types import Ints
from driftcr.monitor.newest import Newest
from driftcr.serve.episodes import Episode
from driftcr.serve.series import LINES, Points, one_of_each, scores_in

_DECIMALS = 5
# Plotly's dates end with the year 9999.
_LAST_MS = 253_402_300_799_000


def chart_data(
    points: Points,
    classes: Iterable[tuple[int, str]],
    episodes: Sequence[Episode],
    newest: Newest | None,
    *,
    timed: bool,
) -> dict[str, Any]:
    """The shared time axis, and a chart for each `data-chart` key of the templates."""
    charts: dict[str, dict[str, Any]] = {}
    if not len(points):
        return {"times": [], "charts": charts}
    filled, points = _filled(points), _with_gaps(points)

    def spans(name: str | None) -> Any:
        alike = (s for s in episodes if s.began.figure in (None, "unknown"))
        own = np.reshape([s.span for s in alike if s.began.class_name == name], (-1, 2))
        first, last = points["time"][[0, -1]]
        seen = own[(own[:, 0] <= last) & (own[:, 1] >= first)]
        return _on_axis(seen.clip(first, last).astype(np.int64), timed)

    for column, name in classes:
        lines = {line: _plotted(points[line][:, column]) for line in LINES}
        level = newest.since.ratios.get(name) if newest else None
        limits = _limits(filled, column, level)
        charts[f"class-{column}"] = {"kind": "share", "alarms": spans(name), "limits": limits}
        charts[f"class-{column}"].update(lines)
        if newest and level is not None:
            ends = np.array([tick(newest.time) - newest.since.length, tick(newest.time)])
            charts[f"class-{column}"]["newest"] = {"x": _on_axis(ends, timed), "y": [level, level]}
    charts["misfit"] = {
        "kind": "misfit",
        "alarms": spans(None),
        "misfit": _plotted(points["misfit"], 2),
        "trusted": points["trusted"].tolist(),
    }
    return {"times": _on_axis(points["time"], timed), "charts": charts}


def score_charts(points: Points, column: int) -> dict[str, Any]:
    """The classifier's accuracy, and its precision and recall in one class, drawn as shares are."""
    charts: dict[str, Any] = {}
    for key in scores_in(points):
        own = _with_gaps(points)[key][:, 0 if key == "accuracy" else column]
        lines = dict(zip(("ratio", "lower", "upper"), map(_plotted, own.T), strict=True))
        charts[key] = {"kind": "share", "alarms": [], "thresholds": [], **lines}
    return charts


def place(time: Time) -> Any:
    """A time as the charts' axis has it."""
    return _on_axis(np.array([tick(time)]), not isinstance(time, int))[0]


def evenly(points: Points, most: int, alarmed: Sequence[tuple[int, int]]) -> Points:
    """About `most` points at most, the last one among them."""
    if len(points) <= most:
        return points
    step = -(-int(points["serial"][-1] - points["serial"][0]) // most)
    older = one_of_each(points[:-1], points["serial"][:-1] // step, alarmed)
    return np.concatenate([older, points[-1:]])


def _with_gaps(points: Points) -> Points:
    """An undefined point after each stretch breaks the lines there."""
    ends = np.flatnonzero(np.diff(points["stretch"]))
    gaps = points[ends]
    for key in (*LINES, *scores_in(points), "misfit"):
        gaps[key] = np.nan
    return np.insert(points, ends + 1, gaps)


def _filled(points: Points) -> Points:
    """Without the first points, whose window was still nearly empty and whose shares leap about."""
    return points[np.argmax(points["events"] >= np.median(points["events"]) / 4) :]


def _limits(points: Points, column: int, newest: float | None) -> list[float] | None:
    """A range for the axis: the lines, and a usual interval around them.

    One episode of misfit can widen the band to everything, and must not flatten the rest.
    """
    ratio, lower, upper, baseline, truth = (points[line][:, column] for line in LINES)
    if np.isnan(ratio).all():
        return None
    lines = np.concatenate([ratio, baseline, truth, [np.nan if newest is None else newest]])
    low, high = np.nanmin(lines), np.nanmax(lines)
    margin = max(np.nanmedian(upper - lower), 0.1 * (high - low), 0.2 * min(high, 1 - low), 0.001)
    return [float(max(low - margin, 0)), float(min(high + margin, 1))]


def _plotted(values: ArrayLike, decimals: int = _DECIMALS) -> Any:
    """Short numbers in lists, with None for a gap in the line; or just None for no line at all."""
    rounded = np.asarray(values, np.float64).round(decimals)
    defined = np.isfinite(rounded)
    return np.where(defined, rounded, np.array(None)).tolist() if defined.any() else None


def _on_axis(ticks: Ints, timed: bool) -> Any:
    """Plotly knows no zones, so times go to it as UTC without one."""
    if not timed:
        return ticks.tolist()
    return np.minimum(ticks // 1000, _LAST_MS).astype("datetime64[ms]").astype(str).tolist()

"""One segment's estimates over time, in memory that grows with the logarithm of their number."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from driftcr.data.times import tick
from driftcr.data.types import Floats, Ints
from driftcr.model.estimate import Estimate

# A point has an array over the classes for each of these, NaN where it is not defined.
LINES = ("ratio", "lower", "upper", "baseline", "truth")
# With a classifier, each of these has a value and two bounds too: by class, but for the first.
SCORES = ("accuracy", "precision", "recall")
# Past the newest `detail` points, each doubling of age keeps this many times fewer than that.
_THINNING = 8

Points: TypeAlias = NDArray[np.void]
# Points as they are stored.
Columns: TypeAlias = dict[str, np.ndarray]


class Sample(NamedTuple):
    """An estimate, with what was normal then, the sums behind it, and the truth if it is known."""

    estimate: Estimate
    baseline: Mapping[str, float] | None
    sums: Floats | None = None
    truth: Mapping[str, float] | None = None


def point_type(classes: int, *, scored: bool = False) -> np.dtype[np.void]:
    # `serial` counts the points ever added. `stretch` changes after a time without estimates.
    counts: list[Any] = [("time", "i8"), ("serial", "i8"), ("stretch", "i4"), ("events", "i8")]
    fit = [("misfit", "f4"), ("trusted", "?")]
    lines: list[Any] = [(line, "f4", (classes,)) for line in LINES]
    if scored:
        lines += [(key, "f4", (1 if key == "accuracy" else classes, 3)) for key in SCORES]
    return np.dtype(counts + fit + lines)


def scores_in(points: Points) -> tuple[str, ...]:
    return SCORES if "accuracy" in (points.dtype.names or ()) else ()


def extended(
    points: Points, samples: Sequence[Sample], classes: Sequence[str], window: int
) -> Points:
    """With these samples, which replace any points of the same or a later time."""
    estimates = [sample.estimate for sample in samples]
    if not scores_in(points) and any(estimate.accuracy is not None for estimate in estimates):
        points = with_classes(points, classes, classes, scored=True)
    new = np.zeros(len(samples), points.dtype)
    for key in scores_in(points):
        new[key] = [_score(estimate, key, classes) for estimate in estimates]
    new["time"] = [tick(estimate.time) for estimate in estimates]
    new["events"] = [estimate.events for estimate in estimates]
    new["misfit"] = [min(estimate.misfit, 1e30) for estimate in estimates]
    new["trusted"] = [estimate.trusted for estimate in estimates]
    rows = [(e.ratios, e.lower, e.upper, usual, truth) for e, usual, _, truth in samples]
    for line, mixes in zip(LINES, zip(*rows, strict=True), strict=True):
        new[line] = [[(mix or {}).get(name, np.nan) for name in classes] for mix in mixes]
    points = points[: np.searchsorted(points["time"], new["time"][0])]
    last = points[-1] if len(points) else new[0]
    new["serial"] = last["serial"] + 1 + np.arange(len(new))
    new["stretch"] = last["stretch"] + np.cumsum(
        np.diff(new["time"], prepend=last["time"]) > window
    )
    return np.concatenate([points, new], dtype=points.dtype)


def _score(estimate: Estimate, key: str, classes: Sequence[str]) -> list[Any]:
    """None, which is stored as NaN, for what is not defined."""
    if key == "accuracy":
        return [(estimate.accuracy, estimate.accuracy_lower, estimate.accuracy_upper)]
    return [estimate.figure(key, name) or (None,) * 3 for name in classes]


def thinned(points: Points, detail: int, alarmed: Sequence[tuple[int, int]]) -> Points:
    """The newest `detail` points, and older ones ever further apart."""
    ages = np.maximum(points["serial"][-1] - points["serial"], 1)
    widths = np.where(ages < detail, 1, _THINNING * 2 ** np.floor(np.log2(ages / detail)))
    return one_of_each(points, (points["serial"] // widths * widths).astype(np.int64), alarmed)


def one_of_each(points: Points, cells: Ints, alarmed: Sequence[tuple[int, int]]) -> Points:
    """Each cell's first point; or, so that no incident is thinned away, its worst in an alarm."""
    inside = np.zeros(len(points), bool)
    for start, end in np.searchsorted(points["time"], np.reshape(alarmed, (-1, 2))):
        inside[start : end + 1] = True
    moves = np.nan_to_num(np.abs(points["ratio"] - points["baseline"])).max(axis=1, initial=0)
    order = np.lexsort((-moves * inside, cells))
    return points[np.sort(order[np.diff(cells[order], prepend=-1) > 0])]


def with_classes(
    points: Points, old: Sequence[str], new: Sequence[str], *, scored: bool = False
) -> Points:
    """A new reference keeps the lines of the classes that remain."""
    changed = np.zeros(len(points), point_type(len(new), scored=scored or bool(scores_in(points))))
    columns = [old.index(name) if name in old else -1 for name in new]
    for key in changed.dtype.names or ():
        if key in SCORES and not scores_in(points):
            changed[key] = np.nan
        elif key in (*LINES, *SCORES[1:]):
            padded = np.insert(points[key], len(old), np.nan, axis=1)
            changed[key] = padded[:, columns]
        else:
            changed[key] = points[key]
    return changed


def points_state(points: Points) -> Columns:
    return {key: points[key] for key in points.dtype.names or ()}


def points_from(state: Columns) -> Points:
    points = np.zeros(
        len(state["time"]), point_type(state["ratio"].shape[1], scored="accuracy" in state)
    )
    for key in points.dtype.names or ():
        points[key] = state[key]
    return points

"""The figures of an estimate by their names, for limits and alarms."""

from typing import NamedTuple

import numpy as np

from driftcr.model.performance import Interval
from driftcr.model.solver import Solutions, Solver

SHARE = "share"


class About(NamedTuple):
    """`needs` is the option of `fit` without which the figure is not known."""

    by_class: bool = True
    is_ratio: bool = True
    needs: str | None = None


FIGURES = {
    SHARE: About(),
    "unknown": About(by_class=False),
    "accuracy": About(by_class=False, needs="prediction"),
    "precision": About(needs="prediction"),
    "recall": About(needs="prediction"),
    "f1": About(needs="prediction"),
    "predicted": About(needs="prediction"),
    "auc": About(needs="score"),
    "log_loss": About(by_class=False, is_ratio=False, needs="score"),
    "amount": About(is_ratio=False, needs="amount"),
}


class FigureOf(NamedTuple):
    name: str
    class_name: str | None


def is_known(name: str, solver: Solver) -> bool:
    """Whether this reference can give the figure."""
    columns = solver.embedding.attribution
    has: dict[str, object] = {
        "prediction": columns and columns.predicts,
        "amount": columns and columns.unit,
    }
    bins = columns and columns.thresholds
    has["score"] = bins and (name == "auc" or bins.losses is not None)
    return (needs := FIGURES[name].needs) is None or bool(has[needs])


def read_figure(solved: Solutions, name: str) -> Interval:
    """Arrays (G, K), or (G, 1) for a figure of no class. NaN where a window does not define it."""
    if name == SHARE:
        return solved.shares
    if name == "unknown":
        return Interval(
            *np.array([solved.unknown, solved.unknown_lower, solved.unknown_upper])[..., None]
        )
    derived = solved.derived
    assert derived is not None
    key = "amounts" if name == "amount" else name
    events = derived.having[FIGURES[name].needs or ""]
    ends = (end.reshape(len(events), -1) for end in derived.intervals[key])
    return Interval(*(np.where(events[:, None] >= 0.5, end, np.nan) for end in ends))

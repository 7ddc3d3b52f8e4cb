"""The figures that raise alarms with no option set, besides the shares and the fields."""

from functools import partial

import numpy as np

from driftcr.alarms.figures import Watched
from driftcr.data.types import Floats
from driftcr.model.figures import is_known, read_figure
from driftcr.model.performance import Interval
from driftcr.model.reference import Reference
from driftcr.model.solver import Solutions

# A fall of precision or recall that is never worth a page.
_LEAST_FALL = 0.05
_LEAST_UNKNOWN = 0.03


def watched_figures(reference: Reference) -> list[Watched]:
    watched = []
    if is_known("recall", reference.solver):
        watched += [_quality(name, reference.classes) for name in ("precision", "recall")]
    if reference.embedding.prototypes:
        watched.append(_unknown())
    return watched


def _unknown() -> Watched:
    figure = _unknown_share, _unknown_variance
    return Watched("unknown", "unknown", (None,), *figure, 1, _LEAST_UNKNOWN, 0.3, expected=0)


def _unknown_share(solved: Solutions) -> Interval:
    """A field that has moved is the misfit alarm's, and no new class."""
    found = read_figure(solved, "unknown")
    return found._replace(value=np.where(solved.known_moved[:, None], np.nan, found.value))


def _unknown_variance(solved: Solutions) -> Floats:
    return np.square(solved.unknown_error)[:, None]


def _quality(name: str, classes: tuple[str, ...]) -> Watched:
    read = partial(read_figure, name=name)
    return Watched("quality", name, classes, read, _binomial_variance, -1, _LEAST_FALL, 0.1)


def _binomial_variance(solved: Solutions) -> Floats:
    """At its widest, among the events of the class."""
    return np.asarray(0.25 / np.maximum(solved.ratios * solved.events[:, None], 1))

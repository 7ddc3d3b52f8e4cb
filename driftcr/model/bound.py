"""Worst-case guarantees on the error of the MMD estimate (Iyer, Nath and Sarawagi, 2014)."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Floats, Ints
from driftcr.errors import InputError

# Classes that coincide get a huge bound, not an infinite one: as true, and JSON can hold it.
_LEAST_EIGENVALUE = 1e-18


class Bound(NamedTuple):
    """Two bounds on the Euclidean error of the shares of all classes but the first.

    `min_eigenvalue` says how well the features tell the classes apart; both bounds shrink with
    its square root. A bound of 1 or more says next to nothing.
    """

    paper: float
    tight: float
    min_eigenvalue: float


def error_bound(
    means: Floats, class_rows: Ints, radius: float, events: int, confidence: float = 0.95
) -> Bound:
    """Bound the error of the unweighted least-squares estimate from `events` independent events.

    `means` has a row for each class, made from `class_rows` rows that played no part in choosing
    the features. No feature vector is longer than `radius`.

    >>> bound = error_bound(np.eye(2), np.array([5000, 5000]), radius=1.0, events=10_000)
    >>> round(bound.paper, 3), round(bound.tight, 3), round(bound.min_eigenvalue, 3)
    (0.074, 0.042, 2.0)
    """
    if not (isinstance(events, Real) and events >= 1):
        raise InputError(f"events must be a number, 1 or more, not {events!r}.")
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}.")
    contrasts = np.asarray(means[1:], dtype=np.float64) - means[0]
    eigenvalue = max(float(np.linalg.eigvalsh(contrasts @ contrasts.T)[0]), 0.0)
    scale = radius / math.sqrt(max(eigenvalue, _LEAST_EIGENVALUE))
    free, risk = len(contrasts), 1 - confidence

    paper_noise = (free**2 + 2 * free + 2) / events + float(np.sum(2 / class_rows))
    paper = scale * math.sqrt(paper_noise) * (1 + math.sqrt(math.log(2 / risk)))
    # McDiarmid's inequality on the norm of the residual at the true shares, for the worst mix.
    tight_noise = 1 / events + 1 / float(np.min(class_rows))
    tight = scale * math.sqrt(tight_noise) * (1 + math.sqrt(2 * math.log(1 / risk)))
    return Bound(paper, tight, eigenvalue)

"""How far a share may be off before anybody cares."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from driftcr.data.types import Floats
from driftcr.errors import InputError, quote

_DEFAULT_NAME = "default"


@dataclass(frozen=True)
class Tolerance:
    """A width in points, or relative to the share, or the smaller of the two."""

    points: float | None = 0.02
    relative: float | None = 0.25

    @classmethod
    def parse(cls, value: "float | str | Tolerance | None") -> "Tolerance":
        """Read 0.02 as points and "25%" as relative; None is the smaller of those two.

        >>> Tolerance.parse("25%").width([0.04, 0.4]).tolist()
        [0.01, 0.1]
        >>> Tolerance.parse(None).width([0.04, 0.4]).tolist()
        [0.01, 0.02]
        """
        if isinstance(value, Tolerance):
            return value
        text = _DEFAULT_NAME if value is None else str(value).strip()
        if text == _DEFAULT_NAME:
            return cls()
        number = _number(text.removesuffix("%")) if isinstance(value, str | Real) else math.nan
        if text.endswith("%") and 0 <= number < math.inf:
            return cls(points=None, relative=number / 100)
        if 0 <= number < 1:
            return cls(points=number, relative=None)
        raise InputError(
            f"The tolerance {quote(text)} is neither a share from 0 to below 1, such as 0.02 for "
            "two points, nor a percentage of each class's share, such as 25%."
        )

    def width(self, shares: ArrayLike) -> Floats:
        shares = np.maximum(np.asarray(shares, dtype=np.float64), 0)
        points = np.full_like(shares, math.inf if self.points is None else self.points)
        return points if self.relative is None else np.minimum(points, self.relative * shares)

    def __str__(self) -> str:
        if self.relative is None:
            return repr(self.points)
        return f"{100 * self.relative:.15g}%" if self.points is None else _DEFAULT_NAME


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan

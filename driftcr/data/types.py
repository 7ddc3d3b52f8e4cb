"""Names for the array and state types that every layer shares."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# What storage can hold: a tree of str-keyed dicts, lists, JSON scalars and numeric arrays.
State: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    """What a stored array must be, as in `Annotated[Floats, Shape("K T", low=0)]`.

    `axes` are names or lengths. `indexes` names an axis in which the values are places.
    """

    axes: str
    low: float | None = None
    high: float | None = None
    indexes: str | None = None

"""Names for the array and state types that every layer shares."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# What storage can hold: a tree of str-keyed dicts, lists, JSON scalars and numeric arrays.
State: TypeAlias = dict[str, Any]

"""A label's weight: how many events it stands for, or one over its chance of being labelled."""

from collections.abc import Sequence

import numpy as np

from driftcr.data.columns import Column, cells_of, to_numbers
from driftcr.data.ids import id_keys
from driftcr.data.types import Floats, Ints
from driftcr.errors import InputError, quote

_LIGHTEST, _HEAVIEST = 1e-9, 1e9
WEIGHT_RANGE = "a number above 0, and at most a billion"


def read_weights(column: Column) -> Floats:
    """NaN where a cell is no weight.

    >>> read_weights([1, "33.3", 0, -1, None, "many"]).tolist()
    [1.0, 33.3, nan, nan, nan, nan]
    """
    numbers = to_numbers(column)
    return np.where((numbers >= _LIGHTEST) & (numbers <= _HEAVIEST), numbers, np.nan)


def stratum_codes(column: Column) -> Ints:
    """A hash of each value, short enough for a 32-bit float. A blank is a value too."""
    return id_keys(column) % 2**24


def checked_weights(column: Column, labels: Sequence[str | None]) -> Floats:
    """Every row that has a label must have a weight."""
    weights = read_weights(column)
    for row in np.flatnonzero(np.isnan(weights)).tolist():
        if labels[row] is not None:
            cell = quote(str(list(cells_of(column))[row]))
            raise InputError(f"The weight of row {row + 1:,} is {cell}. It must be {WEIGHT_RANGE}.")
    return weights

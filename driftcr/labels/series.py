"""Sums by a key, and the keys that name a step of time, a stratum and a class."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from driftcr.data.types import Bools, Floats, Ints

# A period has this many steps, so that a sliding window can use the labels that lie in it.
STEPS = 10
_BYTE, _LAST_STEP = 256, 2**46


@dataclass
class Series:
    """`keys` is sorted, and each of `columns` has a row for each."""

    keys: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, keys: Ints, columns: Mapping[str, np.ndarray]) -> None:
        """Add to the rows of these keys, which start from zero."""
        if not len(keys):
            return
        if not self.columns:
            self.columns = {name: values[:0].astype(float) for name, values in columns.items()}
        order = np.argsort(keys, kind="stable")
        keys, starts = np.unique(keys[order], return_index=True)
        new = np.setdiff1d(keys, self.keys, assume_unique=True)
        if len(new):
            places = np.searchsorted(self.keys, new)
            self.keys = np.insert(self.keys, places, new)
            self.columns = {k: np.insert(v, places, 0, axis=0) for k, v in self.columns.items()}
        rows = np.searchsorted(self.keys, keys)
        for name, values in columns.items():
            self.columns[name][rows] += np.add.reduceat(values[order], starts, dtype=float)

    def take(self, rows: Bools | Ints | slice) -> "Series":
        return Series(self.keys[rows], {name: v[rows] for name, v in self.columns.items()})

    def between(self, first_step: int, end_step: int) -> "Series":
        """Of a series of cells."""
        return self.take(slice(*np.searchsorted(self.keys, cell(np.array([first_step, end_step])))))


def cell(steps: Ints, strata: Ints | int = 0, classes: Ints | int = 0) -> Ints:
    """One key for all three, which sorts by time.

    >>> [part.tolist() for part in split(cell(np.array([-7, 31]), 2, np.array([0, 200])))]
    [[-7, 31], [2, 2], [0, 200]]
    """
    return np.asarray((np.clip(steps, -_LAST_STEP, _LAST_STEP) * _BYTE + strata) * _BYTE + classes)


def split(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The steps, strata and classes of cells."""
    return keys // _BYTE**2, keys // _BYTE % _BYTE, keys % _BYTE

"""Events' ids, as numbers of fixed size."""

import re

import numpy as np
from xxhash import xxh3_64_intdigest

from driftcr.data.columns import Column, cells_of, per_value
from driftcr.data.types import Ints
from driftcr.data.values import read_name

NO_ID = -1
# A data frame writes whole numbers so, once their column has a blank.
_WHOLE_WITH_POINT = re.compile(r"^\s*(\d+)\.0+\s*$")


def id_keys(column: Column) -> Ints:
    """A hash of 63 bits for each id, or NO_ID. A number and its text are one id.

    >>> keys = id_keys([17, "17", 17.0, " 17", "17.0", "017", None, ""])
    >>> len(set(keys[:5].tolist())), bool(keys[5] == keys[0]), keys[6:].tolist()
    (1, False, [-1, -1])
    """
    keys: Ints = per_value(_keys, cells_of(column))
    return keys


def _keys(cells: Column) -> Ints:
    try:
        quick = set(map(type, cells)) <= {str, int}
        hashes = _hashes(list(map(str, cells)) if quick else _names(cells))
    except UnicodeEncodeError:
        hashes = _hashes(_names(cells))
    return np.where(hashes == _hashes([""]), NO_ID, hashes)


def _names(cells: Column) -> list[str]:
    return [read_name(cell) or "" for cell in cells]


def _hashes(names: list[str]) -> Ints:
    if ".0" in "".join(names):
        names = [_WHOLE_WITH_POINT.sub(r"\1", name) for name in names]
    encoded = map(str.encode, map(str.strip, names))
    hashes = np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64, len(names))
    return (hashes >> np.uint64(1)).astype(np.int64)

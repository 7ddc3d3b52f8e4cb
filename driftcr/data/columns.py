"""The rules of values.py for a whole column at once.

Each function tries loops that run in C, which refuse any cell that they might read otherwise than
the rule does, and falls back on the rule itself. So a cell's neighbours never change its meaning.
"""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from typing import Any

import msgspec
import numpy as np

from driftcr.data.frames import Column, cells_of
from driftcr.data.types import Floats
from driftcr.data.values import read_number, read_vector

_NOT_PLAIN = (struct.error, TypeError, ValueError, OverflowError)
_COMMON_GAPS = dict.fromkeys(["", "NA", "N/A", "null", "NULL", "?"], "nan")
_TEXT_RUN = 256
_JSON_VECTOR = msgspec.json.Decoder(list[float])


def to_numbers(column: Column) -> Floats:
    """A number for each cell: NaN if it is missing, and infinite if it cannot be used."""
    if isinstance(column, np.ndarray):
        if column.ndim == 1 and column.dtype.kind in "fiub":
            return column.astype(np.float64, copy=False)
        if column.ndim == 1 and column.dtype.kind == "m":
            return np.asarray(column / np.timedelta64(1, "s"), np.float64)
        column = cells_of(column)
    if (numbers := plain_numbers(column)) is not None:
        return numbers
    if type(column[0]) is not str:
        with suppress(*_NOT_PLAIN):
            return _pack([math.nan if cell is None else cell for cell in column])
        return _pack([cell if type(cell) is float else read_number(cell) for cell in column])
    runs = (column[at : at + _TEXT_RUN] for at in range(0, len(column), _TEXT_RUN))
    return np.concatenate([_pack(_read_text(run)) for run in runs])


def plain_numbers(cells: Sequence[Any]) -> Floats | None:
    """The numbers, if every cell is one, or spells one as JSON does."""
    try:
        is_text = len(cells) and type(cells[0]) is str
        return _pack(msgspec.convert(cells, list[float], strict=False) if is_text else cells)
    except _NOT_PLAIN:
        return None


def _read_text(cells: Sequence[Any]) -> list[float]:
    with suppress(*_NOT_PLAIN):
        filled = list(map(_COMMON_GAPS.get, cells, cells))
        return msgspec.convert(filled, list[float], strict=False)
    return list(map(read_number, cells))


def _pack(numbers: Sequence[Any]) -> Floats:
    return np.frombuffer(struct.Struct(f"{len(numbers)}d").pack(*numbers))


def to_vectors(column: Column, size: int) -> Floats:
    """A row of `size` numbers for each cell, marked as by `to_numbers`."""
    if isinstance(column, np.ndarray):
        if column.shape[1:] == (size,) and column.dtype.kind in "fiub":
            return column.astype(np.float64, copy=False)
        column = cells_of(column)
    pack = struct.Struct(f"{size}d").pack
    if set(map(type, column)) <= {list, tuple}:
        with suppress(*_NOT_PLAIN):
            return np.frombuffer(b"".join(starmap(pack, column))).reshape(-1, size)
    vectors = np.empty((len(column), size))
    for row, cell in enumerate(column):
        vectors[row] = _to_vector(cell, size)
    return vectors


def _to_vector(cell: Any, size: int) -> Floats | float:
    if type(cell) is str:
        with suppress(*_NOT_PLAIN):
            cell = _JSON_VECTOR.decode(cell)
    elements = cell if isinstance(cell, np.ndarray) and cell.ndim == 1 else read_vector(cell)
    if elements is None or len(elements) not in (0, size):
        return np.inf
    return to_numbers(elements) if len(elements) else np.nan

"""Columns out of pandas, polars and Arrow, without importing any of them."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A value for each row. A column of vectors may be a 2-D array.
Column: TypeAlias = Sequence[Any] | NDArray[Any]


def frame_columns(frame: Any) -> list[tuple[Any, Column]] | None:
    """The names and columns of a data frame, or None if it is not one."""
    pairs: Iterable[tuple[Any, Any]]
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        pairs = frame.items()
    elif hasattr(frame, "get_columns"):
        pairs = ((series.name, series) for series in frame.get_columns())
    elif hasattr(frame, "column_names"):
        pairs = zip(frame.column_names, frame.columns, strict=True)
    else:
        return None
    return [(name, series_column(series)) for name, series in pairs]


def coded_columns(frame: Any) -> list[str]:
    """The columns of a pandas frame whose type says that their numbers are categories."""
    if not (hasattr(frame, "iloc") and hasattr(frame, "columns")):
        return []
    kinds = ((name, getattr(kind, "categories", None)) for name, kind in frame.dtypes.items())
    return [
        name
        for name, levels in kinds
        if isinstance(name, str) and levels is not None and levels.dtype.kind in "iu"
    ]


def series_column(series: Any) -> Column:
    """An array if the values are plain numbers or times, and otherwise Python's own objects."""
    if isinstance(series, (list, tuple)):
        return series
    if isinstance(series, np.ma.MaskedArray):
        return list(series.tolist())
    if hasattr(series, "to_pylist"):
        return _arrow_column(series)
    if hasattr(series, "null_count") and hasattr(series, "to_list"):
        return _polars_column(series)
    if hasattr(series, "iloc") and not isinstance(getattr(series, "dtype", None), np.dtype):
        # Nullable integers would pass through floats, and lose the digits of long codes.
        return np.asarray(series.to_numpy(dtype=object, na_value=None))
    return np.asarray(series) if hasattr(series, "__array__") else list(series)


def _arrow_column(array: Any) -> Column:
    kind = str(array.type)
    if kind.startswith(("float", "double", "timestamp")) or (
        kind.startswith(("int", "uint", "bool")) and not array.null_count
    ):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if kind.startswith("map"):
        return [None if pairs is None else dict(pairs) for pairs in array.to_pylist()]
    return list(array.to_pylist())


def _polars_column(series: Any) -> Column:
    kind = str(series.dtype)
    if kind.startswith(("Float", "Datetime")) or (
        kind.startswith(("Int", "UInt", "Boolean")) and not series.null_count()
    ):
        return np.asarray(series.to_numpy())
    return list(series.to_list())


def holds_objects(column: Column) -> bool:
    """Whether the cells may be of any type."""
    return not isinstance(column, np.ndarray) or column.dtype == object


def cells_of(column: Column) -> Sequence[Any]:
    """The column as Python objects."""
    if not isinstance(column, np.ndarray):
        return column
    # tolist() would turn times into integers, and give a float32's 0.1 more digits.
    exact = column.dtype.kind in "Mm" or column.dtype == np.float32
    cells: list[Any] = list(column) if exact else column.tolist()
    return cells

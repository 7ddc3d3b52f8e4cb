"""The one check of a record that came from elsewhere, and may be damaged or made to harm."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

import numpy as np
from msgspec import Struct

from driftcr.data.types import Shape

# Far above anything that a fit stores, and far enough below overflow for float32 sums.
_LARGEST = 1e15

Sizes = Mapping[str, int | range]


def check_record(record: object, sizes: Sizes, place: str = "$") -> None:
    """Raises ValueError unless each float is finite, and each array as its annotation says.

    `sizes` gives the length of a named axis, or the lengths that it may have. The first array
    with an axis settles its length, for that record and those within it. A record's own
    `verify` method, if it has one, comes last, and raises ValueError for what shapes cannot say.
    """
    known = dict(sizes)
    kind: type = type(record)
    for name, (dtype, shape) in _arrays(kind).items():
        array = getattr(record, name)
        if array is not None and (problem := _problem(array, dtype, shape, known)):
            raise ValueError(f"{problem} - at `{place}.{name}`")
    for name in _hints(kind):
        _check_value(getattr(record, name), known, f"{place}.{name}")
    if verify := getattr(record, "verify", None):
        try:
            verify()
        except ValueError as error:
            raise ValueError(f"{error} - at `{place}`") from None


def _check_value(value: object, sizes: Sizes, place: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"Expected a finite number - at `{place}`")
    if isinstance(value, dict | list | tuple):
        for at, item in enumerate(value.values() if isinstance(value, dict) else value):
            if not isinstance(item, str):
                _check_value(item, sizes, f"{place}[{at}]")
    elif isinstance(value, Struct) or is_dataclass(value):
        check_record(value, sizes, place)


def _problem(
    array: np.ndarray, dtype: type, shape: Shape, sizes: dict[str, int | range]
) -> str | None:
    axes = shape.axes.split()
    if array.dtype != dtype or array.ndim != len(axes):
        wanted = f"{np.dtype(dtype)} ({', '.join(axes)})"
        return f"Expected {wanted}, got {array.dtype} {array.shape}"
    for axis, length in zip(axes, array.shape, strict=True):
        allowed = int(axis) if axis.isdigit() else sizes.get(axis, length)
        least, most = (allowed, allowed) if isinstance(allowed, int) else (allowed[0], allowed[-1])
        if not least <= length <= most:
            wanted = f"{least:,}" if least == most else f"{least:,} to {most:,}"
            return f"Expected {wanted} along the axis {axis}, got {length:,}"
        sizes[axis] = length
    largest = _LARGEST if array.dtype.kind == "f" else math.inf
    low = -largest if shape.low is None else shape.low
    high = largest if shape.high is None else shape.high
    if shape.indexes is not None:
        count = sizes[shape.indexes]
        assert isinstance(count, int)
        low, high = 0, count - 1
    if array.size and not low <= array.min() <= array.max() <= high:
        return f"Expected values from {low:g} to {high:g}"
    return None


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


@cache
def _arrays(kind: type) -> dict[str, tuple[type, Shape]]:
    """A record's array fields, with their types of number. One without a Shape is a bug."""
    found = {}
    for name, hint in _hints(kind).items():
        parts = list(_parts(hint))
        if dtypes := [p for p in parts if isinstance(p, type) and issubclass(p, np.generic)]:
            shapes = [part for part in parts if isinstance(part, Shape)]
            assert shapes, f"{kind.__name__}.{name} needs a Shape in its annotation"
            found[name] = dtypes[0], shapes[0]
    return found


def _parts(hint: Any) -> Iterator[Any]:
    yield hint
    for argument in get_args(hint):
        yield from _parts(argument)

"""Checked reading of a reference's stored state, which may be damaged or made to harm."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from driftcr.data.types import State
from driftcr.errors import InputError

_Kind = TypeVar("_Kind")
# Far above anything that a fit stores, and far enough below overflow for float32 sums.
_LARGEST = 1e15


def damaged(key: str) -> InputError:
    return InputError(f"The reference is damaged: its {key!r} is missing or malformed.")


def entry(state: State, key: str, kind: type[_Kind]) -> _Kind:
    value = state.get(key) if isinstance(state, dict) else None
    if not isinstance(value, kind):
        raise damaged(key)
    return value


def array(
    state: State,
    key: str,
    shape: tuple[int | None, ...],
    dtype: DTypeLike = np.float64,
    *,
    low: float = -_LARGEST,
    high: float = _LARGEST,
) -> NDArray[Any]:
    """The array at `key`, if it has this type and shape (None: any length) and lies in range."""
    value = entry(state, key, np.ndarray)
    fits = value.dtype == dtype and value.ndim == len(shape)
    if not (
        fits and all(want in (None, got) for want, got in zip(shape, value.shape, strict=True))
    ):
        raise damaged(key)
    if value.size and not (low <= value.min() and value.max() <= high):
        raise damaged(key)
    return np.ascontiguousarray(value)


def texts(state: State, key: str) -> tuple[str, ...]:
    values = entry(state, key, list)
    if not all(isinstance(value, str) for value in values):
        raise damaged(key)
    return tuple(values)

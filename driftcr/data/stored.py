"""Checked reading of a model's stored state, which may be damaged or made to harm."""

import hashlib
import json
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from driftcr.data.types import State
from driftcr.errors import InputError

_Kind = TypeVar("_Kind")
# Far above anything that a fit stores, and far enough below overflow for float32 sums.
_LARGEST = 1e15
# The most rows that a stored layer may have, which bounds the memory for a block of events.
MAX_UNITS = 8192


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


def state_of(record: Any) -> State:
    """A dataclass as a tree of its fields."""
    return {field.name: _plain(getattr(record, field.name)) for field in fields(record)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return state_of(value) if hasattr(value, "__dataclass_fields__") else value


def fingerprint(state: State) -> str:
    """A short name for a state, the same after it is saved and loaded."""

    def digest(value: NDArray[Any]) -> list[Any]:
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]

    text = json.dumps(state, sort_keys=True, default=digest)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def texts(state: State, key: str) -> tuple[str, ...]:
    values = entry(state, key, list)
    if not all(isinstance(value, str) for value in values):
        raise damaged(key)
    return tuple(values)

"""One field of a reference: what it holds, and how its values become numbers of unit spread."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from driftcr.data.columns import Column, cells_of, to_numbers, to_vectors
from driftcr.data.limits import MAX_LEVELS, MAX_WIDTH
from driftcr.data.types import Floats, Floats32, Ints, Shape
from driftcr.data.values import (
    are_truths,
    is_missing_marker,
    kind_of,
    loosely,
    parse_number,
    read_category,
    read_text,
    read_truth,
    read_vector,
    reads_either_way,
)
from driftcr.errors import InputError, quote
from driftcr.text.encoder import Encoder

# Up to this many robust deviations from the centre the map is a line; beyond, a logarithm.
_KNEE = 3.0
# A normal variable's standard deviation, over its median distance from the centre.
_DEVIATION_PER_MEDIAN = 1.4826
# A value that is nearly always the same must not outweigh every other field when it differs.
_MIN_SPREAD = 0.15
_FAR = 1e30
MIN_SCALE = 1e-300
Kind = Literal["number", "category", "vector", "text"]
MISSING_CODE = -1
UNUSABLE_CODE = -2
_CACHED_CELLS = 2_000
_LONGEST_CACHED = 100
_MAX_GAIN = 1e3
_ANY_SIZE = float(np.finfo(float).max)


@dataclass(frozen=True, eq=False)
class Scaling:
    """For each of some numbers: gain * compress((x - centre) / scale)."""

    centre: Annotated[Floats, Shape("size", -_ANY_SIZE, _ANY_SIZE)]
    scale: Annotated[Floats, Shape("size", MIN_SCALE, _ANY_SIZE)]
    gain: Annotated[Floats, Shape("size", MIN_SCALE, _MAX_GAIN)]

    @classmethod
    def learn(cls, numbers: Floats) -> "Scaling":
        """From (rows, size) numbers; those that are not finite are passed over."""
        learned = [_centre_scale_gain(column[np.isfinite(column)]) for column in numbers.T]
        return cls(*np.array(learned).T.copy())

    @classmethod
    def join(cls, parts: Sequence["Scaling"]) -> "Scaling":
        return cls(*np.concatenate([[p.centre, p.scale, p.gain] for p in parts], axis=1))

    def apply(self, numbers: Floats) -> Floats32:
        """Scale (rows, size) numbers. NaN stays NaN, and all else comes out finite."""
        with np.errstate(over="ignore"):
            deviations = numbers - self.centre
            deviations *= 1 / self.scale
            scaled = _compress(deviations.astype(np.float32))
        scaled *= self.gain.astype(np.float32)
        return scaled


def _compress(deviations: Floats32) -> Floats32:
    """In place. Few numbers are past the knee, so only those are touched."""
    flat = deviations.ravel("K")
    places = np.flatnonzero(np.abs(flat) > _KNEE)
    far = flat[places]
    excess = np.minimum(np.abs(far), _FAR) - (_KNEE - 1)
    flat[places] = np.copysign(_KNEE + np.log(excess), far)
    return deviations


def uncompressed(scaled: Floats32) -> Floats32:
    """In place: undo the logarithm of the tails, so that straight lines are straight again."""
    far = np.abs(scaled) > _KNEE
    excess = np.exp(np.minimum(np.abs(scaled[far]) - _KNEE, np.log(_FAR)))
    scaled[far] = np.copysign(excess + (_KNEE - 1), scaled[far])
    return scaled


def _centre_scale_gain(numbers: Floats) -> tuple[float, float, float]:
    if not len(numbers):
        return 0.0, 1.0, 1.0
    with np.errstate(over="ignore"):
        centre = float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])
        deviations = numbers - centre
        # Without the ties, a column that is mostly zero takes the scale of its other values.
        distances = np.abs(deviations[deviations != 0])
        if not len(distances):
            return centre, max(abs(centre), MIN_SCALE) if centre else 1.0, 1.0
        scale = float(np.clip(_DEVIATION_PER_MEDIAN * np.median(distances), MIN_SCALE, 1e300))
        spread = float(_compress((deviations / scale).astype(np.float32)).std())
    return centre, scale, 1 / max(spread, _MIN_SPREAD)


@dataclass(frozen=True, eq=False)
class Field:
    """`columns` of an encoded event hold the numbers, or the levels and "other", and then the
    missing flag, which only a field that was sometimes missing in the reference has."""

    name: str
    kind: Kind
    flagged: bool
    scaling: Scaling = field(default_factory=lambda: Scaling(*np.empty((3, 0))))
    levels: tuple[str, ...] = ()
    # Text that stood among the reference's numbers, and is read as missing.
    missing_words: tuple[str, ...] = ()
    start: int = 0
    encoder: Encoder | None = None

    @property
    def size(self) -> int:
        """The number of columns before the flag."""
        return len(self.levels) + 1 if self.kind == "category" else len(self.scaling.centre)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size + self.flagged)

    def describe(self) -> str:
        what = {
            "number": "number",
            "category": f"category of {len(self.levels)} values",
            "vector": f"vector of {self.size} numbers",
            "text": f"text, through {self.encoder and self.encoder.name}",
        }[self.kind]
        return f"{what}, sometimes missing" if self.flagged else what

    def numbers(self, column: Column) -> Floats:
        """The cells of any field but a category: NaN if missing, infinite if unusable."""
        if self.encoder:
            vectors = text_vectors(self.encoder, column)
            if vectors.shape[1] != self.size:
                raise InputError(f"The reference's field {quote(self.name)} is damaged.")
            return vectors
        if self.kind == "vector":
            return to_vectors(column, self.size)
        numbers = to_numbers(column)
        takes_words = self.missing_words or self._is_boolean
        if takes_words and len(odd := np.flatnonzero(np.isinf(numbers))):
            cells = map(column.__getitem__, odd.tolist())
            numbers = numbers.copy()
            numbers[odd] = [self._word(c) if isinstance(c, str) else np.inf for c in cells]
        return numbers

    def _word(self, text: str) -> float:
        if text.strip() in self.missing_words:
            return np.nan
        truth = read_truth(text.strip()) if self._is_boolean else None
        return np.inf if truth is None else truth

    @cached_property
    def _is_boolean(self) -> bool:
        """Whether it is scaled as only zeros and ones are: one step apart, with little spread."""
        centre, scale, gain = self.scaling.centre[0], self.scaling.scale[0], self.scaling.gain[0]
        return bool(centre in (0, 1) and scale == _DEVIATION_PER_MEDIAN and gain > 1.99 * scale)

    def codes(self, column: Column) -> Ints:
        """The cells of a category field: a level's index, "other", or a negative code."""
        cells = cells_of(column)
        try:
            return np.fromiter(map(self._codes.__getitem__, cells), np.int64, len(cells))
        except TypeError:
            return np.fromiter(map(self._codes.read, cells), np.int64, len(cells))

    @cached_property
    def missing_column(self) -> int | None:
        """The column that is 1 when the field is missing.

        A labelled file often has "NA" or "?" where events have null, so that level stands in.
        """
        if self.flagged:
            return self.start + self.size
        markers = (at for at, level in enumerate(self.levels) if is_missing_marker(level))
        return next((self.start + at for at in markers), None)

    @cached_property
    def _codes(self) -> "_Codes":
        return _Codes({level: code for code, level in enumerate(self.levels)})

    def why_unusable(self, cell: Any) -> tuple[str, str]:
        """The reason to reject this cell's event, and a detail that does not repeat the cell."""
        subject = f"field {quote(self.name)}"
        if self.kind == "text":
            return "wrong_type", f"{subject} holds {kind_of(cell)}, not text"
        elements = read_vector(cell) if self.kind == "vector" else [cell]
        if elements is None or (self.kind == "vector" and len(elements) != self.size):
            wanted = f"a vector of {self.size} numbers"
            return "wrong_type", f"{subject} holds {kind_of(cell)}, not {wanted}"
        if any(math.isinf(parse_number(element) or 0) for element in elements):
            return "not_finite", f"{subject} is infinite"
        if self.kind == "category":
            return "wrong_type", f"{subject} holds {kind_of(cell)}, not a category"
        if isinstance(cell, str) and reads_either_way(cell):
            return "wrong_type", f"the comma in {subject} may mark decimals or thousands"
        odd = next((element for element in elements if parse_number(element) is None), cell)
        return "wrong_type", f"{subject} holds {kind_of(odd)}, not a number"

    def verify(self) -> None:
        most = {"number": 1, "category": MAX_LEVELS + 1}.get(self.kind, MAX_WIDTH)
        unused = len(self.scaling.centre) if self.kind == "category" else len(self.levels)
        unused += (self.kind == "text") != bool(self.encoder)
        if unused or not 1 <= self.size <= most or len(set(self.levels)) < len(self.levels):
            raise ValueError("A field contradicts itself")


def text_vectors(encoder: Encoder, column: Column) -> Floats:
    """A row for each cell, marked as by `to_numbers`."""
    network, texts = encoder.open(), list(map(read_text, cells_of(column)))
    vectors = np.full((len(texts), network.size), np.nan)
    vectors[[text is None for text in texts]] = np.inf
    vectors[list(map(bool, texts))] = network.vectors(list(filter(None, texts)))
    return vectors


class _Codes(dict[Any, int]):
    """Remembers the code of each cell, so that a usual one costs a dict look-up."""

    def __init__(self, levels: Mapping[str, int]) -> None:
        super().__init__()
        self._levels = levels
        # Levels that differ only loosely are told apart exactly, or not at all.
        twins = Counter(map(loosely, levels))
        self._loose = {loosely(n): code for n, code in levels.items() if twins[loosely(n)] == 1}
        truths = levels if are_truths(levels) else {}
        self._truths = {read_truth(n): at for n, at in truths.items() if not is_missing_marker(n)}

    def __missing__(self, cell: Any) -> int:
        code = self.read(cell)
        small = len(cell) <= _LONGEST_CACHED if type(cell) is str else type(cell) in (int, float)
        if (small and cell == cell) or cell is None:
            if len(self) >= _CACHED_CELLS:
                self.clear()
            self[cell] = code
        return code

    def read(self, cell: Any) -> int:
        try:
            name = read_category(cell)
        except (TypeError, ValueError, OverflowError):
            return UNUSABLE_CODE
        if name is not None and name in self._levels:
            return self._levels[name]
        if name is None:
            return MISSING_CODE
        unknown = MISSING_CODE if is_missing_marker(name) else len(self._levels)
        return self._loose.get(loosely(name), self._truths.get(read_truth(name), unknown))

"""Deciding what kind of field one labelled column is."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from driftcr.data.columns import Column, cells_of, to_numbers, to_vectors
from driftcr.data.fields import Field, Scaling, text_vectors
from driftcr.data.limits import MAX_LEVELS, MAX_WIDTH
from driftcr.data.table import take_cells
from driftcr.data.types import Floats, Ints
from driftcr.data.values import (
    are_truths,
    is_missing_marker,
    is_null,
    loosely,
    parse_number,
    read_category,
    read_text,
    read_truth,
    read_vector,
    reads_either_way,
)
from driftcr.errors import InputError, quote
from driftcr.fitting import suspects
from driftcr.text.encoder import NEEDS_EXTRA, Encoder, can_encode

ZERO_PADDED = re.compile(r"\s*0\d+\s*")
_VECTOR_SAMPLE_NUMBERS = 4_000_000
_GLANCE_ROWS = 500
_SCALED_TEXTS = 500
_MAX_MISSING_WORDS = 10
_FEW_VALUES = 12
# In a code this short, letter case may be the whole difference.
_LONGEST_CODE = 2


class NotAFeatureError(Exception):
    """Says why a column is left out. `--keep` overrides it only if `optional`."""

    def __init__(self, why: str, *, optional: bool = True) -> None:
        super().__init__(f"{why}. Use --keep to keep it." if optional else f"{why}.")


class ColumnStudy:
    """Decides what one column is."""

    def __init__(
        self, name: str, column: Column, sample: Ints, encoder: Callable[[], Encoder], *, keep: bool
    ) -> None:
        self._encoder = encoder
        self._name = name
        self._column = take_cells(column, sample)
        self._keep = keep
        self.notices: list[str] = []

    def field(self) -> Field:
        numeric = getattr(self._column, "dtype", np.dtype(object)).kind in "fiubm"
        if numeric and np.ndim(self._column) == 1:
            return self._number(to_numbers(self._column), ())
        cells = cells_of(self._column)
        filled = [cell for cell in cells if not _is_blank(cell)]
        step = max(1, len(filled) // _GLANCE_ROWS)
        glance = filled[::step]
        sizes = Counter(len(v) for v in map(read_vector, glance) if v is not None)
        bracketed_numbers = set(sizes) == {1} and all(
            isinstance(c, str) and "[" not in c for c in glance
        )
        if sizes.total() > len(glance) / 2 and not bracketed_numbers:
            return self._vector(sizes, glance)
        texts = [cell for cell in glance if isinstance(cell, str)]
        self._refuse_ambiguous(texts)
        readable = sum(parse_number(cell) is not None for cell in glance)
        if readable < len(glance) / 2 or self._is_padded_code(texts):
            return self.category(or_text=True)
        if any("%" in text for text in texts):
            self.notices.append(f"Field {quote(self._name)} has percentages: 12% is read as 0.12.")
        return self._mixed(cells)

    def _is_padded_code(self, texts: list[str]) -> bool:
        return any(map(ZERO_PADDED.fullmatch, texts)) and all(t.strip().isalnum() for t in texts)

    def _refuse_ambiguous(self, texts: list[str]) -> None:
        unsure = [text for text in texts if "," in text and reads_either_way(text)]
        if unsure and all(reads_either_way(t) or parse_number(t) is not None for t in texts):
            raise InputError(
                f"In field {quote(self._name)}, the comma in {quote(unsure[0])} may mark decimals "
                "or thousands. Write the numbers plainly, or name it in --categorical or --ignore."
            )

    def _mixed(self, cells: Sequence[Any]) -> Field:
        """Mostly numbers, perhaps with words among them."""
        numbers = to_numbers(cells)
        odd = (cells[at] for at in np.flatnonzero(np.isinf(numbers)).tolist())
        words = Counter(c.strip() for c in odd if isinstance(c, str) and parse_number(c) is None)
        if not words:
            return self._number(numbers, ())
        stray = words.total() <= 0.02 * len(cells)
        few_numbers = len(np.unique(numbers[np.isfinite(numbers)])) <= _FEW_VALUES
        if few_numbers or (len(words) > _MAX_MISSING_WORDS and not stray):
            self.notices.append(
                f"Field {quote(self._name)} mixes numbers and text: read as categories."
            )
            return self.category()
        common = tuple(word for word, _ in words.most_common(_MAX_MISSING_WORDS))
        self.notices.append(
            f"Field {quote(self._name)} is read as numbers, and as missing where it has "
            f"{', '.join(map(quote, common))}. Use --categorical if these are values."
        )
        return self._number(numbers, common)

    def _number(self, numbers: Floats, words: tuple[str, ...]) -> Field:
        finite = numbers[np.isfinite(numbers)]
        flagged = bool(words) or bool(np.isnan(numbers).any())
        self._check_varies(
            min(len(finite), 1 + int((finite != finite[:1]).any())), flagged, len(finite)
        )
        if not self._keep:
            if why := suspects.why_not_a_number_feature(self._name, finite):
                raise NotAFeatureError(why)
            if suspects.names_a_code(self._name) and (finite == np.rint(finite)).all():
                return self.category()
            if suspects.only_climbs(finite):
                self.notices.append(
                    f"Field {quote(self._name)} only rises or only falls. If it is a counter, and "
                    "not what the rows are sorted by, leave it out with --ignore."
                )
        scaling = Scaling.learn(finite[:, None])
        return Field(self._name, "number", flagged, scaling, missing_words=words)

    def text(self) -> Field:
        texts = list(map(read_text, cells_of(self._column)))
        if not (filled := list(filter(None, texts))):
            raise NotAFeatureError("it has no text", optional=False)
        encoder = self._encoder()
        vectors = text_vectors(encoder, filled[:: 1 + len(filled) // _SCALED_TEXTS])
        return Field(self._name, "text", "" in texts, Scaling.learn(vectors), encoder=encoder)

    def category(self, *, or_text: bool = False) -> Field:
        counts: Counter[str] = Counter()
        flagged = False
        for cell, count in _count(cells_of(self._column)):
            with suppress(TypeError, ValueError, OverflowError):
                if (name := read_category(cell)) is None:
                    flagged = True
                else:
                    counts[name] += count
        if or_text and suspects.is_free_text(counts):
            if not can_encode():
                raise NotAFeatureError(f"it is free text, which {NEEDS_EXTRA}", optional=False)
            return self.text()
        self._merge_retyped(counts)
        self._check_varies(len(counts), flagged, counts.total())
        if not self._keep and (why := suspects.why_not_a_category_feature(counts)):
            raise NotAFeatureError(why)
        ranked = sorted(counts, key=lambda name: (-counts[name], name))
        # Values seen once teach what "other" looks like.
        levels = [n for n in ranked[:MAX_LEVELS] if counts[n] > 1 or len(ranked) <= _FEW_VALUES]
        if len(ranked) > MAX_LEVELS:
            self.notices.append(
                f"Field {quote(self._name)} has {len(ranked):,} values; "
                f"all but the commonest {len(levels)} count as one."
            )
        return Field(self._name, "category", flagged, levels=tuple(levels))

    def _merge_retyped(self, counts: Counter[str]) -> None:
        """A rare respelling of a word gets no level, and so is matched to the usual spelling."""
        usual: dict[str, str] = {}
        merged = []
        boolean = are_truths(counts)
        for name, count in counts.most_common(10 * MAX_LEVELS):
            truth = read_truth(name) if boolean else None
            twin = usual.setdefault(loosely(name) if truth is None else str(truth), name)
            rare = len(name) > _LONGEST_CODE and count < counts[twin] / 3
            if twin != name and (rare or truth is not None):
                counts[twin] += counts.pop(name)
                merged.append(f"{quote(name)} is read as {quote(twin)}")
        if merged:
            self.notices.append(f"In field {quote(self._name)}, {', '.join(merged[:3])}.")

    def _vector(self, sizes: Counter[int], glance: Sequence[Any]) -> Field:
        del sizes[0]
        self._check_varies(len(sizes), flagged=True, filled=sizes.total())
        size, count = sizes.most_common(1)[0]
        if size > MAX_WIDTH:
            raise InputError(
                f"Field {quote(self._name)} has {size:,} numbers, over the limit of {MAX_WIDTH:,}."
            )
        step = 1 + len(self._column) * size // _VECTOR_SAMPLE_NUMBERS
        vectors = to_vectors(self._column[::step], size)
        if count < 0.9 * sizes.total() or np.isinf(vectors).any(axis=1).mean() > 0.5:
            if all(isinstance(cell, str) for cell in glance):
                return self.category(or_text=True)
            raise NotAFeatureError("its arrays are not numbers of one length", optional=False)
        flagged = bool(np.isnan(vectors).all(axis=1).any())
        return Field(self._name, "vector", flagged, Scaling.learn(vectors))

    def _check_varies(self, distinct: int, flagged: bool, filled: int) -> None:
        if self._keep:
            return
        if not distinct:
            raise NotAFeatureError("it is empty")
        if filled == 1 and flagged:
            raise NotAFeatureError("it has a value in only one row")
        if distinct == 1 and not flagged:
            raise NotAFeatureError("it has the same value in every row")


def _count(cells: Sequence[Any]) -> Iterable[tuple[Any, int]]:
    try:
        return Counter(cells).items()
    except TypeError:
        return ((cell, 1) for cell in cells)


def _is_blank(cell: Any) -> bool:
    return is_missing_marker(cell) if isinstance(cell, str) else is_null(cell)

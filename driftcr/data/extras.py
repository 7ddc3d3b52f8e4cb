"""What is read from an event beside its fields: a classifier's prediction, and an amount."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from driftcr.data.columns import Column, class_names, per_value, to_numbers
from driftcr.data.rows import Rows
from driftcr.data.types import Floats, Ints
from driftcr.data.values import is_missing_marker, match_classes

NO_PREDICTION = -1


@dataclass(frozen=True)
class Extras:
    """The names of the two columns, if they are read. A prediction names one of `classes`.

    Neither ever rejects an event, whose fields still say what its class is.
    """

    prediction: str | None = None
    amount: str | None = None
    classes: tuple[str, ...] = ()

    @property
    def roles(self) -> dict[str, str]:
        """What each column is for."""
        named = {self.amount: "amount", self.prediction: "prediction"}
        return {name: role for name, role in named.items() if name is not None}

    def added_to(self, rows: Rows, columns: Mapping[str, Column]) -> Rows:
        if self.prediction is not None:
            rows = replace(rows, predictions=predicted(columns[self.prediction], self.classes))
        if self.amount is not None:
            rows = replace(rows, amounts=amounts(columns[self.amount]))
        return rows

    def has(self, role: str, rows: Rows) -> bool:
        """Whether any of the rows has a number as its amount, or a class as its prediction."""
        if role == "amount":
            return rows.amounts is not None and not np.isnan(rows.amounts).all()
        codes = rows.predictions
        return codes is not None and bool(((codes >= 0) & (codes < len(self.classes))).any())


def predicted(column: Column, classes: Sequence[str]) -> Ints:
    """Each cell's place in `classes`, K if it names another class, or else NO_PREDICTION.

    >>> predicted([True, 0.0, " 1", "maybe", None, "N/A"], ["0", "1"]).tolist()
    [1, 0, 1, 2, -1, -1]
    """
    cells = class_names(column)
    names = list(set(cells))
    places = {name: place for place, name in enumerate(classes)}

    def code(name: str | None) -> int:
        if name is None or (name not in places and is_missing_marker(name)):
            return NO_PREDICTION
        return places.get(name, len(classes))

    codes = dict(zip(names, map(code, match_classes(names, classes)), strict=True))
    return np.fromiter(map(codes.__getitem__, cells), np.int64, len(cells))


def amounts(column: Column) -> Floats:
    """NaN where there is no finite number."""
    numbers = per_value(to_numbers, column)
    return np.where(np.isfinite(numbers), numbers, np.nan)

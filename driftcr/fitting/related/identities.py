"""Columns that name who a row came from."""

from collections.abc import Iterable

import numpy as np

from driftcr.data.columns import Column, cells_of
from driftcr.data.table import Table, take_cells
from driftcr.data.types import Ints
from driftcr.data.values import is_missing_marker, read_category
from driftcr.errors import quote
from driftcr.fitting import suspects

# Fewer values than this are kinds of row, such as stores, which live events will have too.
_MIN_VALUES = 30
# How far an identity must fix the class for its rows to be a group, and for it to be no field.
_RELATES = 0.3
_GIVES_AWAY = 0.9


def equal_pairs(codes: Ints) -> Ints:
    """Pairs (2, any) that chain the rows with the same code."""
    order = np.argsort(codes, kind="stable")
    return np.stack([order[:-1], order[1:]])[:, np.diff(codes[order]) == 0]


def fixes_class(column: Column, labels: Ints) -> bool:
    """Whether a model could learn the classes by heart from this column."""
    return _links(column, labels, _GIVES_AWAY) is not None


def identity_links(table: Table, names: Iterable[str], rows: Ints, labels: Ints) -> dict[str, Ints]:
    """Pairs of `rows` with one owner, by the quoted name of each column that shows it."""
    found = {
        quote(name): _links(take_cells(column, rows), labels, _RELATES)
        for name in names
        if suspects.names_an_owner(name) and (column := table.find(name, exact=True)) is not None
    }
    return {name: links for name, links in found.items() if links is not None}


def value_codes(column: Column) -> Ints:
    """A number from 0 for each value. A row that has none gets a negative one of its own."""
    known: dict[str, int] = {}
    cells = cells_of(column)
    codes = -1 - np.arange(len(cells))
    for row, cell in enumerate(cells):
        try:
            name = read_category(cell)
        except (TypeError, ValueError, OverflowError):
            continue
        if name is not None and not is_missing_marker(name):
            codes[row] = known.setdefault(name, len(known))
    return codes


def _links(column: Column, labels: Ints, least_agreement: float) -> Ints | None:
    """Pairs with the same value, if they share a class this far from chance (0) to always (1)."""
    codes = value_codes(column)
    # In a file sorted by class, neighbours would agree whatever the column holds.
    order = np.random.default_rng(0).permutation(len(codes))
    pairs = order[equal_pairs(codes[order])]
    if min(codes.max() + 1, pairs.shape[1]) < _MIN_VALUES:
        return None
    by_chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    differ = np.mean(labels[pairs[0]] != labels[pairs[1]])
    return pairs if differ < (1 - least_agreement) * by_chance else None

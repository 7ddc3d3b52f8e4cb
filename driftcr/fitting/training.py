"""Labelled rows, read and checked for a fit."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from driftcr.data.classes import find_classes
from driftcr.data.columns import class_names, coded_columns
from driftcr.data.rows import Events, Rows
from driftcr.data.schema import Schema
from driftcr.data.table import as_table
from driftcr.data.types import Ints
from driftcr.errors import InputError
from driftcr.fitting.infer import as_names, infer_schema, left_out
from driftcr.fitting.related.identities import identity_links

_MAX_UNUSABLE_SHARE = 0.05


class Training(NamedTuple):
    """`labels` gives each row's place in `classes`; `identities`, pairs of rows with one owner."""

    schema: Schema
    rows: Rows
    labels: Ints
    classes: tuple[str, ...]
    notices: list[str]
    identities: dict[str, Ints]


def read_training(
    X: Any,
    y: Any,
    *,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> Training:
    """Leaves out, with a notice, rows with no label and those that a stream would reject."""
    table, given = as_table(X), _one_spelling(class_names(y))
    if len(table) != len(given):
        raise InputError(f"There are {len(table):,} rows and {len(given):,} labels.")
    names = [name for name in given if name is not None]
    classes, notices = find_classes(names), []
    if unlabelled := len(given) - len(names):
        notices.append(f"Left out {unlabelled:,} of {len(given):,} rows, which have no label.")
        table = table.take(np.flatnonzero([name is not None for name in given]))
    ignore = as_names(ignore)
    schema, about_fields = infer_schema(
        table,
        names,
        ignore=ignore,
        categorical=[*as_names(categorical), *coded_columns(X)],
        keep=keep,
    )
    events = schema.encode(table)
    if events.rejects:
        notices.append(_about_rejects(events, len(names)))
        names = [names[at] for at in events.kept.tolist()]
        classes = find_classes(names)
    numbers = {name: k for k, name in enumerate(classes)}
    labels = np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))
    identities = identity_links(table, left_out(table, schema, ignore), events.kept, labels)
    return Training(schema, events.rows, labels, classes, notices + about_fields, identities)


def _one_spelling(labels: list[str | None]) -> list[str | None]:
    """An accent may be one character or two, and look the same. The commoner way is kept."""
    usual: dict[str, str] = {}
    names = Counter(filter(None, labels)).most_common()
    spelling = {name: usual.setdefault(normalize("NFC", name), name) for name, _ in names}
    return labels if len(usual) == len(names) else [n and spelling[n] for n in labels]


def _about_rejects(events: Events, total: int) -> str:
    count, detail = len(events.rejects), events.rejects[0].detail
    if count > max(1, _MAX_UNUSABLE_SHARE * total):
        raise InputError(
            f"{count:,} of {total:,} rows cannot be used; in the first, {detail}. "
            "Mend them, or leave the field out with --ignore."
        )
    return f"Left out {count:,} of {total:,} rows, which cannot be used; in the first, {detail}."

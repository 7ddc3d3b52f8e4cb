"""Opening envelopes: objects, JSON text and batches.

A path is followed one step at a time. Each step gives a table, a level, whose rows know their row
in the level above. So a name that the event lacks can still be found in what held it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any

import numpy as np

from driftcr.data.columns import Column, cells_of
from driftcr.data.limits import MAX_BATCH_EVENTS, MAX_FIELDS
from driftcr.data.rows import Reject
from driftcr.data.table import Table, events_table, fold
from driftcr.data.types import Ints
from driftcr.data.values import is_absent, is_null, kind_of
from driftcr.errors import quote
from driftcr.io.layers import Layers, Level, as_payload, places_of
from driftcr.io.payloads.frame import unframe
from driftcr.io.payloads.json_events import (
    EnvelopeRows,
    JsonEvents,
    Opened,
    Role,
    TooManyEventsError,
)
from driftcr.io.payloads.json_values import parse_all, parse_json, parse_value
from driftcr.io.payloads.parser import parse_one

_TOMBSTONE = Reject(0, "tombstone", "the record has no value")
_TOO_MANY = Reject(0, "too_large", f"its batch is over the limit of {MAX_BATCH_EVENTS:,} events")


class Envelopes:
    """Follows `steps` into records. `Records` explains the other arguments."""

    def __init__(
        self,
        steps: tuple[str, ...],
        roles: Sequence[tuple[str, Role]] | None,
        positions: Sequence[Sequence[str]],
        lenient: bool,
    ) -> None:
        self._steps, self._lenient = steps, lenient
        self._positions = {len(names): names for names in reversed(positions)}
        wanted: list[list[tuple[str, Role]]] = [[] for _ in range(len(steps) + 1)]
        for name, role in roles or ():
            for level, path in places_of(name, steps):
                wanted[level].append((path, role))
        # Each reads JSON from its level down, since any level may turn out to be text.
        self._parsers: list[Callable[[Sequence[Any]], Table]] = [
            parse_all
            if roles is None or (lenient and steps)
            else JsonEvents(wanted[at:], steps[at:])
            for at in range(len(wanted))
        ]

    def open(
        self, records: Sequence[Any] | Table, names: Sequence[str], *, batched: bool
    ) -> "Layers":
        """`records` are JSON, or what a parser made of them. If `batched`, they may be arrays.

        Raises TooManyEventsError, unless there is only one record.
        """
        try:
            levels, origins = self._levels(records, batched)
        except TooManyEventsError:
            if len(records) > 1:
                raise
            levels, origins = self._levels([_TOO_MANY], batched=True)
        return Layers(levels, self._steps, origins, names)

    def _levels(self, records: Sequence[Any] | Table, batched: bool) -> tuple[list[Level], Ints]:
        most, origins = max(len(records), MAX_BATCH_EVENTS), np.arange(len(records))
        items: Sequence[Any] | None = None
        if isinstance(records, Table) or not batched:
            table = records if isinstance(records, Table) else self._parsers[0](records)
            if self._steps and not isinstance(records, Table):
                # Arrays get a second reading, which must not change the verdict on other records.
                bad = {r.position: r for r in table.rejects if not _is_array(records[r.position])}
                if len(bad) < len(table.rejects):
                    again = [bad.get(at, record) for at, record in enumerate(records)]
                    return self._levels(again, batched=True)
        else:
            cells = (
                [_TOMBSTONE if r is None else r for r in records] if None in records else records
            )
            items, rows = _items(cells, most, "the record")
            table = self._table(items, 0, "the record")
            origins = origins if rows is None else rows
        levels = [Level(table)]
        for depth, step in enumerate(self._steps, 1):
            where = quote(".".join(self._steps[:depth]))
            if isinstance(table, Opened) and table.content is not None:
                table, rows = _opened(table, table.content, where)
            elif not table.from_events and table.find(step) is None:
                table, rows = _columns_under(table, step), None
            else:
                items, rows = _items(self._contents(table, step, items), most, where)
                table = self._table(items, depth, where)
            if rows is not None:
                levels, origins = [level.take(rows) for level in levels], origins[rows]
            levels.append(Level(table))
        if len(origins) > most:
            raise TooManyEventsError
        return levels, origins

    def _contents(self, table: Table, step: str, items: Sequence[Any] | None) -> list[Any]:
        """What each row of a table, made of `items`, has at this key."""
        column = table.find(step)
        cells = list(table.absent() if column is None else cells_of(column))
        if self._lenient and items is not None:
            cells = [item if is_absent(c) else c for c, item in zip(cells, items, strict=True)]
        for reject in table.rejects:
            cells[reject.position] = reject
        return cells

    def _table(self, items: Sequence[Any], level: int, where: str) -> Table:
        kinds = set(map(type, items))
        if kinds <= {bytes}:
            return self._parsers[level](items)
        if kinds == {list} and len(widths := set(map(len, items))) == 1:
            names = self._names_of(widths.pop())
            if names is not None:
                cells: list[Any] = reduce(iadd, items, [])
                columns = {name: cells[at :: len(names)] for at, name in enumerate(names)}
                return Table(columns, len(items), from_events=True)
        if kinds <= {bytes, Reject}:
            table = self._parsers[level]([b"{}" if type(i) is Reject else i for i in items])
        else:
            items = [item if type(item) is dict else self._event(item, where) for item in items]
            table = events_table([{} if type(item) is Reject else item for item in items])
        rejects = [i._replace(position=at) for at, i in enumerate(items) if type(i) is Reject]
        table.rejects = sorted([*rejects, *table.rejects])
        return table

    def _event(self, item: bytes | list[Any] | Reject, where: str) -> Any:
        if not isinstance(item, list):
            return parse_one(0, item, parse_json) if isinstance(item, bytes) else item
        if (names := self._names_of(len(item))) is not None:
            return dict(zip(names, item, strict=True))
        usual = max(self._positions, default=f"at most {MAX_FIELDS:,}")
        return Reject(0, "malformed", f"a row of {where} has {len(item):,} values, not {usual}")

    def _names_of(self, width: int) -> Sequence[str] | None:
        if self._positions or width > MAX_FIELDS:
            return self._positions.get(width)
        return [f"x{at}" for at in range(width)]


def _is_array(record: bytes | None) -> bool:
    return unframe(record or b"").lstrip()[:1] == b"["


def _opened(outer: Table, content: EnvelopeRows, where: str) -> tuple[Table, Ints | None]:
    """As `_items` and then `_table` would give, where the parser has already done the work."""
    table, counts, stand_ins = content
    rows = None if set(counts) == {1} else np.repeat(np.arange(len(counts)), counts)
    faults = {reject.position: reject for reject in outer.rejects}
    empty = _nothing_at(where)
    table.rejects = [
        faults.get(at if rows is None else int(rows[at]), empty)._replace(position=at)
        for at in stand_ins
    ]
    return table, rows


def _items(cells: Sequence[Any], most: int, where: str) -> tuple[list[Any], Ints | None]:
    """An object, its JSON, a row of values or a Reject for each event; and each one's cell."""
    items, odd = _as_payloads(cells)
    sizes = [1] * len(items)
    total, batched = len(items), False
    for at in odd:
        items[at] = value = _unpack(items[at], where)
        if type(value) is list:
            sizes[at], total, batched = len(value), total + len(value) - 1, True
            if total > most:
                raise TooManyEventsError
    if not batched:
        return items, None
    events = list(chain.from_iterable(item if type(item) is list else (item,) for item in items))
    if set(map(type, events)) - {dict, list}:
        events, odd = _as_payloads(events)
        for at in odd:
            events[at] = _element(events[at], where)
    return events, np.repeat(np.arange(len(sizes)), sizes)


def _as_payloads(cells: Sequence[Any]) -> tuple[list[Any], Iterable[int]]:
    """The cells with their JSON as bytes, and the places of those that may not be one object."""
    kinds = set(map(type, cells))
    if kinds <= {bytes}:
        payloads = list(cells)
    elif kinds == {str} and all(map(str.isascii, cells)):
        payloads = list(map(str.encode, cells))
    else:
        items = list(cells if kinds <= {dict, list} else map(as_payload, cells))
        return items, [
            at
            for at, item in enumerate(items)
            if not (type(item) is dict or (type(item) is bytes and item[:1] == b"{"))
        ]
    with suppress(IndexError):
        firsts = np.frombuffer(bytes(map(itemgetter(0), payloads)), np.uint8)
        return payloads, np.flatnonzero(firsts != ord("{")).tolist()
    return payloads, range(len(payloads))


def _unpack(item: Any, where: str) -> Any:
    """One event, a list of them, or a Reject."""
    if isinstance(item, bytes):
        item = parse_one(0, item, parse_value) if item else None
    if isinstance(item, (list, dict, Reject)):
        return item
    if is_null(item):
        return _nothing_at(where)
    return Reject(0, "malformed", f"{where} is {kind_of(item)}, not an object or an array")


def _element(item: Any, where: str) -> Any:
    item = parse_one(0, item, parse_value) if isinstance(item, bytes) else item
    if isinstance(item, (list, dict, Reject)):
        return item
    return Reject(0, "malformed", f"an element of {where} is not an object or an array")


def _nothing_at(where: str) -> Reject:
    return Reject(0, "no_fields", f"it has nothing at {where}")


def _columns_under(table: Table, step: str) -> Table:
    """An export has flattened its envelope into dotted names, or has left it behind."""

    def under(columns: Mapping[str, Column]) -> dict[str, Column]:
        parts = ((name.partition("."), column) for name, column in columns.items())
        return {rest: column for (first, _, rest), column in parts if fold(first) == fold(step)}

    if not (columns := under(table.columns)):
        return table
    return Table(columns, len(table), rejects=table.rejects, written=under(table.written))

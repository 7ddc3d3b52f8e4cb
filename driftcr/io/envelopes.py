"""Events inside envelopes: objects, JSON text and batches, with Kafka's key and headers outside.

A path is followed one step at a time. Each step gives a table, a level, whose rows know their row
in the level above. So a name that the event lacks can still be found in what held it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.columns import Column, absent_cells, cells_of, fill_absent
from driftcr.data.limits import MAX_BATCH_EVENTS, MAX_FIELDS
from driftcr.data.rows import Reject
from driftcr.data.table import Table, events_table, fold, take_cells
from driftcr.data.types import Bools, Ints
from driftcr.data.values import ABSENT, is_absent, is_null, kind_of
from driftcr.errors import quote
from driftcr.io.payloads.general import parse_one
from driftcr.io.payloads.json_events import (
    Content,
    JsonEvents,
    Opened,
    Role,
    TooManyEventsError,
    parse_all,
    parse_json,
    parse_value,
)
from driftcr.io.source import Chunk

_TOMBSTONE = Reject(0, "tombstone", "the record has no value")
_TOO_MANY = Reject(0, "too_large", f"its batch is over the limit of {MAX_BATCH_EVENTS:,} events")


class _Level(NamedTuple):
    table: Table
    # The table's row for each event; None if they are the same.
    rows: Ints | None = None

    def take(self, rows: Ints) -> "_Level":
        return _Level(self.table, rows if self.rows is None else self.rows[rows])

    def cells(self, column: Column) -> Column:
        return column if self.rows is None else take_cells(column, self.rows)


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
            for level, path in _places(name, steps):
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

    def _levels(self, records: Sequence[Any] | Table, batched: bool) -> tuple[list[_Level], Ints]:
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
        levels = [_Level(table)]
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
            levels.append(_Level(table))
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
    return (record or b"").lstrip()[:1] == b"["


def _opened(outer: Table, content: Content, where: str) -> tuple[Table, Ints | None]:
    """As `_items` and then `_table` would give, where the parser has already done the work."""
    table, counts, hollow = content
    rows = None if set(counts) == {1} else np.repeat(np.arange(len(counts)), counts)
    faults = {reject.position: reject for reject in outer.rejects}
    empty = _nothing_at(where)
    table.rejects = [
        faults.get(at if rows is None else int(rows[at]), empty)._replace(position=at)
        for at in hollow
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
        items = list(cells if kinds <= {dict, list} else map(_as_payload, cells))
        return items, [
            at
            for at, item in enumerate(items)
            if not (type(item) is dict or (type(item) is bytes and item[:1] == b"{"))
        ]
    with suppress(IndexError):
        firsts = np.frombuffer(bytes(map(itemgetter(0), payloads)), np.uint8)
        return payloads, np.flatnonzero(firsts != ord("{")).tolist()
    return payloads, range(len(payloads))


def _as_payload(cell: Any) -> Any:
    return cell.encode(errors="backslashreplace") if isinstance(cell, str) else cell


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


@lru_cache(maxsize=MAX_FIELDS)
def _places(name: str, steps: tuple[str, ...]) -> list[tuple[int, str]]:
    """Each level at which a name may be, and its path there: the event's, then from the outside."""
    places = []
    for level in (len(steps), *range(len(steps))):
        path = name
        while path and level < len(steps) and fold(path.partition(".")[0]) == fold(steps[level]):
            level, path = level + 1, path.partition(".")[2]
        if path and (level, path) not in places:
            places.append((level, path))
    return places


class Layers(Table):
    """Events, whose names are also looked up in what held them.

    `origins` gives each event's record. `named` are the names that `flattened` must not lose.
    """

    def __init__(
        self, levels: list[_Level], steps: tuple[str, ...], origins: Ints, named: Sequence[str]
    ) -> None:
        events = levels[-1].table
        super().__init__(
            events.columns, len(origins), from_events=events.from_events, rejects=events.rejects
        )
        self.origins = origins
        self.from_kafka = False
        self._levels, self._steps, self._named = levels, steps, named
        self._context: list[_Level] = []

    def add_context(self, chunk: Chunk, span: slice, kafka_names: Sequence[str]) -> None:
        """The fields of the file's folders, and of Kafka's key and headers."""
        if chunk.folder_fields:
            fields = Table({name: [value] for name, value in chunk.folder_fields.items()}, 1)
            self._context.append(_Level(fields, np.zeros_like(self.origins)))
        self.from_kafka = chunk.timestamps_us is not None
        for name in kafka_names:
            part = kafka_part(name) or ""
            given = chunk.keys if part == "key" else chunk.headers
            if given is not None:
                cells, rows = given[span], self.origins
            elif (column := self._levels[0].table.find(part)) is not None:
                cells, rows = cells_of(self._levels[0].cells(column)), None
            else:
                continue
            read = _keys if part == "key" else _headers
            values = read(cells, name.partition(".")[2])
            self._context.append(_Level(Table({name: values}, len(values)), rows))

    def find(self, name: str, *, exact: bool = False) -> Column | None:
        return self._gather(name, lambda table, path: table.find(path, exact=exact))

    def as_written(self, name: str) -> Column | None:
        return self._gather(name, Table.as_written)

    def take(self, which: Ints | Bools | slice) -> "Layers":
        rows, taken = np.arange(len(self))[which], copy(self)
        taken._levels = [level.take(rows) for level in self._levels]
        taken._context = [level.take(rows) for level in self._context]
        taken.origins, taken.rejects = self.origins[rows], self._rejects_in(rows)
        taken._length = len(rows)
        return taken

    def flattened(self, closed: Iterable[str] = ()) -> Table:
        """The event's own fields, and those that were named."""
        events, rows = self._levels[-1]
        flat = (events if rows is None else events.take(rows)).flattened(closed)
        columns = {n: cells for n, cells in flat.columns.items() if not absent_cells(cells).all()}
        for name in self._named:
            if not flat.has(name) and (column := self.as_written(name)) is not None:
                # "after.label" is the event's own "label", which must not stay as a field.
                own = {fold(p) for at, p in _places(name, self._steps) if at == len(self._steps)}
                columns = {n: cells for n, cells in columns.items() if fold(n) not in own}
                columns[name] = column
        return Table(columns, len(self), rejects=self.rejects, written=flat.written)

    def _gather(self, name: str, look: Callable[[Table, str], Column | None]) -> Column | None:
        places = [(self._levels[at], path) for at, path in _places(name, self._steps)]
        found = None
        for level, path in [*places, *((level, name) for level in self._context)]:
            if (column := look(level.table, path)) is not None:
                column = level.cells(column)
                found = column if found is None else fill_absent(found, column)
        return found


def kafka_part(name: str) -> str | None:
    """Which part of a Kafka record a name is in, by kcat's name for it.

    >>> [kafka_part(name) for name in ("@key.id", "@header.type", "@timestamp")]
    ['key', 'headers', None]
    """
    return {"@key": "key", "@header": "headers"}.get(name.partition(".")[0])


def _keys(keys: Sequence[Any], path: str) -> Column:
    if not path:
        return list(map(_text, keys))
    parsed = [
        parse_one(0, k, parse_json) if type(k) is bytes else k for k in map(_as_payload, keys)
    ]
    table = events_table([key if type(key) is dict else {} for key in parsed])
    return table.absent() if (column := table.find(path)) is None else column


def _headers(records: Sequence[Any], name: str) -> Column:
    wanted, values = fold(name), [ABSENT] * len(records)
    for at, headers in enumerate(records):
        for key, value in _pairs(headers):
            if key == name or (type(key) is str and fold(key) == wanted):
                values[at] = _text(value)
    return values


def _pairs(headers: Any) -> Iterable[Sequence[Any]]:
    """Kafka's clients give pairs. kcat writes names and values in turn, or an object."""
    if isinstance(headers, dict):
        return headers.items()
    if not isinstance(headers, (list, tuple)) or not headers:
        return ()
    return headers if type(headers[0]) is tuple else zip(headers[::2], headers[1::2], strict=False)


def _text(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return ABSENT if value is None else value

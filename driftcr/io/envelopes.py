"""Events inside envelopes: objects, JSON text and batches, with Kafka's key and headers outside.

A path is followed one step at a time. Each step gives a table, a level, whose rows know their row
in the level above. So a name that the event lacks can still be found in what held it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftcr.data.columns import Column, absent_cells, cells_of, fill_absent
from driftcr.data.limits import MAX_BATCH_EVENTS
from driftcr.data.rows import Reject
from driftcr.data.table import Table, events_table, fold, take_cells
from driftcr.data.types import Bools, Ints
from driftcr.data.values import ABSENT, is_absent, is_null
from driftcr.errors import quote
from driftcr.io.payloads.general import nested_too_deep, parse_each, parse_one
from driftcr.io.payloads.json_events import RAW, JsonEvents, Role, parse_json, parse_value
from driftcr.io.source import Chunk

_OBJECTS = msgspec.json.Decoder(list[msgspec.Raw])
_TOMBSTONE = Reject(0, "tombstone", "the record has no value")
_TOO_MANY = Reject(0, "too_large", f"its batch is over the limit of {MAX_BATCH_EVENTS:,} events")


class TooManyEventsError(Exception):
    """These records hold too many events to be opened together."""


class _Level(NamedTuple):
    table: Table
    # The table's row for each event; None if they are the same.
    rows: Ints | None = None

    def take(self, rows: Ints) -> "_Level":
        return _Level(self.table, rows if self.rows is None else self.rows[rows])

    def cells(self, column: Column) -> Column:
        return column if self.rows is None else take_cells(column, self.rows)


class Envelopes:
    """Follows `steps` into records. `roles` and `positions` are those of `Records`."""

    def __init__(
        self,
        steps: Sequence[str],
        roles: Sequence[tuple[str, Role]] | None,
        positions: Sequence[Sequence[str]],
    ) -> None:
        self._steps = steps
        self._positions = {len(names): names for names in reversed(positions)}
        wanted: list[list[tuple[str, Role]]] = [*([(step, RAW)] for step in steps), []]
        for name, role in roles or ():
            for level, path in _places(name, steps):
                wanted[level].append((path, role))
        self._parsers: list[Callable[[Sequence[Any]], Table]] = [
            _parse_whole if roles is None else JsonEvents(names) for names in wanted
        ]

    def flat(self, records: Sequence[Any] | Table) -> Table:
        return records if isinstance(records, Table) else self._parsers[0](records)

    def open(
        self, records: Sequence[Any] | Table, names: Sequence[str], *, batched: bool, lenient: bool
    ) -> "Layers":
        """`records` are JSON, or what a parser made of them. If `batched`, they may be arrays."""
        count, origins = len(records), np.arange(len(records))
        if isinstance(records, Table) or not batched:
            items, table = records, self.flat(records)
        else:
            cells = (
                [_TOMBSTONE if r is None else r for r in records] if None in records else records
            )
            items, rows = self._items(cells, count, "the record")
            table, origins = self._table(items, 0), origins if rows is None else rows
        levels = [_Level(table)]
        for depth, step in enumerate(self._steps):
            column = table.find(step)
            if column is None and not table.from_events:
                levels.append(_Level(table := _columns_under(table, step)))
                continue
            cells = [ABSENT] * len(table) if column is None else cells_of(column)
            if lenient and not isinstance(items, Table):
                cells = [i if is_absent(c) else c for c, i in zip(cells, items, strict=True)]
            if table.rejects:
                cells = list(cells)
                for reject in table.rejects:
                    cells[reject.position] = reject
            items, rows = self._items(cells, count, quote(".".join(self._steps[: depth + 1])))
            if rows is not None:
                levels, origins = [level.take(rows) for level in levels], origins[rows]
            levels.append(_Level(table := self._table(items, depth + 1)))
        return Layers(levels, self._steps, origins, names)

    def _items(
        self, cells: Sequence[Any], records: int, where: str
    ) -> tuple[list[Any], Ints | None]:
        """An object, its JSON or a Reject for each event; and its cell, if some hold batches."""
        items, odd = _as_payloads(cells)
        batches: dict[int, list[Any]] = {}
        total = len(items)
        for at in odd:
            value = _unpack(items[at], where)
            if isinstance(value, list):
                total += len(value) - 1
                if total > max(MAX_BATCH_EVENTS, records):
                    if records > 1:
                        raise TooManyEventsError
                    return [_TOO_MANY], np.zeros(1, np.int64)
                batches[at] = value
            items[at] = value
        if not batches:
            return items, None
        groups = [batches.get(at, (item,)) for at, item in enumerate(items)]
        items, odd = _as_payloads(list(chain.from_iterable(groups)))
        for at in odd:
            items[at] = self._element(items[at], where)
        return items, np.repeat(np.arange(len(groups)), list(map(len, groups)))

    def _element(self, item: Any, where: str) -> Any:
        if isinstance(item, bytes):
            item = parse_one(0, item, parse_value)
        if isinstance(item, (Reject, dict)):
            return item
        if not isinstance(item, (list, tuple)):
            return Reject(0, "malformed", f"an element of {where} is not an object or an array")
        if not self._positions:
            return {f"x{at}": value for at, value in enumerate(item)}
        if len(item) not in self._positions:
            usual = f"the reference was fitted on {max(self._positions)} columns"
            return Reject(0, "malformed", f"a row of {where} has {len(item)} values, but {usual}")
        return dict(zip(self._positions[len(item)], item, strict=True))

    def _table(self, items: list[Any], level: int) -> Table:
        kinds = set(map(type, items))
        if kinds <= {bytes}:
            return self._parsers[level](items)
        if dict in kinds:
            items = [parse_one(0, i, parse_json) if type(i) is bytes else i for i in items]
        rejects = [i._replace(position=at) for at, i in enumerate(items) if type(i) is Reject]
        sound = list(items)
        for reject in rejects:
            sound[reject.position] = {} if dict in kinds else b"{}"
        table = events_table(sound) if dict in kinds else self._parsers[level](sound)
        table.rejects = sorted([*rejects, *table.rejects])
        return table


def _parse_whole(records: Sequence[Any]) -> Table:
    return parse_each(records, parse_json)


def _as_payloads(cells: Sequence[Any]) -> tuple[list[Any], Iterable[int]]:
    """The cells with their JSON as bytes, and the places of those that may not be one object."""
    kinds = set(map(type, cells))
    if kinds <= {msgspec.Raw, bytes}:
        items = list(map(bytes, cells))
    elif kinds == {str} and all(map(str.isascii, cells)):
        items = list(map(str.encode, cells))
    else:
        mixed = list(map(_as_payload, cells))
        return mixed, [
            at
            for at, item in enumerate(mixed)
            if not (type(item) is dict or (type(item) is bytes and item[:1] == b"{"))
        ]
    with suppress(IndexError):
        firsts = np.frombuffer(bytes(map(itemgetter(0), items)), np.uint8)
        return items, np.flatnonzero(firsts != ord("{")).tolist()
    return items, range(len(items))


def _as_payload(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.encode(errors="backslashreplace")
    return bytes(cell) if isinstance(cell, (msgspec.Raw, bytearray)) else cell


def _unpack(item: Any, where: str) -> Any:
    """One event, a list of them, or a Reject."""
    if isinstance(item, bytes) and item not in (b"", b"null"):
        if item[:1] == b"[" and item[1:9].lstrip()[:1] == b"{" and not nested_too_deep(item):
            with suppress(msgspec.MsgspecError):
                return _OBJECTS.decode(item)
        item = parse_one(0, item, parse_value)
    if isinstance(item, (Reject, dict, list)):
        return item
    if isinstance(item, bytes) or is_null(item):
        return Reject(0, "no_fields", f"it has nothing at {where}")
    return Reject(0, "malformed", f"{where} is not an object or an array")


def _columns_under(table: Table, step: str) -> Table:
    """An export has flattened its envelope into dotted names, or has left it behind."""

    def under(columns: Mapping[str, Column]) -> dict[str, Column]:
        parts = ((name.partition("."), column) for name, column in columns.items())
        return {rest: column for (first, _, rest), column in parts if fold(first) == fold(step)}

    if not (columns := under(table.columns)):
        return table
    return Table(columns, len(table), rejects=table.rejects, written=under(table.written))


def _places(name: str, steps: Sequence[str]) -> list[tuple[int, str]]:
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
        self, levels: list[_Level], steps: Sequence[str], origins: Ints, named: Sequence[str]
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

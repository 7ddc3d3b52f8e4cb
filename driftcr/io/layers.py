"""Events whose names are also looked up in what held them: envelopes, folders, key and headers."""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from driftcr.data.columns import Column, Shared, absent_cells, cells_of, fill_absent
from driftcr.data.limits import MAX_FIELDS
from driftcr.data.table import Table, events_table, fold, take_cells
from driftcr.data.types import Bools, Ints
from driftcr.data.values import ABSENT
from driftcr.io.payloads.json_values import parse_json
from driftcr.io.payloads.parser import parse_one
from driftcr.io.source import Chunk

# Reading a shorter value again for each event costs less than finding out that it is the same.
_LONG_VALUE = 100
# Such folders say when or how a file was written, which no live event does.
_BOOKKEEPING = re.compile(
    r"(.*_)?(year|month|week|day|date|hour|hr|minute|dt|ds)|split|fold|run|part|batch|bucket|shard",
    re.I,
)


class Level(NamedTuple):
    """The envelopes at one depth, or the events themselves."""

    table: Table
    # The table's row for each event; None if they are the same.
    rows: Ints | None = None

    def take(self, rows: Ints) -> "Level":
        return Level(self.table, rows if self.rows is None else self.rows[rows])

    def cells(self, column: Column) -> Column:
        return column if self.rows is None else take_cells(column, self.rows)

    def repeats_long_values(self, column: Column) -> bool:
        if self.rows is None or isinstance(column, np.ndarray):
            return False
        return any(
            type(cell) is list or (type(cell) in (str, bytes) and len(cell) > _LONG_VALUE)
            for cell in column
        )


@lru_cache(maxsize=MAX_FIELDS)
def places_of(name: str, steps: tuple[str, ...]) -> list[tuple[int, str]]:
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
        self, levels: list[Level], steps: tuple[str, ...], origins: Ints, named: Sequence[str]
    ) -> None:
        events = levels[-1].table
        super().__init__(
            events.columns, len(origins), from_events=events.from_events, rejects=events.rejects
        )
        self.origins = origins
        self.from_kafka = False
        self._levels, self._steps, self._named = levels, steps, named
        self._context: list[Level] = []
        self._partitions: list[str] = []

    def add_context(self, chunk: Chunk, span: slice, kafka_names: Sequence[str]) -> None:
        """The fields of the file's folders, and of Kafka's key and headers."""
        if chunk.folder_fields:
            fields = Table({name: [value] for name, value in chunk.folder_fields.items()}, 1)
            self._context.append(Level(fields, np.zeros_like(self.origins)))
            self._partitions = [name for name in fields.names if not _BOOKKEEPING.fullmatch(name)]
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
            self._context.append(Level(Table({name: values}, len(values)), rows))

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
        """The event's own fields, its partition's, and those that were named."""
        events, rows = self._levels[-1]
        flat = (events if rows is None else events.take(rows)).flattened(closed)
        columns = {n: cells for n, cells in flat.columns.items() if not absent_cells(cells).all()}
        for name in [*self._named, *self._partitions]:
            if not flat.has(name) and (column := self.as_written(name)) is not None:
                # "after.label" is the event's own "label", which must not stay as a field.
                own = {fold(p) for at, p in places_of(name, self._steps) if at == len(self._steps)}
                columns = {n: cells for n, cells in columns.items() if fold(n) not in own}
                columns[name] = column
        return Table(columns, len(self), rejects=self.rejects, written=flat.written)

    def _gather(self, name: str, look: Callable[[Table, str], Column | None]) -> Column | None:
        places = [(self._levels[at], path) for at, path in places_of(name, self._steps)]
        found, shared = None, False
        for level, path in [*places, *((level, name) for level in self._context)]:
            if (column := look(level.table, path)) is not None:
                shared |= level is not self._levels[-1] and level.repeats_long_values(column)
                column = level.cells(column)
                found = column if found is None else fill_absent(found, column)
        return Shared(found) if shared and found is not None else found


def as_payload(cell: Any) -> Any:
    return cell.encode(errors="backslashreplace") if isinstance(cell, str) else cell


def kafka_part(name: str) -> str | None:
    """Which part of a Kafka record a name is in, by kcat's name for it.

    >>> [kafka_part(name) for name in ("@key.id", "@header.type", "@timestamp")]
    ['key', 'headers', None]
    """
    return {"@key": "key", "@header": "headers"}.get(name.partition(".")[0])


def _keys(keys: Sequence[Any], path: str) -> Column:
    if not path:
        return list(map(_text, keys))
    parsed = [parse_one(0, k, parse_json) if type(k) is bytes else k for k in map(as_payload, keys)]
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

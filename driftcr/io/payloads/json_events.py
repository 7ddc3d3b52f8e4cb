"""The fast way to read JSON events: by the shape that the stream has shown so far.

Each is still parsed by itself, so a bad one cannot harm its neighbours.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import starmap
from operator import attrgetter
from struct import Struct as Packer
from types import GenericAlias
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
import numpy as np

from driftcr.data.columns import Column
from driftcr.data.limits import MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_NESTING
from driftcr.data.rows import Reject
from driftcr.data.table import Table, fold, splits
from driftcr.data.types import Floats
from driftcr.data.values import ABSENT
from driftcr.io.payloads.json_values import (
    SHORTEST_TOO_DEEP,
    UNPARSED,
    nan_to_null,
    nested_too_deep,
    parse_all,
    parse_json,
)
from driftcr.io.payloads.parser import parse_one

# Events are decoded a run at a time, few enough for their objects to stay in the cache.
_RUN_BYTES = 1 << 16
_MIN_RUN = 16
_ATTEMPTS = 4
# How a name's values are held: as numbers, as they came, or else as vectors of this size.
Role: TypeAlias = int
NUMBER: Role = 0
AS_IT_CAME: Role = -1
_UNREAD: Role = -2
# The names that are wanted of an object, and then of each envelope's content in turn.
Wanted: TypeAlias = Sequence[Sequence[tuple[str, Role]]]
# What msgspec takes as the name of a Struct's field.
_STRUCT_KEY = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]{0,200}')
_MAX_UNREAD_KEYS = 500
_LARGEST_INTEGER = 10**300


class JsonEvents:
    """Gives the same values as `parse_all` for the wanted names, but faster.

    An event that does not fit the shape is parsed the general way, and the shape learns from it.
    Envelopes at `steps` are read in the same pass, while they are objects or arrays of objects.
    """

    def __init__(self, wanted: Wanted, steps: Sequence[str] = ()) -> None:
        self._shape = Shape(wanted, steps)
        self._decoder = msgspec.json.Decoder(self._shape.struct)

    def __call__(self, records: Sequence[bytes | None]) -> Table:
        for _ in range(_ATTEMPTS):
            unfitting: list[Mapping[str, Any]] = []
            try:
                return self._decode(records, unfitting)
            except _NoPlaceError:
                continue
            finally:
                self._shape.learn(unfitting)
                if self._decoder.type is not self._shape.struct:
                    self._decoder = msgspec.json.Decoder(self._shape.struct)
        return parse_all(records)

    def _decode(self, records: Sequence[bytes | None], unfitting: list[Mapping[str, Any]]) -> Table:
        """Adds to `unfitting` the events that had to be parsed the general way."""
        payloads, longest = _without_excess(records, batches=bool(self._shape.steps))
        builder, rejects = _ColumnBuilder(self._shape, max(len(records), MAX_BATCH_EVENTS)), []
        step = max(_MIN_RUN, _RUN_BYTES // max(longest, 1))
        for start in range(0, len(records), step):
            structs, odd = self._decode_run(payloads[start : start + step])
            outcomes = {at: parse_one(start + at, records[start + at], parse_json) for at in odd}
            events = {at: e for at, e in outcomes.items() if isinstance(e, dict)}
            rejects += [outcome for outcome in outcomes.values() if isinstance(outcome, Reject)]
            unfitting += events.values()
            for at, event in events.items():
                structs[at] = self._shape.struct_of(event)
            builder.add(structs)
        return builder.table(rejects)

    def _decode_run(self, payloads: Sequence[bytes]) -> tuple[list[Any], list[int]]:
        """A Struct for each payload, and the places of those that are only stand-ins."""
        structs: list[Any] = []
        odd = []
        remaining: Iterator[bytes] = iter(payloads)
        nan_seen = False
        while True:
            try:
                # What was decoded before an error stays in the list, so we go on from there.
                structs.extend(map(self._decoder.decode, remaining))
            except UNPARSED:
                at = len(structs)
                if not nan_seen and b"NaN" in payloads[at]:
                    # A producer that writes one bare NaN writes more.
                    remaining, nan_seen = map(nan_to_null, payloads[at:]), True
                else:
                    odd.append(at)
                    structs.append(self._shape.struct())
            else:
                return structs, odd


def _without_excess(records: Sequence[Any], *, batches: bool) -> tuple[Sequence[bytes], int]:
    """The records, and the longest's size. Those for the general path to judge are emptied."""
    with suppress(TypeError):
        if (longest := max(map(len, records), default=0)) <= SHORTEST_TOO_DEEP:
            return records, longest
    payloads = [b"" if r is None or len(r) > MAX_EVENT_BYTES else r for r in records]
    sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
    # "[" and "{" differ in one bit.
    openings = np.flatnonzero(np.frombuffer(b"".join(payloads), np.uint8) | 0x20 == ord("{"))
    counts = np.diff(np.searchsorted(openings, sizes.cumsum()), prepend=0)
    for at in np.flatnonzero(counts > MAX_NESTING).tolist():
        # An empty object takes far more memory as a Struct than as a dict.
        if (batches and counts[at] > MAX_BATCH_EVENTS) or nested_too_deep(payloads[at]):
            payloads[at] = b""
    return payloads, int(sizes.max())


class TooManyEventsError(Exception):
    """These records hold too many events to be opened together."""


class EnvelopeRows(NamedTuple):
    """What some envelopes hold. `counts` gives each one's rows, and `stand_ins` the empty ones'."""

    table: Table
    counts: Sequence[int]
    stand_ins: Sequence[int]


class Opened(Table):
    content: EnvelopeRows | None = None


class _NoPlaceError(Exception):
    """An event has something that is wanted, and that the shape has no place for."""


class Shape:
    """The keys that the objects at one level have shown so far, and the role of each.

    An unknown key is an error in `struct`, since it might be another spelling of a wanted name.
    A key is taken for a plain number, vector or object until a value shows otherwise, and from
    then on is held as it came, for the schema to judge.
    """

    def __init__(self, levels: Wanted, steps: Sequence[str] = (), *, content: bool = False):
        wanted, *self._inner = levels
        self.steps = steps
        # Whether this is an envelope's content, which may also be null or a batch.
        self.is_content = content
        self._leaves: dict[str, Role] = {fold(step): AS_IT_CAME for step in steps[:1]}
        self._paths: dict[str, list[tuple[str, Role]]] = defaultdict(list)
        for name, role in wanted:
            if self._leaves.setdefault(fold(name), role) != role:
                self._leaves[fold(name)] = AS_IT_CAME
            for parent, path in splits(name):
                self._paths[fold(parent)].append((path, role))
        self._max_keys = 2 * len(wanted) + _MAX_UNREAD_KEYS
        self.roles: dict[str, Role | Shape] = {}
        self._build()

    def learn(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Make room for these events, as far as the limits on keys allow."""
        before = dict(self.roles)
        objects: dict[Shape, list[Any]] = defaultdict(list)
        for event in events:
            for key, value in event.items():
                role = self.roles[key] if key in self.roles else self._admit(key)
                if not _suits(role, value):
                    self.roles[key] = AS_IT_CAME
                elif isinstance(role, Shape):
                    objects[role] += value if type(value) is list else [value] * (value is not None)
        inner_before = [shape.struct for shape in objects]
        for shape, values in objects.items():
            shape.learn(values)
        if self.roles != before or inner_before != [shape.struct for shape in objects]:
            self._build()

    def struct_of(self, event: Mapping[str, Any]) -> Any:
        """An event that was parsed the general way, as if it had been decoded into `struct`."""
        values = {}
        for key, value in event.items():
            role = self.roles.get(key, _UNREAD)
            if not _suits(role, value) or (role == _UNREAD and self._is_wanted(key)):
                raise _NoPlaceError
            if role != _UNREAD:
                inner = role.structs_of(value) if isinstance(role, Shape) else value
                values[self.attributes[key]] = inner
        return self.struct(**values)

    def structs_of(self, value: Any) -> Any:
        if type(value) is list:
            return list(map(self.struct_of, value))
        return None if value is None else self.struct_of(value)

    def _is_wanted(self, key: str) -> bool:
        return fold(key) in self._leaves or fold(key) in self._paths

    def _admit(self, key: str) -> "Role | Shape":
        room = self._max_keys if self._is_wanted(key) else _MAX_UNREAD_KEYS
        if len(self.roles) >= room or not _STRUCT_KEY.fullmatch(key):
            return _UNREAD
        if self.steps and fold(key) == fold(self.steps[0]):
            # Two spellings of an envelope are left for the general way to choose between.
            twins = [other for other in self.roles if fold(other) == fold(key)]
            self.roles[key] = Shape(self._inner, self.steps[1:], content=True)
            self.roles.update(dict.fromkeys([key, *twins] if twins else (), AS_IT_CAME))
        elif fold(key) not in self._paths:
            self.roles[key] = self._leaves.get(fold(key), _UNREAD)
        else:
            both = fold(key) in self._leaves
            self.roles[key] = AS_IT_CAME if both else Shape([self._paths[fold(key)]])
        return self.roles[key]

    def _build(self) -> None:
        self.attributes = {key: f"f{at}" for at, key in enumerate(self.roles)}
        self.struct: Any = msgspec.defstruct(
            "Event",
            [(self.attributes[key], *_type_and_default(role)) for key, role in self.roles.items()],
            rename={attribute: key for key, attribute in self.attributes.items()},
            forbid_unknown_fields=True,
            frozen=True,
            gc=False,
        )


def _type_and_default(role: Role | Shape) -> tuple[Any, Any]:
    if isinstance(role, Shape) and role.is_content:
        return role.struct | GenericAlias(list, role.struct) | None, None
    if isinstance(role, Shape):
        return role.struct, role.struct()
    if role > 0:
        size = msgspec.Meta(min_length=role, max_length=role)
        return Annotated[tuple[float, ...], size] | None, (ABSENT,) * role
    # Raw passes over a value without building it.
    return {NUMBER: float, AS_IT_CAME: Any, _UNREAD: msgspec.Raw}[role], ABSENT


def _suits(role: Role | Shape, value: Any) -> bool:
    if isinstance(role, Shape) and role.is_content and type(value) is list:
        return len(value) <= MAX_BATCH_EVENTS and set(map(type, value)) <= {dict}
    if isinstance(role, Shape):
        return type(value) is dict or (role.is_content and value is None)
    if role > 0 and value is not None:
        return type(value) is list and len(value) == role and all(map(_is_number, value))
    return role != NUMBER or _is_number(value)


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < _LARGEST_INTEGER)


class _ColumnBuilder:
    """Collects Structs of one shape into columns.

    Numbers go into bytes at once, so that their Python objects are freed while still in the cache.
    """

    def __init__(self, shape: Shape, most: int) -> None:
        self._struct, self._most = shape.struct, most
        self._content_key: str | None = None
        # The parts of an EnvelopeRows, if this gathers one.
        self._counts: list[int] = []
        self._stand_ins: list[int] = []
        self._numbers = {
            key: at for at, key in enumerate(shape.roles) if shape.roles[key] == NUMBER
        }
        # "?" takes any object, so a whole Struct is packed in one call.
        self._row = Packer("".join("d" if r == NUMBER else "?7x" for r in shape.roles.values()))
        self._rows: list[bytes] = []
        self._count = 0
        self._cells: dict[str, list[Any]] = {}
        self._vectors: dict[str, tuple[Packer, list[bytes]]] = {}
        self._objects: dict[str, _ColumnBuilder] = {}
        for key, role in shape.roles.items():
            if isinstance(role, Shape):
                self._objects[key] = _ColumnBuilder(role, most)
                self._content_key = key if role.is_content else self._content_key
            elif role > 0:
                self._vectors[key] = (Packer(f"{role}d"), [])
            elif role == AS_IT_CAME:
                self._cells[key] = []
        self._get = {key: attrgetter(name) for key, name in shape.attributes.items()}

    def add(self, structs: Sequence[Any]) -> None:
        self._count += len(structs)
        if self._numbers:
            self._rows += starmap(self._row.pack, map(msgspec.structs.astuple, structs))
        for key, cells in self._cells.items():
            cells += map(self._get[key], structs)
        for key, (packer, packed) in self._vectors.items():
            vectors = list(map(self._get[key], structs))
            if None in vectors:
                vectors = [vector or (math.nan,) * (packer.size // 8) for vector in vectors]
            packed += starmap(packer.pack, vectors)
        for key, inner in self._objects.items():
            values = list(map(self._get[key], structs))
            inner.add(inner._spread(values) if key == self._content_key else values)

    def _spread(self, contents: list[Any]) -> list[Any]:
        """A Struct for each event of these envelopes, and a stand-in for each empty envelope."""
        kinds = set(map(type, contents))
        if kinds == {self._struct}:
            self._counts += [1] * len(contents)
            return contents
        events: list[Any] = []
        for content in contents:
            self._counts.append(len(content) if type(content) is list else 1)
            if content is None:
                self._stand_ins.append(self._count + len(events))
            events += content if type(content) is list else [content or self._struct()]
        if self._count + len(events) > self._most:
            raise TooManyEventsError
        return events

    def table(self, rejects: Sequence[Reject] = ()) -> Table:
        columns: dict[str, Column] = dict(self._cells)
        if self._numbers:
            rows = _matrix(self._rows, self._row)
            columns.update({key: rows[:, at] for key, at in self._numbers.items()})
        columns.update({key: _matrix(rows, size) for key, (size, rows) in self._vectors.items()})
        objects = {key: inner.table() for key, inner in self._objects.items()}
        table = Opened(columns, self._count, from_events=True, rejects=rejects, objects=objects)
        if (key := self._content_key) is not None:
            table.content = EnvelopeRows(
                objects[key], self._objects[key]._counts, self._objects[key]._stand_ins
            )
        return table


def _matrix(rows: list[bytes], packer: Packer) -> Floats:
    return np.frombuffer(b"".join(rows)).reshape(len(rows), packer.size // 8)

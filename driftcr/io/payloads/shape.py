"""What a stream's JSON objects look like, as a Struct that decodes straight into columns."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap
from operator import attrgetter
from struct import Struct as Packer
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np

from driftcr.data.frames import Column
from driftcr.data.names import fold, splits
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.data.types import Floats
from driftcr.data.values import ABSENT

# How a name's values are held: as numbers, as they came, or else as vectors of this size.
Role: TypeAlias = int
NUMBER: Role = 0
AS_IT_CAME: Role = -1
_UNREAD: Role = -2
# What msgspec takes as the name of a Struct's field.
_STRUCT_KEY = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]{0,200}')
_MAX_UNREAD_KEYS = 500
_LARGEST_INTEGER = 10**300


class MisfitError(Exception):
    """An event has something that is wanted, and that the shape has no place for."""


class Shape:
    """The keys that the objects at one level have shown so far, and the role of each.

    An unknown key is an error in `struct`, since it might be another spelling of a wanted name.
    A key is taken for a plain number, vector or object until a value shows otherwise, and from
    then on is held as it came, for the schema to judge.
    """

    def __init__(self, wanted: Sequence[tuple[str, Role]]) -> None:
        self._leaves: dict[str, Role] = {}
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
        objects = defaultdict(list)
        for event in events:
            for key, value in event.items():
                role = self.roles[key] if key in self.roles else self._admit(key)
                if not _suits(role, value):
                    self.roles[key] = AS_IT_CAME
                elif isinstance(role, Shape):
                    objects[role].append(value)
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
                raise MisfitError
            if role != _UNREAD:
                inner = role.struct_of(value) if isinstance(role, Shape) else value
                values[self.attributes[key]] = inner
        return self.struct(**values)

    def _is_wanted(self, key: str) -> bool:
        return fold(key) in self._leaves or fold(key) in self._paths

    def _admit(self, key: str) -> "Role | Shape":
        room = self._max_keys if self._is_wanted(key) else _MAX_UNREAD_KEYS
        if len(self.roles) >= room or not _STRUCT_KEY.fullmatch(key):
            return _UNREAD
        if fold(key) not in self._paths:
            self.roles[key] = self._leaves.get(fold(key), _UNREAD)
        else:
            both = fold(key) in self._leaves
            self.roles[key] = AS_IT_CAME if both else Shape(self._paths[fold(key)])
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
    if isinstance(role, Shape):
        return role.struct, role.struct()
    if role > 0:
        size = msgspec.Meta(min_length=role, max_length=role)
        return Annotated[tuple[float, ...], size] | None, (ABSENT,) * role
    # Raw passes over a value without building it.
    return {NUMBER: float, AS_IT_CAME: Any, _UNREAD: msgspec.Raw}[role], ABSENT


def _suits(role: Role | Shape, value: Any) -> bool:
    if isinstance(role, Shape):
        return type(value) is dict
    if role > 0 and value is not None:
        return type(value) is list and len(value) == role and all(map(_is_number, value))
    return role != NUMBER or _is_number(value)


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < _LARGEST_INTEGER)


class Gatherer:
    """Collects Structs of one shape into columns.

    Numbers go into bytes at once, so that their Python objects are freed while still in the cache.
    """

    def __init__(self, shape: Shape) -> None:
        self._numbers = {
            key: at for at, key in enumerate(shape.roles) if shape.roles[key] == NUMBER
        }
        # "?" takes any object, so a whole Struct is packed in one call.
        self._row = Packer("".join("d" if r == NUMBER else "?7x" for r in shape.roles.values()))
        self._rows: list[bytes] = []
        self._count = 0
        self._cells: dict[str, list[Any]] = {}
        self._vectors: dict[str, tuple[Packer, list[bytes]]] = {}
        self._objects: dict[str, Gatherer] = {}
        for key, role in shape.roles.items():
            if isinstance(role, Shape):
                self._objects[key] = Gatherer(role)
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
            inner.add(list(map(self._get[key], structs)))

    def table(self, rejects: Sequence[Reject] = ()) -> Table:
        columns: dict[str, Column] = dict(self._cells)
        if self._numbers:
            rows = _matrix(self._rows, self._row)
            columns.update({key: rows[:, at] for key, at in self._numbers.items()})
        columns.update({key: _matrix(rows, size) for key, (size, rows) in self._vectors.items()})
        objects = {key: inner.table() for key, inner in self._objects.items()}
        return Table(columns, self._count, from_events=True, rejects=rejects, objects=objects)


def _matrix(rows: list[bytes], packer: Packer) -> Floats:
    return np.frombuffer(b"".join(rows)).reshape(len(rows), packer.size // 8)

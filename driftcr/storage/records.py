"""Typed records to containers and back.

A record is a dataclass or a msgspec Struct, whose fields may be arrays. Its fields' names are the
format. A new field with a default needs no migration, and a field that is not known is ignored.
"""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from driftcr.data.types import State
from driftcr.errors import InputError, printable
from driftcr.storage.atomic import OWNER_ONLY, write_atomically
from driftcr.storage.container import (
    DamagedError,
    Format,
    OlderFormatError,
    digest,
    pack,
    unpack,
    version_of,
)

_Record = TypeVar("_Record")
_MAX_FILE_BYTES = 1 << 30


def to_tree(record: object) -> Any:
    """Arrays are passed through, not copied."""
    return msgspec.to_builtins(record, builtin_types=[np.ndarray], enc_hook=_scalar, str_keys=True)


def from_tree(tree: State, kind: type[_Record]) -> _Record:
    return msgspec.convert(tree, kind, str_keys=True)


def fingerprint(*records: object) -> str:
    return digest(to_tree(records))


def encode(format_: Format, record: object) -> list[bytes | memoryview]:
    return pack(format_, to_tree(record))


def decode(
    format_: Format,
    kind: type[_Record],
    data: bytes,
    name: str,
    check: Callable[[_Record], None] | None = None,
) -> _Record:
    """The record in `data`, migrated. `check` raises ValueError for one that cannot be used."""
    tree, version = unpack(format_, data, name), version_of(data)
    if version != format_.version and version not in format_.migrations:
        raise OlderFormatError(
            f"{name} is a {format_.name} of format version {version}, and this driftcr reads "
            f"version {format_.version}."
        )
    try:
        with np.errstate(all="ignore"):
            for step in range(version, format_.version):
                tree = format_.migrations[step](tree)
            record = from_tree(tree, kind)
            if check is not None:
                check(record)
    # A tree may hold anything, and a migration takes it on trust.
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DamagedError(f"{name} is a damaged {format_.name}: {printable(why)}.") from error
    return record


def write_file(
    format_: Format, record: object, path: str | PathLike[str], mode: int = OWNER_ONLY
) -> None:
    """`mode` is for a new file: whoever could read the old one, such as a daemon, still can."""
    file = Path(path)
    try:
        mode = file.stat().st_mode & 0o777 if file.exists() else mode
        write_atomically(file, encode(format_, record), mode=mode)
    except OSError as error:
        raise InputError(f"Cannot write the {format_.name} to {path}: {error.strerror}.") from error


def read_file(format_: Format, path: str | PathLike[str]) -> bytes:
    file = Path(path)
    try:
        if file.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is not a driftcr {format_.name}: it is larger than 1 GiB.")
        return file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the {format_.name} {path}: {error.strerror}.") from error


def _scalar(value: object) -> object:
    if not isinstance(value, np.generic):
        raise TypeError(f"cannot store a {type(value).__name__}")
    return value.item()

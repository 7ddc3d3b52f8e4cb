"""One file to read, which may be sent to another process."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from driftcr.io.files.remote import RemoteFile, is_url
from driftcr.io.files.streams import RawFile

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class Part:
    """`fields` are its folders'. If it is of a table, `rows` gives them as Arrow batches."""

    path: str
    size: int
    fields: Mapping[str, str | None] = field(default_factory=dict)
    rows: Callable[[RawFile], Iterator[Any]] | None = None

    def __fspath__(self) -> str:
        return self.path

    def open(self, *, whole_blocks: bool) -> RawFile:
        if is_url(self.path):
            return RemoteFile(self.path)
        return RawFile(self.path, whole_blocks=whole_blocks)


def folder_fields(path: str) -> dict[str, str | None]:
    """
    >>> folder_fields("lake/shop=a%2Fb/region=__HIVE_DEFAULT_PARTITION__/x=1.csv")
    {'shop': 'a/b', 'region': None}
    """
    folders = (name.partition("=") for name in path.split("/")[:-1])
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in folders
        if equals
    }

"""Files in object stores, through pyarrow's file systems."""

import io
import os
import re
from functools import cache
from typing import Any

from driftcr.errors import InputError, needs_extra, printable, quote
from driftcr.io.files.streams import BLOCK_BYTES, RawFile

_URL = re.compile(r"([a-z][a-z0-9+]+)://([^/]*)(.*)", re.S)
_SCHEMES = ("s3", "gs", "abfs", "abfss", "hdfs")


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_URL.match(path))


def canonical(location: str) -> str:
    """Without Hadoop's and Java's own spellings.

    >>> canonical("s3a://lake/events/"), canonical("file:/lake/events")
    ('s3://lake/events', '/lake/events')
    """
    location = re.sub(r"^file:(//)?(?=/)", "", re.sub(r"^s3[an]://", "s3://", location))
    return location.rstrip("/") if is_url(location) else location


def locate(url: str) -> tuple[Any, str]:
    """The file system, and the path in it."""
    scheme, authority, path = _URL.findall(url)[0]
    if ":" in authority.rpartition("@")[0]:
        raise InputError(f"Give the keys of {scheme}:// in the environment, not in the address.")
    if scheme not in _SCHEMES:
        known = ", ".join(f"{each}://" for each in _SCHEMES)
        raise InputError(f"Cannot read files from {quote(scheme + '://')}, only from {known}.")
    with needs_extra("parquet", f"{scheme}://"):
        system, top = _file_system(f"{scheme}://{authority}", os.getpid())
    return system, top.rstrip("/") + path


@cache
def _file_system(url: str, process: int) -> Any:
    """Connections do not survive a fork, so each process has its own."""
    import pyarrow.fs

    try:
        return pyarrow.fs.FileSystem.from_uri(url)
    except (OSError, ValueError) as error:
        raise unreadable(url, error) from error


def unreadable(name: str, error: Exception) -> InputError:
    why = getattr(error, "strerror", None) or " ".join(str(error).split())[:300]
    return InputError(
        f"Cannot read {name!r}: {printable(why or type(error).__name__).rstrip('.')}."
    )


class RemoteFile(RawFile):
    # Each read is a request.
    buffer_bytes = 4 * BLOCK_BYTES

    def __init__(self, url: str) -> None:
        self.name, self.regular, self.at_end, self.lacks_writer = url, True, False, False
        system, path = locate(url)
        try:
            self._file = system.open_input_file(path)
        except OSError as error:
            raise unreadable(url, error) from error
        self._size: int = self._file.size()
        self.handle = io.BufferedReader(self._file, BLOCK_BYTES)

    @property
    def size(self) -> int:
        return self._size

    def read(self) -> bytes:
        try:
            return super().read()
        except OSError as error:
            raise InputError(str(error)) from error

    def read_at(self, start: int, size: int) -> bytes:
        try:
            return bytes(self._file.read_at(size, start))
        except OSError as error:
            raise unreadable(self.name, error) from error

    def wait(self, timeout_s: float | None) -> bool:
        return True

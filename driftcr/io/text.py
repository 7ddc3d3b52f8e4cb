"""Bytes to text, for files and payloads whose encoding nobody states."""

import json
import math
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path

from driftcr.errors import InputError

_MAX_SMALL_BYTES = 1 << 20


def encoding_of(data: bytes) -> str:
    """The form of Unicode that the first bytes show, if all the bytes fit it; or Windows-1252.

    >>> [encoding_of("a é".encode(name)) for name in ("utf-8-sig", "utf-16-le", "cp1252")]
    ['utf_8', 'utf_16_le', 'cp1252']
    """
    from charset_normalizer import from_bytes

    # Given more to choose from, or left to rank these, the library misreads ordinary files.
    likely = [json.detect_encoding(data).removesuffix("-sig").replace("-", "_"), "cp1252"]
    matches = from_bytes(
        data, 1, 1, threshold=math.inf, cp_isolation=likely, preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=likely.index, default=likely[-1])


def decode_text(data: bytes, encoding: str | None = None) -> str:
    return data.decode(encoding or encoding_of(data), "replace").removeprefix("\ufeff")


def decode_lines(lines: Iterable[bytes], encoding: str | None) -> list[str]:
    """With no `encoding`, each line has its own."""
    if encoding is None:
        return [line.decode() if line.isascii() else decode_text(line) for line in lines]
    return list(map(bytes.decode, lines, repeat(encoding), repeat("replace")))


def read_small_text(file: str | Path, what: str) -> str:
    """A file such as a config or a password, as any common editor saves it."""
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(_MAX_SMALL_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {what} {file}: {error.strerror}.") from error
    if len(data) > _MAX_SMALL_BYTES:
        raise InputError(f"{file} is larger than 1 MiB, too large to be {what}.")
    return decode_text(data)

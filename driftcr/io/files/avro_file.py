"""Avro container files. fastavro's own reader would unpack a block of any size."""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BufferedReader, BytesIO, FileIO
from typing import Any

import cramjam
import fastavro

from driftcr.data.limits import MAX_EVENT_BYTES, Expansion
from driftcr.io.files.streams import RawFile, zstd
from driftcr.io.payloads.avro import parse_schema

_MAX_BLOCK_BYTES = 8 * MAX_EVENT_BYTES
_BATCH_ROWS = 2048
_SYNC_BYTES = 16
_INFLATERS: dict[str, Callable[[], Any]] = {
    "deflate": partial(zlib.decompressobj, wbits=-15),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstandard": zstd.ZstdDecompressor,
}


def batches(raw: RawFile) -> Iterator[list[Any]]:
    with _buffered(raw) as file:
        file.seek(len(b"Obj\x01"))
        read: Any = partial(fastavro.schemaless_reader, file)
        meta, sync = read({"type": "map", "values": "bytes"}), file.read(_SYNC_BYTES)
        read_record = parse_schema([meta["avro.schema"].decode()])
        expansion = Expansion()
        while file.peek(1):
            count, packed = read("long"), file.read(_bounded(read("long")))
            if file.read(_SYNC_BYTES) != sync:
                raise ValueError("it is damaged or was cut short")
            data = _unpacked(packed, meta.get("avro.codec", b"null").decode())
            expansion.add(len(data), rows=_bounded(count), file_bytes=raw.size)
            block = BytesIO(data)
            for left in range(count, 0, -_BATCH_ROWS):
                yield [read_record(block) for _ in range(min(left, _BATCH_ROWS))]


def _unpacked(data: bytes, codec: str) -> bytes:
    if codec == "snappy":
        # A checksum follows the data.
        _bounded(cramjam.snappy.decompress_raw_len(data[:-4]))
        return bytes(cramjam.snappy.decompress_raw(data[:-4]))
    if codec in _INFLATERS:
        data = _INFLATERS[codec]().decompress(data, _MAX_BLOCK_BYTES + 1)
    elif codec != "null":
        raise ValueError(f"its codec {codec!r} is not read")
    _bounded(len(data))
    return data


def _bounded(size: int) -> int:
    if not 0 <= size <= _MAX_BLOCK_BYTES:
        raise ValueError(f"a block is over the limit of {_MAX_BLOCK_BYTES:,} bytes")
    return size


def _buffered(raw: RawFile) -> AbstractContextManager[BufferedReader]:
    if isinstance(raw.handle, BufferedReader):
        return nullcontext(raw.handle)
    return BufferedReader(FileIO(raw.handle.fileno(), closefd=False))

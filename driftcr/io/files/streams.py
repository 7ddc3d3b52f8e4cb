"""A file or pipe as a stream of UTF-8 (or Windows-1252) bytes, whatever it is wrapped in."""

import codecs
import io
import json
import os
import select
import stat
import sys
import zlib
from pathlib import Path

from driftcr.errors import InputError, quote

BLOCK_BYTES = 1 << 19
_GZIP = b"\x1f\x8b"
_MAGIC_BYTES = 4


class RawFile:
    """An open file, or a pipe. Reading it never waits, unless for `whole_blocks`."""

    def __init__(self, path: str | Path, *, whole_blocks: bool = False) -> None:
        self._whole_blocks = whole_blocks
        self.name = "standard input" if path == "-" else str(path)
        try:
            stdin = path == "-"
            self.handle = io.FileIO(sys.stdin.fileno() if stdin else path, closefd=not stdin)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.name!r}: {why}.") from error
        status = os.fstat(self.handle.fileno())
        self.inode = status.st_ino
        self.regular = stat.S_ISREG(status.st_mode)
        # The last read found the end of a file, or that a pipe had been closed.
        self.at_end = False

    @property
    def size(self) -> int:
        return os.fstat(self.handle.fileno()).st_size

    @property
    def modified_ns(self) -> int:
        return os.fstat(self.handle.fileno()).st_mtime_ns

    @property
    def deleted(self) -> bool:
        return not os.fstat(self.handle.fileno()).st_nlink

    @property
    def fraction_read(self) -> float:
        if not self.regular or self.handle.closed:
            return float(self.at_end)
        return min(1.0, self.handle.tell() / size) if (size := self.size) else 1.0

    def read(self) -> bytes:
        if not self.regular and self._whole_blocks:
            return self._read_whole_block()
        if not self.regular and not self.wait(0):
            return b""
        data = self.handle.read(BLOCK_BYTES)
        self.at_end = data == b""
        return data or b""

    def _read_whole_block(self) -> bytes:
        block = bytearray()
        while len(block) < BLOCK_BYTES and self.wait(None):
            if not (data := self.handle.read(BLOCK_BYTES - len(block))):
                break
            block += data
        self.at_end = not block
        return bytes(block)

    def read_at(self, start: int, size: int) -> bytes:
        return os.pread(self.handle.fileno(), size, start)

    def wait(self, timeout_s: float | None) -> bool:
        """Whether a pipe has something to read, or gets it in time."""
        return bool(select.select([self.handle], [], [], timeout_s)[0])


class TextStream:
    """Undoes gzip, UTF-16 and a stated `encoding` as the bytes come, so that files may grow."""

    def __init__(self, raw: RawFile, encoding: str | None) -> None:
        self._raw = raw
        self._encoding = encoding
        self._compressed: bool | None = None
        self._packed = b""
        self._inflater = zlib.decompressobj(wbits=31)
        self._head: bytes | None = b""
        self._transcoder: codecs.IncrementalDecoder | None = None

    @property
    def is_plain(self) -> bool:
        """Whether a place in this stream is the same place in the file."""
        return self._compressed is False and self._head is None and self._transcoder is None

    def read(self) -> bytes:
        """Some more bytes, or none if there are no more just now."""
        while data := self._read_unpacked():
            if self._head is not None:
                self._head += data
                if len(self._head) < _MAGIC_BYTES:
                    continue
                data, self._head = self._head, None
                # Zeros at the start are a hole that truncation left, not wide characters.
                encoding = self._encoding or json.detect_encoding(data.replace(b"\0\0\0", b"   "))
                if not encoding.startswith("utf-8"):
                    self._transcoder = codecs.getincrementaldecoder(encoding)("replace")
            if data := self._transcoder.decode(data).encode() if self._transcoder else data:
                return data
        return b""

    def finish(self) -> bytes:
        """What was held back, now that the file is known to have ended."""
        if self._compressed and not self._inflater.eof:
            raise InputError(f"{quote(self._raw.name)} is a gzip file that was cut short.")
        rest, self._head, self._packed = (self._head or b"") + self._packed, None, b""
        return rest

    def _read_unpacked(self) -> bytes:
        while self._compressed is None:
            if not (data := self._raw.read()):
                return b""
            self._packed += data
            if len(self._packed) >= len(_GZIP):
                self._compressed = self._packed.startswith(_GZIP)
        if not self._compressed:
            data, self._packed = self._packed or self._raw.read(), b""
            return data
        try:
            return self._inflate()
        except zlib.error as error:
            raise InputError(f"{quote(self._raw.name)} is a damaged gzip file: {error}.") from error

    def _inflate(self) -> bytes:
        while True:
            if self._inflater.eof:
                # Gzip files may be joined end to end, and padded with zeros.
                self._packed = self._packed.lstrip(b"\0")
                if self._packed:
                    self._inflater = zlib.decompressobj(wbits=31)
            if not self._inflater.eof:
                data = self._inflater.decompress(self._packed, BLOCK_BYTES)
                ended = self._inflater.eof
                self._packed = (
                    self._inflater.unused_data if ended else self._inflater.unconsumed_tail
                )
                if data:
                    return data
            if not self._packed:
                self._packed = self._raw.read()
                if not self._packed:
                    return b""

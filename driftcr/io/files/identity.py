"""Knowing a file by its content, since names, times and inodes change with a copy or a mount."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from driftcr.errors import InputError
from driftcr.io.files.streams import RawFile, TextStream

_MARK_BYTES = 1024
# Files that agree this far, unpacked, are one file.
HEAD_BYTES = 1 << 20


class Mark(NamedTuple):
    """A file's first `size` bytes, by the two ends of them."""

    size: int
    checksum: int

    @classmethod
    def of(cls, raw: RawFile, size: int) -> "Mark":
        span = min(size, _MARK_BYTES)
        return cls(size, zlib.crc32(raw.read_at(0, span) + raw.read_at(size - span, span)))

    def fits(self, raw: RawFile) -> bool:
        return raw.size >= self.size and self == self.of(raw, self.size)


class Fingerprint(NamedTuple):
    """The sizes and checksums of ever longer starts of a file, unpacked.

    Each ends with a record, so a header that many files share identifies none. Since there are
    several, a copy that was taken when the file was shorter is known too.
    """

    starts: tuple[tuple[int, int], ...] = ()

    def lacks(self, size: int) -> bool:
        return min(size, HEAD_BYTES) > (self.starts[-1][0] if self.starts else 0)

    def with_start(self, start: bytes) -> "Fingerprint":
        kept = self.starts
        if len(kept) > 1 and kept[-1][0] < 2 * kept[-2][0]:
            kept = kept[:-1]
        return Fingerprint((*kept, (len(start), zlib.crc32(start))))

    def fits(self, head: bytes) -> bool:
        shown = [start for start in self.starts if start[0] <= len(head)]
        return bool(shown) and all(zlib.crc32(head[:size]) == crc for size, crc in shown)


def unpacked(raw: RawFile, encoding: str | None = None) -> Iterator[bytes]:
    """As far as it is sound. Whoever reads the records reports the damage."""
    stream = TextStream(raw, encoding, None)
    with suppress(InputError):
        yield from iter(stream.read, b"")


def head_of(raw: RawFile, encoding: str | None) -> bytes:
    """Leaves the file where it was."""
    head, was_at = b"", raw.handle.tell()
    raw.handle.seek(0)
    for block in unpacked(raw, encoding):
        if len(head := head + block) >= HEAD_BYTES:
            break
    raw.handle.seek(was_at)
    return head[:HEAD_BYTES]

"""The files that a followed file was rotated to, and how much of each has been read."""

import os
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from driftcr.errors import InputError
from driftcr.io.files.identity import HEAD_BYTES, Fingerprint, Mark, head_of
from driftcr.io.files.reader import FileOptions, open_reader
from driftcr.io.files.streams import RawFile

# A file that was moved away may come back. Those that stay are also known by their stamps.
_REMEMBERED = 1000
_PAST_THE_END = 1 << 40
_COMPRESSED = r"\.(?:gz|zst|bz2|xz|lz4)"


class Progress(Struct, eq=False):
    """How much of one content has been read, under whatever names."""

    offset: int = 0
    line: int = 1
    header: list[str] | None = None
    # Of the file as it was stored then.
    mark_size: int = 0
    mark_checksum: int = 0
    fingerprint: Fingerprint = Fingerprint()

    def fits(self, raw: RawFile) -> bool:
        return self.mark_size > 0 and Mark(self.mark_size, self.mark_checksum).fits(raw)


class Rotation(NamedTuple):
    path: Path
    inode: int
    # It changes whenever the content may have.
    stamp: str


class Ledger(Struct):
    """The contents that were begun, and the stamps of the files that hold nothing more."""

    contents: list[Progress] = []
    finished: list[str] = []

    def unfinished(self, present: list[Rotation]) -> list[Rotation]:
        stamps = set(self.finished)
        self.finished = [each.stamp for each in present if each.stamp in stamps]
        return [each for each in present if each.stamp not in stamps]

    def remember(self, progress: Progress) -> None:
        if progress.offset and progress not in self.contents:
            self.contents = [*self.contents[1 - _REMEMBERED :], progress]

    def progress_in(self, raw: RawFile, head: bytes) -> Progress | None:
        """The furthest that was read of this file. `head` also finds a shorter or packed copy."""
        known = [
            each
            for each in self.contents
            if (each.fingerprint.fits(head) if each.fingerprint.starts else each.fits(raw))
        ]
        return max(known, key=lambda each: each.offset, default=None)

    def pass_over(self, rotation: Rotation, options: FileOptions) -> None:
        """Take a file as read, and so any copy that is made of it."""
        self.finished.append(rotation.stamp)
        with suppress(InputError, OSError), closing((raw := RawFile(rotation.path)).handle):
            head, reader = head_of(raw, options.encoding), open_reader(raw, options)
            if (chunk := reader.read(final=True)) and chunk.places:
                size = raw.size if head.startswith(raw.read_at(0, 8)) else _PAST_THE_END
                offset = len(head) if len(head) < HEAD_BYTES else size
                self.remember(Progress(offset, fingerprint=Fingerprint().with_start(head)))


def rotations(path: Path) -> list[Rotation]:
    """Files beside this one, named like events.jsonl.2.gz or events-20250131.jsonl; oldest first.

    The order is that of the names, which `touch` leaves alone: dates rise, and numbers fall.
    """
    stem, suffix = re.escape(path.stem), re.escape(path.suffix)
    tags = rf"{stem}{suffix}[._-](\d[\d._T:-]*?|old)|{stem}[._-](\d{{4}}[\d._T:-]{{4,}}){suffix}"
    named = re.compile(rf"(?:{tags})({_COMPRESSED})?")
    found = []
    with suppress(OSError), os.scandir(path.parent) as entries:
        for entry in entries:
            with suppress(OSError):
                if (match := named.fullmatch(entry.name)) and entry.is_file():
                    status = entry.stat()
                    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
                    rotation = Rotation(Path(entry.path), status.st_ino, stamp)
                    found.append((_age(match[1] or match[2]), bool(match[3]), rotation))
    # A packed file may be half written while its original is still there.
    plain = {each.path for _, packed, each in found if not packed}
    return [
        each
        for _, packed, each in sorted(found)
        if not (packed and each.path.with_suffix("") in plain)
    ]


def _age(tag: str) -> tuple[bool, list[int]]:
    numbers = list(map(int, re.findall(r"\d+", tag)))
    dated = bool(re.match(r"\d{4}.{2}", tag))
    return not dated, numbers if dated else [-number for number in numbers or [0]]

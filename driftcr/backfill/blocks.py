"""An external sort by time, for what is too much to hold."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from driftcr.data.rows import Events
from driftcr.data.types import Ints
from driftcr.errors import DriftcrError

# The merge holds about one block of each sorted run, and takes so many bytes at a time.
_BLOCK_BYTES, _MERGE_BYTES = 1 << 18, 8 << 20

Kind = Literal["events", "sums", "left_out", "tallies"]


class Piece(NamedTuple):
    """`content` is `Events`, or else `PaneSums`. Each row has a time, or its pane's start."""

    kind: Kind
    times: Ints
    content: Any

    @classmethod
    def sorted(cls, parts: list["Piece"]) -> "Piece":
        """Of one kind. Rows of one time keep their order."""
        kind, _, content = parts[0]
        times = np.concatenate([part.times for part in parts])
        whole = cls(kind, times, type(content).join([part.content for part in parts]))
        in_order = (times[1:] >= times[:-1]).all()
        return whole if in_order else whole.take(np.argsort(times, kind="stable"))

    @property
    def size(self) -> int:
        """About its bytes."""
        numbers = (
            self.content.rows.values if isinstance(self.content, Events) else self.content.sums
        )
        return int(numbers.nbytes) + 64 * len(self.times)

    def take(self, which: Ints | slice) -> "Piece":
        return Piece(self.kind, self.times[which], self.content.take(which))

    def between(self, start: float, stop: float) -> "Piece":
        return self.take(slice(*np.searchsorted(self.times, [start, stop]).tolist()))


class Block(NamedTuple):
    """Rows in time order: the piece itself, or the file and the place at which it lies."""

    first: int
    held: Piece | tuple[str, int]

    def load(self) -> Piece:
        if isinstance(self.held, Piece):
            return self.held
        with Path(self.held[0]).open("rb") as file:
            file.seek(self.held[1])
            # Our own, in a folder that is ours alone.
            piece: Piece = pickle.load(file)
        return piece


def to_blocks(run: Piece, folder: str | None) -> list[Block]:
    """Of a sorted `run`. With a `folder` they are spilled there."""
    step = max(_BLOCK_BYTES * len(run.times) // max(run.size, 1), 1)
    pieces = (run.take(slice(at, at + step)) for at in range(0, len(run.times), step))
    if folder is None:
        return [Block(int(piece.times[0]), piece) for piece in pieces]
    blocks = []
    try:
        handle, path = tempfile.mkstemp(dir=folder)
        with os.fdopen(handle, "wb") as file:
            for piece in pieces:
                blocks.append(Block(int(piece.times[0]), (path, file.tell())))
                pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise DriftcrError(
            f"Cannot write to {folder}: {error.strerror}. Set TMPDIR to a folder with more room."
        ) from error
    return blocks


def in_time_order(blocks: Iterable[Block]) -> Iterator[list[Piece]]:
    """Batches with a piece of each kind. No row is earlier than a row of an earlier batch."""
    waiting = sorted(blocks, key=lambda block: block.first)[::-1]
    held: list[Piece] = []
    while waiting:
        room = max(_MERGE_BYTES, sum(piece.size for piece in held))
        while waiting and room > 0:
            held.append(waiting.pop().load())
            room -= held[-1].size
        kinds = sorted({piece.kind for piece in held})
        joined = [Piece.sorted([piece for piece in held if piece.kind == kind]) for kind in kinds]
        horizon = waiting[-1].first + 1 if waiting else 2**62
        held = [piece.between(horizon, 2**62) for piece in joined]
        yield [piece.between(-(2**62), horizon) for piece in joined]

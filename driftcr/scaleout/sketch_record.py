"""The record that a worker writes and the merger reads. docs/scaling.md describes its fields."""

import hashlib
import json
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Struct, structs

from driftcr.data.types import State
from driftcr.errors import quote
from driftcr.model.reference import Reference
from driftcr.storage.container import DamagedError, Format, pack, unpack
from driftcr.stream.options import format_duration
from driftcr.stream.panes import PaneSums
from driftcr.stream.settings import Settings

SKETCH_FORMAT = Format("sketch record", b"SKCH", version=1)
# Kafka's default limit is just over 1,000,000 bytes; the rest is room for the header.
_SUMS_BYTES = 900_000
_MAX_PARTITIONS = 100_000

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Recipe(Struct, frozen=True, array_like=True):
    """What sums must have in common to be added."""

    reference: str
    pane_us: _Count
    time: str | None
    segment: str | None

    @classmethod
    def of(cls, reference: Reference, settings: Settings) -> "Recipe":
        return cls(
            reference.embedding_fingerprint,
            settings.pane,
            settings.time_field,
            settings.segment_field,
        )

    @property
    def fingerprint(self) -> str:
        parts = [self.reference, self.pane_us, self.time, self.segment]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]

    def differences(self, expected: "Recipe") -> str:
        ours, theirs = self._in_words(), expected._in_words()
        return "; ".join(
            f"{key} {word}, not {theirs[key]}" for key, word in ours.items() if word != theirs[key]
        )

    def _in_words(self) -> dict[str, str]:
        return {
            "reference": quote(self.reference),
            "--pane": format_duration(self.pane_us, True),
            "--time": quote(self.time) if self.time else "none",
            "--segment": quote(self.segment) if self.segment else "none",
        }


class Header(Struct, frozen=True, array_like=True):
    """Where a record's events came from, and how that partition is doing."""

    recipe: Recipe
    topic: str
    topic_id: str | None
    partitions: Annotated[int, msgspec.Meta(ge=1, le=_MAX_PARTITIONS)]
    partition: _Count
    # The group's offset before and after. Each record starts where the one before it ended.
    start: _Count
    end: _Count
    # The partition's next record is due within this time.
    valid_us: _Count
    # Read to its end, and quiet for a moment or for the grace period; or far from its end.
    quiet: bool = False
    idle: bool = False
    behind: bool = False
    rejected: dict[str, _Count] = {}


def encode(header: Header, sums: PaneSums) -> list[bytes]:
    """One record or more. Only the last moves the offset and may call the partition quiet."""
    longest_name = max((len(json.dumps(name)) for name in set(sums.segments)), default=0)
    step = max(1, _SUMS_BYTES // (8 * (sums.sums.shape[1] + 4) + longest_name))
    *earlier, last = (sums.take(slice(at, at + step)) for at in range(0, len(sums) or 1, step))
    unfinished = structs.replace(header, end=header.start, quiet=False, idle=False, rejected={})
    return [*(_pack(unfinished, part) for part in earlier), _pack(header, last)]


def decode(data: bytes) -> tuple[Header, PaneSums]:
    """Raises DamagedError or NewerFormatError."""
    state = unpack(SKETCH_FORMAT, data, "The record")
    try:
        header, sums = _header_of_format_1(state["header"]), _read_sums(state)
        if header.partition >= header.partitions:
            raise ValueError("its partition is not in its topic")
    except (msgspec.ValidationError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"The record is a damaged sketch record: {error}.") from None
    return header, sums


def _pack(header: Header, sums: PaneSums) -> bytes:
    recipe = header.recipe
    state = {
        "header": {
            "recipe": {
                "reference": recipe.reference,
                "pane_us": recipe.pane_us,
                "time": recipe.time,
                "segment": recipe.segment,
            },
            "topic": header.topic,
            "topic_id": header.topic_id,
            "partitions": header.partitions,
            "partition": header.partition,
            "start": header.start,
            "end": header.end,
            "valid_us": header.valid_us,
            "quiet": header.quiet,
            "idle": header.idle,
            "behind": header.behind,
            "rejected": header.rejected,
        },
        "segments": sums.segments,
        "panes": sums.panes,
        "counts": sums.counts,
        "latest_us": sums.latest,
        "sums": sums.sums,
    }
    return b"".join(pack(SKETCH_FORMAT, state))


def _header_of_format_1(stored: State) -> Header:
    recipe = [stored["recipe"][key] for key in ("reference", "pane_us", "time", "segment")]
    keys = ("topic", "topic_id", "partitions", "partition", "start", "end", "valid_us")
    flags = [stored.get(key, False) for key in ("quiet", "idle", "behind")]
    values = [recipe, *(stored[key] for key in keys), *flags, stored.get("rejected", {})]
    # The fields go by position, and msgspec checks their types.
    return msgspec.convert(values, Header)


def _read_sums(state: State) -> PaneSums:
    segments = msgspec.convert(state["segments"], list[str])
    panes, counts, latest, sums = (
        np.asarray(state[key]) for key in ("panes", "counts", "latest_us", "sums")
    )
    rows = (len(segments),)
    columns_fit = all(c.shape == rows and c.dtype == np.int64 for c in (panes, counts, latest))
    if not (columns_fit and sums.shape[:-1] == rows and sums.dtype == np.float64):
        raise ValueError("its arrays do not belong together")
    if not ((counts > 0).all() and np.isfinite(sums).all()):
        raise ValueError("it holds a count or a sum that no events can have")
    return PaneSums(panes, segments, counts, sums, latest)

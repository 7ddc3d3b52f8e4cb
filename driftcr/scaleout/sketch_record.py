"""The record that a worker writes and the merger reads. docs/scaling.md describes its fields."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, structs

from driftcr.data.types import Ints, State
from driftcr.errors import quote
from driftcr.model.reference import Reference
from driftcr.storage.container import DamagedError, Format, pack, unpack, version_of
from driftcr.stream.clocks import spread_sample
from driftcr.stream.durations import format_duration
from driftcr.stream.panes import PaneSums
from driftcr.stream.settings import Settings

SKETCH_FORMAT = Format("sketch record", b"SKCH", version=2)
# Kafka's default limit is just over 1,000,000 bytes; the rest is room for the header.
_SUMS_BYTES = 900_000
_MAX_PARTITIONS = 100_000
# Enough for a vote on the time, and small beside a row of sums.
SAMPLED_TIMES = 256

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
    # How long before the record it was known to be read to its end, if it is.
    caught_up_age_us: _Count | None = None
    unreadable: bool = False
    # Read to its end and silent for a moment; or far from its end.
    quiet: bool = False
    behind: bool = False
    rejected: dict[str, _Count] = {}
    skipped: _Count = 0
    # What other parts of driftcr send along, by name.
    extras: dict[str, Any] = {}


class SketchRecord(NamedTuple):
    header: Header
    sums: PaneSums
    # Of some of the events, in their order.
    times_us: Ints


def encode(
    header: Header, sums: PaneSums, times_us: Ints, extras: Sequence[State] = ()
) -> list[bytes]:
    """One record or more. Only the last moves the offset and the time.

    Each of `extras` gets a record of its own, and must stay under 900 kB.
    """
    longest_name = max((len(json.dumps(name)) for name in set(sums.segments)), default=0)
    step = max(1, _SUMS_BYTES // (8 * (sums.sums.shape[1] + 4) + longest_name))
    *earlier, last = (sums.take(slice(at, at + step)) for at in range(0, len(sums) or 1, step))
    unfinished = structs.replace(
        header, end=header.start, caught_up_age_us=None, quiet=False, rejected={}, skipped=0
    )
    none, no_times = sums.take(slice(0)), times_us[:0]
    return [
        *(_pack(structs.replace(unfinished, extras=extra), none, no_times) for extra in extras),
        *(_pack(unfinished, part, no_times) for part in earlier),
        _pack(header, last, spread_sample(times_us, SAMPLED_TIMES)),
    ]


def decode(data: bytes) -> SketchRecord:
    """Raises DamagedError or NewerFormatError."""
    state = unpack(SKETCH_FORMAT, data, "The record")
    try:
        sums = _read_sums(state)
        if version_of(data) == 1:
            state = _from_format_1(state, sums)
        header, times_us = _read_header(state["header"]), np.asarray(state["times_us"])
        if header.partition >= header.partitions:
            raise ValueError("its partition is not in its topic")
        if times_us.ndim != 1 or times_us.dtype != np.int64:
            raise ValueError("its times are not times")
    except (msgspec.ValidationError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"The record is a damaged sketch record: {error}.") from None
    return SketchRecord(header, sums, times_us)


def _pack(header: Header, sums: PaneSums, times_us: Ints) -> bytes:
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
            "caught_up_age_us": header.caught_up_age_us,
            "unreadable": header.unreadable,
            "quiet": header.quiet,
            "behind": header.behind,
            "rejected": header.rejected,
            "skipped": header.skipped,
            "extras": header.extras,
        },
        "segments": sums.segments,
        "panes": sums.panes,
        "counts": sums.counts,
        "times_us": times_us,
        "sums": sums.sums,
    }
    return b"".join(pack(SKETCH_FORMAT, state))


def _from_format_1(old: State, sums: PaneSums) -> State:
    """It had the latest time of each row, and nothing on when a busy partition was caught up."""
    header = {"quiet": False, "behind": False, "rejected": {}} | old["header"]
    age_us = 0 if header["quiet"] else None if header["behind"] else header["valid_us"] // 2
    shares = -(-sums.counts * SAMPLED_TIMES // max(sums.counts.sum(), SAMPLED_TIMES))
    # A worker held a row's time back to its partition's, which may not have been known yet.
    latest_us = np.maximum(old["latest_us"], sums.panes * header["recipe"]["pane_us"])
    return {
        "header": header
        | {"caught_up_age_us": age_us, "unreadable": False, "skipped": 0, "extras": {}},
        "times_us": np.repeat(latest_us, shares),
    }


def _read_header(stored: State) -> Header:
    recipe = [stored["recipe"][key] for key in ("reference", "pane_us", "time", "segment")]
    place = ("topic", "topic_id", "partitions", "partition", "start", "end", "valid_us")
    news = ("caught_up_age_us", "unreadable", "quiet", "behind", "rejected", "skipped", "extras")
    # The fields go by position, and msgspec checks their types.
    return msgspec.convert([recipe, *(stored[key] for key in place + news)], Header)


def _read_sums(state: State) -> PaneSums:
    segments = msgspec.convert(state["segments"], list[str])
    panes, counts, sums = (np.asarray(state[key]) for key in ("panes", "counts", "sums"))
    rows = (len(segments),)
    columns_fit = all(c.shape == rows and c.dtype == np.int64 for c in (panes, counts))
    if not (columns_fit and sums.shape[:-1] == rows and sums.dtype == np.float64):
        raise ValueError("its arrays do not belong together")
    if not ((counts > 0).all() and np.isfinite(sums).all()):
        raise ValueError("it holds a count or a sum that no events can have")
    return PaneSums(panes, segments, counts, sums)

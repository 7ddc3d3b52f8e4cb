"""JSON events. Each is parsed by itself, so a bad one cannot harm its neighbours."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from driftcr.data.limits import MAX_EVENT_BYTES, MAX_NESTING
from driftcr.data.rows import Reject
from driftcr.data.table import Table
from driftcr.io.payloads.general import BadPayloadError, parse_each, parse_one
from driftcr.io.payloads.nesting import SHORTEST_TOO_DEEP, nested_too_deep
from driftcr.io.payloads.shape import Gatherer, MisfitError, Role, Shape
from driftcr.io.text import decode_text, wide_encoding

_UNPARSED = (msgspec.MsgspecError, ValueError, TypeError, RecursionError)
_ANY_JSON = msgspec.json.Decoder()
_PYTHON_JSON = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) < 400 else float(text)
)
# Events are decoded a run at a time, few enough for their objects to stay in the cache.
_RUN_BYTES = 1 << 16
_MIN_RUN = 16
_ATTEMPTS = 4


def parse_json(payload: bytes) -> dict[str, Any]:
    """One event, as Python and Windows write JSON too: bare NaN, a BOM, other encodings."""
    if nested_too_deep(payload):
        raise BadPayloadError("too_deep", f"it is nested over the limit of {MAX_NESTING} levels")
    try:
        event = _ANY_JSON.decode(payload)
    except _UNPARSED:
        event = _parse_leniently(payload)
    if not isinstance(event, dict):
        raise BadPayloadError("malformed", "it is JSON, but not an object")
    return event


def _nan_to_null(payload: bytes) -> bytes:
    # No string may hold a raw newline, so a "NaN" inside one fails to parse rather than changes.
    return payload.replace(b"NaN", b"null\n")


def _parse_leniently(payload: bytes) -> Any:
    if b"NaN" in payload:
        with suppress(*_UNPARSED):
            return _ANY_JSON.decode(_nan_to_null(payload))
    try:
        encoding = wide_encoding(payload)
        text = payload.decode(encoding) if encoding else decode_text(payload)
        return _PYTHON_JSON.decode(text.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        if payload[:1] == b"\0" and len(payload) >= 5:
            raise BadPayloadError(
                "malformed",
                "it starts with a schema registry's magic byte, so it is not plain JSON; use "
                "--format avro with --schema-registry, or --format MODULE:FUNCTION",
            ) from None
        where = (
            f" (at character {error.pos + 1})" if isinstance(error, json.JSONDecodeError) else ""
        )
        raise BadPayloadError("malformed", f"it is not valid JSON{where}") from None


class JsonEvents:
    """Gives the same values as `parse_each(records, parse_json)` for the wanted names, but faster.

    It decodes by the shape that the stream has shown so far. An event that does not fit is parsed
    the general way, and the shape learns from it.
    """

    def __init__(self, wanted: Sequence[tuple[str, Role]]) -> None:
        self._shape = Shape(wanted)
        self._decoder = msgspec.json.Decoder(self._shape.struct)

    def __call__(self, records: Sequence[bytes | None]) -> Table:
        for _ in range(_ATTEMPTS):
            strangers: list[Mapping[str, Any]] = []
            try:
                return self._decode(records, strangers)
            except MisfitError:
                continue
            finally:
                self._shape.learn(strangers)
                if self._decoder.type is not self._shape.struct:
                    self._decoder = msgspec.json.Decoder(self._shape.struct)
        return parse_each(records, parse_json)

    def _decode(self, records: Sequence[bytes | None], strangers: list[Mapping[str, Any]]) -> Table:
        """Adds to `strangers` the events that had to be parsed the general way."""
        payloads, longest = _without_excess(records)
        gatherer, rejects = Gatherer(self._shape), []
        step = max(_MIN_RUN, _RUN_BYTES // max(longest, 1))
        for start in range(0, len(records), step):
            structs, odd = self._decode_run(payloads[start : start + step])
            outcomes = {at: parse_one(start + at, records[start + at], parse_json) for at in odd}
            events = {at: e for at, e in outcomes.items() if not isinstance(e, Reject)}
            rejects += [outcome for outcome in outcomes.values() if isinstance(outcome, Reject)]
            strangers += events.values()
            for at, event in events.items():
                structs[at] = self._shape.struct_of(event)
            gatherer.add(structs)
        return gatherer.table(rejects)

    def _decode_run(self, payloads: Sequence[bytes]) -> tuple[list[Any], list[int]]:
        """A Struct for each payload, and the places of those that are only stand-ins."""
        structs: list[Any] = []
        odd = []
        remaining: Iterator[bytes] = iter(payloads)
        nan_seen = False
        while True:
            try:
                # What was decoded before an error stays in the list, so we go on from there.
                structs.extend(map(self._decoder.decode, remaining))
            except _UNPARSED:
                at = len(structs)
                if not nan_seen and b"NaN" in payloads[at]:
                    # A producer that writes one bare NaN writes more.
                    remaining, nan_seen = map(_nan_to_null, payloads[at:]), True
                else:
                    odd.append(at)
                    structs.append(self._shape.struct())
            else:
                return structs, odd


def _without_excess(records: Sequence[Any]) -> tuple[Sequence[bytes], int]:
    """The records, and the longest's size. Those for the general path to refuse are emptied."""
    with suppress(TypeError):
        if (longest := max(map(len, records), default=0)) <= SHORTEST_TOO_DEEP:
            return records, longest
    payloads = [
        b"" if r is None or len(r) > MAX_EVENT_BYTES or nested_too_deep(r) else r for r in records
    ]
    return payloads, max(map(len, payloads))

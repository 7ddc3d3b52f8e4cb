"""JSON payloads one at a time, as strictly or as leniently as each needs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from driftcr.data.limits import MAX_NESTING
from driftcr.data.rows import Reject
from driftcr.data.table import Table, events_table
from driftcr.data.types import Ints
from driftcr.io.payloads.frame import split_frame, unframe
from driftcr.io.payloads.parser import BadPayloadError, parse_one
from driftcr.io.text import decode_text

SHORTEST_TOO_DEEP = 2 * MAX_NESTING
UNPARSED = (msgspec.MsgspecError, ValueError, TypeError, RecursionError)
_ANY_JSON = msgspec.json.Decoder()
_PYTHON_JSON = json.JSONDecoder(
    parse_int=lambda text: int(text) if len(text) < 400 else float(text)
)


def parse_all(records: Sequence[bytes | None]) -> Table:
    outcomes = [parse_one(at, record, parse_json) for at, record in enumerate(records)]
    events: list[Any] = [{} if isinstance(outcome, Reject) else outcome for outcome in outcomes]
    return events_table(events, [outcome for outcome in outcomes if isinstance(outcome, Reject)])


def parse_json(payload: bytes) -> dict[str, Any]:
    """One event."""
    event = parse_value(payload)
    if not isinstance(event, dict):
        batch = "; if it is a batch of events, add --unwrap '.'" if isinstance(event, list) else ""
        raise BadPayloadError("malformed", f"it is JSON, but not an object{batch}")
    return event


def parse_value(payload: bytes) -> Any:
    """JSON as Python and Windows write it too: bare NaN, a BOM, other encodings, encoded twice."""
    if nested_too_deep(payload):
        raise BadPayloadError("too_deep", f"it is nested over the limit of {MAX_NESTING} levels")
    try:
        value = _ANY_JSON.decode(payload)
    except UNPARSED:
        value = _parse_leniently(payload)
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        return parse_value(value.encode(errors="backslashreplace"))
    return value


def nan_to_null(payload: bytes) -> bytes:
    # No string may hold a raw newline, so a "NaN" inside one fails to parse rather than changes.
    return payload.replace(b"NaN", b"null\n")


def _parse_leniently(payload: bytes) -> Any:
    if (bare := unframe(payload)) != payload:
        return parse_value(bare)
    if b"NaN" in payload:
        with suppress(*UNPARSED):
            return _ANY_JSON.decode(nan_to_null(payload))
    try:
        return _PYTHON_JSON.decode(decode_text(payload))
    except (ValueError, RecursionError) as error:
        if split_frame(payload):
            raise BadPayloadError(
                "malformed",
                "it starts with a schema registry's magic byte, and no JSON follows; "
                "for Avro or Protobuf, give --schema-registry URL",
            ) from None
        where = (
            f" (at character {error.pos + 1})" if isinstance(error, json.JSONDecodeError) else ""
        )
        raise BadPayloadError("malformed", f"it is not valid JSON{where}") from None


def brackets(data: bytes, opening: bytes, closing: bytes) -> tuple[Ints, Ints]:
    """Where these brackets stand outside strings, and the depth just after each.

    >>> [part.tolist() for part in brackets(b'{"}": {}}', b"{", b"}")]
    [[0, 6, 7, 8], [1, 2, 1, 0]]
    """
    codes = np.frombuffer(data.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    steps = np.zeros(256, np.int8)
    steps[list(opening)], steps[list(closing)] = 1, -1
    in_string = np.logical_xor.accumulate(codes == ord('"'))
    places = np.flatnonzero(steps.astype(bool)[codes] & ~in_string)
    return places, np.cumsum(steps[codes[places]], dtype=np.int64)


def nested_too_deep(payload: bytes) -> bool:
    if len(payload) <= SHORTEST_TOO_DEEP:
        return False
    # Deleting a rare byte is several times quicker than counting it.
    opened = len(payload) - len(payload.replace(b"[", b"").replace(b"{", b""))
    return opened > MAX_NESTING and brackets(payload, b"[{", b"]}")[1].max(initial=0) > MAX_NESTING

"""The five bytes that a schema registry's serializers put before a payload: a zero, and an id."""

import re
from collections.abc import Sequence
from typing import Any

_FRAME = re.compile(rb"\x00.{4}", re.DOTALL)
# UTF-16 would go on with another zero.
_BEFORE_JSON = re.compile(_FRAME.pattern + rb"(?=\s*[{\[][^\x00])", re.DOTALL)


def split_frame(payload: bytes) -> tuple[int, bytes] | None:
    r"""The schema's id and what follows it, if the payload has a frame.

    >>> split_frame(b"\0\0\0\0\7body"), split_frame(b"{}")
    ((7, b'body'), None)
    """
    if frame := _FRAME.match(payload):
        return int.from_bytes(frame[0][1:], signed=True), payload[frame.end() :]
    return None


def unframe(payload: bytes) -> bytes:
    """Without its frame, if JSON follows one: JSON needs no schema."""
    return payload[frame.end() :] if (frame := _BEFORE_JSON.match(payload)) else payload


def unframed(records: Sequence[Any]) -> Sequence[Any]:
    """Only where the stream has frames, so that other streams pay nothing."""
    if not any(isinstance(record, bytes) and _BEFORE_JSON.match(record) for record in records[:2]):
        return records
    return [unframe(record) if isinstance(record, bytes) else record for record in records]

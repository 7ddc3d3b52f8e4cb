"""The brackets of JSON text, found without parsing it."""

import numpy as np

from driftcr.data.limits import MAX_NESTING
from driftcr.data.types import Ints

SHORTEST_TOO_DEEP = 2 * MAX_NESTING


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

"""Payloads read one at a time, by any parser."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from driftcr.data.limits import MAX_EVENT_BYTES, MAX_NESTING
from driftcr.data.rows import Reject
from driftcr.data.table import Table, events_table
from driftcr.data.types import Ints
from driftcr.errors import DriftcrError, InputError, quote

# Gives an event, a list of them, or SKIP.
Parser: TypeAlias = Callable[[bytes], Any]
SKIP = Reject(0, "skipped", "the decoder passed over it")
SHORTEST_TOO_DEEP = 2 * MAX_NESTING


class BadPayloadError(Exception):
    """A parser's reason to reject one payload, and a detail that holds none of its contents."""


class DecoderUnavailableError(DriftcrError):
    """The schema registry cannot be used just now. Decode the same records again later."""


def parse_each(records: Sequence[bytes | None], parse: Parser) -> Table:
    outcomes = [parse_one(at, record, parse) for at, record in enumerate(records)]
    events: list[Any] = [{} if isinstance(outcome, Reject) else outcome for outcome in outcomes]
    return events_table(events, [outcome for outcome in outcomes if isinstance(outcome, Reject)])


def parse_one(position: int, record: bytes | None, parse: Parser) -> Any:
    """What the parser gives, or a Reject."""
    if record is None:
        return Reject(position, "tombstone", "the record has no value")
    if len(record) > MAX_EVENT_BYTES:
        return Reject(position, "too_large", f"it is over the limit of {MAX_EVENT_BYTES:,} bytes")
    try:
        return parse(record)
    except BadPayloadError as error:
        return Reject(position, *error.args)


def tolerant(
    convert: Callable[..., Any], kind: str, *errors: type[Exception]
) -> Callable[..., Any]:
    """A conversion whose failure gives text, so a bad value matters only if its field is used."""
    failures: tuple[type[Exception], ...] = (ValueError, ArithmeticError, *errors)

    def attempt(*arguments: Any) -> Any:
        try:
            return convert(*arguments)
        except failures:
            return f"an invalid {kind}"

    return attempt


def user_parser(path: str) -> Parser:
    """Load a user's `module:function`, from the installed packages or the current folder."""
    module, _, attribute = path.partition(":")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        function: Any = reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise InputError(
            f"Cannot load the format {quote(path)}: {type(error).__name__}: {error}"
        ) from error
    if not callable(function):
        raise InputError(f"The format {quote(path)} is not a function.")

    def parse(payload: bytes) -> Any:
        try:
            event = function(payload)
        except Exception as error:
            # The error's own message may quote the event.
            raise BadPayloadError("malformed", f"{path} raised {type(error).__name__}") from None
        if event is None:
            return SKIP
        if isinstance(event, list):
            return [dict(item) if isinstance(item, Mapping) else item for item in event]
        if not isinstance(event, Mapping):
            raise BadPayloadError("malformed", f"{path} gave {type(event).__name__}, not a dict")
        return dict(event)

    return parse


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

"""What a parser of payloads is, how it fails, and how a user's is loaded."""

import importlib
import sys
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

from driftcr.data.limits import MAX_EVENT_BYTES
from driftcr.data.rows import Reject
from driftcr.errors import DriftcrError, InputError, quote

# Gives an event, a list of them, or SKIP.
Parser: TypeAlias = Callable[[bytes], Any]
SKIP = Reject(0, "skipped", "the decoder passed over it")


class BadPayloadError(Exception):
    """A parser's reason to reject one payload, and a detail that holds none of its contents."""


class DecoderUnavailableError(DriftcrError):
    """The schema registry cannot be used just now. Decode the same records again later."""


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

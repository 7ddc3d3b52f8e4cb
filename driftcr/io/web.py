"""One request to a service that answers in JSON."""

import json
import ssl
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from driftcr.io.deadline import within

_TIMEOUT_S = 5
_MAX_REPLY_BYTES = 16 * 2**20


class NoAnswerError(Exception):
    """The service could not be reached. The message is the cause."""


def ask_json(
    url: str, headers: Mapping[str, str], tls: ssl.SSLContext | None, form: bytes | None = None
) -> tuple[int, dict[str, Any]]:
    """The HTTP status and the reply, which is empty unless it is a JSON object."""
    request = Request(url, form)
    for name, value in headers.items():
        # A redirect may lead to another host.
        request.add_unredirected_header(name, value)

    def ask() -> tuple[int, bytes]:
        try:
            response = urlopen(request, timeout=_TIMEOUT_S, context=tls)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read(_MAX_REPLY_BYTES)

    try:
        # urlopen's limit is for each read, and does not cover looking the name up.
        status, body = within(_TIMEOUT_S, ask)
    except (OSError, HTTPException, ValueError) as error:
        raise NoAnswerError(str(getattr(error, "reason", error))) from None
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    return status, reply if isinstance(reply, dict) else {}

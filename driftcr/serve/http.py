"""A read-only HTTP server that no client can hold up, or make run out of files."""

import gzip
import logging
import os
import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl

from driftcr.errors import InputError

log = logging.getLogger(__name__)

_GZIP_FROM_BYTES = 1024
_WRITE_BYTES = 64 * 1024
# Each connection takes a thread and a file. Scrapers and a team's browsers need far fewer.
_MOST_CONNECTIONS = 64


@dataclass(frozen=True)
class Response:
    """One answer. `headers` add to, or replace, the defaults."""

    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)
    # For a big body that never changes, so that it is compressed once.
    gzipped: bytes | None = None


Query = Mapping[str, str]
Routes = Mapping[str, Callable[[Query], Response]]


class Server:
    """Binds at once, and serves from threads of its own while it is entered."""

    def __init__(self, host: str, port: int, routes: Routes, client_timeout_s: float = 10) -> None:
        host = host.strip("[]")
        shown = f"[{host}]" if ":" in host else host or "0.0.0.0"
        try:
            self._listener = _Listener((host, port), routes, client_timeout_s)
        except (OSError, OverflowError, TypeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot listen on {shown}:{port}: {cause}. "
                "Choose another address with --listen; port 0 picks a free one."
            ) from None
        self.url = f"http://{shown}:{self._listener.server_address[1]}"

    def __enter__(self) -> Self:
        serve = self._listener.serve_forever
        threading.Thread(target=serve, args=(0.1,), name="http", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()


def scrape(text: bytes) -> Response:
    return Response(text, "text/plain; version=0.0.4; charset=utf-8")


def probe(problem: str | None) -> Response:
    if problem is None:
        return Response(b"ok\n")
    return Response(f"{problem}\n".encode(errors="replace"), status=HTTPStatus.SERVICE_UNAVAILABLE)


def _refusal(status: HTTPStatus, **headers: str) -> Response:
    return Response(f"{status.phrase}\n".encode(), status=status, headers=headers)


def _accepts_gzip(header: str) -> bool:
    offers = header.lower().replace(" ", "").split(",")
    return any(re.fullmatch(r"gzip(;q=.*[1-9].*)?", offer[:16]) for offer in offers)


class _Listener(socketserver.ThreadingTCPServer):
    """A thread for each connection, so a slow client holds up nobody, not even a shutdown.

    When all places are taken, the client that has kept us waiting longest gives up its own.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: tuple[str, int], routes: Routes, client_timeout_s: float) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.routes = routes
        self.client_timeout_s = client_timeout_s
        files = os.sysconf("SC_OPEN_MAX")
        self._places = threading.Semaphore(min(_MOST_CONNECTIONS, max(files // 4, 4)))
        # Connections whose turn it is to send or to read, and since when.
        self.awaited: dict[socket.socket, float] = {}
        super().__init__(address, _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        if not self._places.acquire(blocking=False):
            if awaited := self.awaited.copy():
                with suppress(OSError):
                    min(awaited, key=awaited.__getitem__).shutdown(socket.SHUT_RDWR)
            if not self._places.acquire(timeout=0.1):
                raise TimeoutError  # The client stays in the kernel's queue, for the next try.
        try:
            connection, address = super().get_request()
        except OSError:
            self._places.release()
            raise
        self.awaited[connection] = time.monotonic()
        return connection, address

    def close_request(self, request: Any) -> None:
        self.awaited.pop(request, None)
        super().close_request(request)
        self._places.release()

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("An HTTP client went away", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def setup(self) -> None:
        super().setup()
        self.connection.settimeout(self.server.client_timeout_s)

    def version_string(self) -> str:
        return "driftcr"

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: a scrape every few seconds would drown everything else."""

    def do_GET(self) -> None:
        self.server.awaited.pop(self.connection, None)
        path, _, query = self.path.partition("?")
        route = self.server.routes.get(path)
        try:
            asked = dict(parse_qsl(query, keep_blank_values=True, errors="surrogateescape"))
            response = route(asked) if route else _refusal(HTTPStatus.NOT_FOUND)
        except Exception:
            log.exception("Could not answer a request for %s", path)
            response = _refusal(HTTPStatus.INTERNAL_SERVER_ERROR)
        self._send(response)

    def _refuse_change(self) -> None:
        self._send(_refusal(HTTPStatus.METHOD_NOT_ALLOWED, Allow="GET, HEAD"))

    do_HEAD = do_GET  # noqa: N815
    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse_change  # noqa: N815

    def _send(self, response: Response) -> None:
        body = response.body
        headers = {
            "Content-Type": response.content_type,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Vary": "Accept-Encoding",
            **response.headers,
        }
        if len(body) >= _GZIP_FROM_BYTES and _accepts_gzip(self.headers.get("Accept-Encoding", "")):
            body = response.gzipped or gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        self.send_response(response.status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.server.awaited[self.connection] = time.monotonic()
        self.end_headers()
        if self.command != "HEAD":
            # The timeout covers a whole write, so pieces let a slow but live client finish.
            for start in range(0, len(body), _WRITE_BYTES):
                self.wfile.write(body[start : start + _WRITE_BYTES])
                self.server.awaited[self.connection] = time.monotonic()

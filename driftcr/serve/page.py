"""The daemon's read-only page, and the same view of a finished replay as one file."""

import gzip
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cache, partial
from hashlib import sha256
from importlib.metadata import version
from typing import Any
from zlib import crc32

from driftcr.serve.content import (
    Content,
    build_content,
    read_asset,
    render,
    security_policy,
    to_json,
)
from driftcr.serve.history import History
from driftcr.serve.http import Query, Response, Routes
from driftcr.serve.snapshot import Snapshot
from driftcr.serve.status import live_status, replay_status

_SCRIPT = "text/javascript; charset=utf-8"
_ASSETS = {"plotly.min.js": _SCRIPT, "page.js": _SCRIPT, "page.css": "text/css; charset=utf-8"}


def monitor_content(snapshot: Snapshot, history: History, query: Query, overall: bool) -> Content:
    past, now_s = history.past(), time.time()
    points = past.overall if overall else past.recent
    return build_content(snapshot, past, points, live_status(snapshot, now_s), now_s=now_s)


def page_routes(content: Callable[[Query, bool], Content]) -> Routes:
    """The page, the data that refreshes it, and its scripts. All its addresses are relative."""
    return {
        "/": lambda query: _document(content(query, False)),
        "/page/recent.json": lambda query: _refresh(content(query, False)),
        "/page/overall.json": lambda query: _refresh(content(query, True)),
        **{f"/page/{name}": partial(lambda name, _: _asset(name), name) for name in _ASSETS},
    }


def _document(content: Content) -> Response:
    html = render("page.html", content=content, data=to_json(content.data), stamp=_stamp())
    headers = {"Content-Security-Policy": security_policy("'self'", "'self'")}
    body = html.encode(errors="backslashreplace")
    return Response(body, "text/html; charset=utf-8", headers=headers)


def _refresh(content: Content) -> Response:
    return Response(to_json({**vars(content), "stamp": _stamp()}).encode(), "application/json")


@cache
def _stamp() -> str:
    """Changes with the scripts: browsers may keep them for ever, and reload after an upgrade."""
    own = read_asset("page.js") + read_asset("page.css")
    return f"{crc32(own + version('plotly').encode()):08x}"


@cache
def _asset(name: str) -> Response:
    body = read_asset(name)
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(body, _ASSETS[name], headers=headers, gzipped=gzip.compress(body, 6))


def render_report(snapshot: Snapshot, history: History, audit: Mapping[str, Any] | None) -> str:
    """The same input gives the same text. `audit` is an `Audit`'s summary, if there were labels."""
    past = history.past()
    status = replay_status(snapshot, past.alarm_count)
    content = build_content(snapshot, past, past.overall, status, audit=audit)
    scripts = [_inline(name) for name in ("plotly.min.js", "page.js")]
    html = render(
        "report.html",
        content=content,
        data=to_json(content.data),
        style=_inline("page.css"),
        scripts=scripts,
        policy=security_policy(" ".join(map(_policy_name, scripts)), "'none'"),
    )
    return html.encode(errors="backslashreplace").decode()


def _inline(name: str) -> str:
    """An asset as a browser will see it inside an element, which is what it hashes."""
    return read_asset(name).decode().replace("\r\n", "\n").replace("</script", r"<\/script")


def _policy_name(script: str) -> str:
    return f"'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"

"""The daemon's read-only page, and the same view of a finished replay as one file."""

import gzip
import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cache, partial
from hashlib import sha256
from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode
from zlib import crc32

from driftcr.serve.content import RANGES, Content, build_content, render
from driftcr.serve.history import DETAIL, History
from driftcr.serve.http import Query, Response, Routes
from driftcr.serve.scene import Scene
from driftcr.serve.snapshot import Snapshot
from driftcr.serve.wording import spelled
from driftcr.stream.view import WHOLE_STREAM, SegmentView

_SCRIPTS = ("plotly.min.js", "charts.js", "page.js")
_STYLE = "page.css"
# The points of all classes of all segments in a report, which come to about 6 MB.
_REPORT_POINTS = 200_000


def page_routes(content: Callable[[Query, str], Content]) -> Routes:
    """The page, the data that refreshes it, and its scripts. All its addresses are relative."""

    def document(query: Query) -> Response:
        span = query["range"] if query.get("range") in RANGES else "recent"
        shown = content(query, span)
        scripts = _SCRIPTS if shown.data else _SCRIPTS[1:]
        data = _to_json(shown.data)
        html = render("page.html", content=shown, data=data, scripts=scripts, stamp=_stamp(shown))
        headers = {"Content-Security-Policy": _policy("'self'", "'self'")}
        status = HTTPStatus.OK if shown.found else HTTPStatus.NOT_FOUND
        return Response(html.encode(), "text/html; charset=utf-8", status, headers)

    def refresh(span: str, query: Query) -> Response:
        shown = content(query, span)
        update = {**_update(shown), "stamp": _stamp(shown)}
        return Response(_to_json(update).encode(), "application/json")

    return {
        "/": document,
        **{f"/page/{span}.json": partial(refresh, span) for span in RANGES},
        **{f"/page/{name}": partial(lambda n, _: _asset(n), name) for name in (*_SCRIPTS, _STYLE)},
    }


def scenes(snapshot: Snapshot, history: History, now_s: float | None) -> dict[str, Scene]:
    """Every segment by its name in an address, those that have expired included."""
    past = history.past()
    names = {*past.series, *(episode.began.segment for episode in past.ended)}
    views = {name: SegmentView(name) for name in sorted(names)}
    views |= {view.name: view for view in snapshot.stream.segments}
    return {spelled(name): Scene(snapshot, past, view, now_s) for name, view in views.items()}


def render_report(snapshot: Snapshot, history: History, audit: Mapping[str, Any] | None) -> str:
    """The same input gives the same text. `audit` is an `Audit`'s summary, if there were labels."""

    def link(segment: str) -> str:
        return "#" if segment == WHOLE_STREAM else f"#{urlencode({'segment': spelled(segment)})}"

    segments = scenes(snapshot, history, None)
    content = build_content(segments.pop(WHOLE_STREAM), link, audit=audit)
    most = min(_REPORT_POINTS // max(len(segments) * len(content.data["charts"]), 1), DETAIL)
    views = [
        [name, _update(build_content(scene, link, most_points=max(most, 12)))]
        for name, scene in segments.items()
    ]
    scripts = [_inline(name) for name in _SCRIPTS]
    hashes = (b64encode(sha256(script.encode()).digest()).decode() for script in scripts)
    return render(
        "report.html",
        content=content,
        data=_to_json(content.data),
        segments=_to_json(views),
        style=_inline(_STYLE),
        scripts=scripts,
        policy=_policy(" ".join(f"'sha256-{digest}'" for digest in hashes), "'none'"),
    )


def _update(content: Content) -> dict[str, Any]:
    return {"title": content.title, "html": content.html, "data": content.data}


def _stamp(content: Content) -> str:
    """Changes with the scripts that a page needs, and the browser then loads it anew."""
    return f"{_checksum():08x}{'c' if content.data else ''}"


@cache
def _checksum() -> int:
    own = b"".join(map(_read_asset, (*_SCRIPTS[1:], _STYLE)))
    return crc32(own + version("plotly").encode())


@cache
def _asset(name: str) -> Response:
    body, kind = _read_asset(name), "css" if name == _STYLE else "javascript"
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(
        body, f"text/{kind}; charset=utf-8", HTTPStatus.OK, headers, gzip.compress(body, 6)
    )


def _read_asset(name: str) -> bytes:
    if name == "plotly.min.js":
        return files("plotly").joinpath("package_data", name).read_bytes()
    return files("driftcr.serve").joinpath("assets", name).read_bytes()


def _inline(name: str) -> str:
    """An asset as a browser will see it inside an element, which is what it hashes."""
    return _read_asset(name).decode().replace("\r\n", "\n").replace("</script", r"<\/script")


def _policy(script_source: str, connect_source: str) -> str:
    """Only our scripts run, and nothing is fetched from elsewhere. Plotly needs inline styles."""
    return (
        f"default-src 'none'; script-src {script_source}; connect-src {connect_source}; "
        "style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )


def _to_json(value: object) -> str:
    """JSON that is safe inside a script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")

"""What one port serves of one monitor or of many. `?monitor=` and `&segment=` choose among them."""

from collections.abc import Callable, Mapping
from html import escape
from http import HTTPStatus
from typing import Protocol
from urllib.parse import urlencode

from driftcr.serve.content import Content
from driftcr.serve.history import History
from driftcr.serve.http import Query, Response, Routes, probe, scrape
from driftcr.serve.metrics import render_metrics
from driftcr.serve.page import monitor_content, page_routes
from driftcr.serve.snapshot import Snapshot


class Running(Protocol):
    """A monitor, as HTTP threads see it."""

    @property
    def history(self) -> History: ...

    def snapshot(self) -> Snapshot: ...

    def readiness_problem(self) -> str | None: ...


class Site:
    """`monitors` gives the present ones by name: each is running, or is the reason why not.

    `healthy` gives the process's problem in words, or None. `/` is the overview of a `fleet`, and
    otherwise the page of the only monitor.
    """

    def __init__(
        self,
        monitors: Callable[[], Mapping[str, Running | str]],
        healthy: Callable[[], str | None],
        *,
        fleet: bool,
    ) -> None:
        self._monitors = monitors
        self._healthy = healthy
        self._fleet = fleet

    def routes(self) -> Routes:
        return {
            "/metrics": self._metrics,
            "/healthz": lambda _: probe(self._healthy()),
            "/readyz": self._ready,
            **page_routes(self._content),
        }

    def _metrics(self, _: Query) -> Response:
        monitors = self._monitors()
        snapshots = [each.snapshot() for each in monitors.values() if not isinstance(each, str)]
        failed = [name for name, each in monitors.items() if isinstance(each, str)]
        return scrape(render_metrics(*snapshots, failed=failed))

    def _ready(self, query: Query) -> Response:
        """A fleet is ready while any monitor is, or one fault would take all out of service."""
        problems = {
            name: each if isinstance(each, str) else each.readiness_problem()
            for name, each in self._monitors().items()
            if query.get("monitor", name) == name
        }
        if not problems:
            return Response(b"There is no such monitor.\n", status=HTTPStatus.NOT_FOUND)
        if not self._fleet or "monitor" in query:
            return probe(*problems.values())
        listed = "\n".join(f"{name}: {problem or 'ok'}" for name, problem in problems.items())
        if all(problems.values()):
            return probe(listed)
        return Response(f"{listed}\n".encode(errors="replace"))

    def _content(self, query: Query, overall: bool) -> Content:
        monitors = self._monitors()
        chosen = monitors.get(query.get("monitor", "" if self._fleet else next(iter(monitors))))
        if chosen is None or isinstance(chosen, str):
            links = (f'<p><a href="?{urlencode({"monitor": n})}">{escape(n)}</a>' for n in monitors)
            return Content("driftcr", f'<div id="all">{"".join(links)}</div>', {"charts": {}})
        return monitor_content(chosen.snapshot(), chosen.history, query, overall)

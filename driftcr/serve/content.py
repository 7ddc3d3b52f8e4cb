"""The view that the page and the report share: its text as HTML, and its charts as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from driftcr.data.times import time_at
from driftcr.serve import wording
from driftcr.serve.causes import FIELD_CHANCE
from driftcr.serve.charts import chart_data, evenly, place, score_charts
from driftcr.serve.episodes import Episode
from driftcr.serve.history import DETAIL
from driftcr.serve.scene import Scene, Share, prominence
from driftcr.serve.scores import score_cards
from driftcr.serve.series import Points, scores_in
from driftcr.serve.status import live_status, replay_status
from driftcr.stream.view import WHOLE_STREAM

if TYPE_CHECKING:
    from jinja2 import Environment

# What a phone can draw. The other classes get a row each.
MAX_CHARTS = 32
# The panes that each range goes back. With the default pane: an hour, a day, and all.
RANGES = {"recent": 360, "longer": 8640, "overall": None}


@dataclass(frozen=True)
class Content:
    """`html` has an empty element for each chart in `data`, which is empty where none can be."""

    title: str
    html: str
    data: dict[str, Any]
    found: bool = True


def build_content(
    scene: Scene,
    link: Callable[[str], str],
    *,
    span: str = "overall",
    most_points: int = DETAIL,
    fleet: bool = False,
    audit: Mapping[str, Any] | None = None,
) -> Content:
    """`link` gives the address of a segment, and `span` is one of the `RANGES`."""
    snapshot, past = scene.snapshot, scene.past
    firing, ended = _alarms(scene)
    if scene.now_s is None:
        status = replay_status(scene, len(firing) + len(ended), len(firing), audit)
    else:
        status = live_status(scene, scene.now_s)
    charted, listed = _split_classes(list(scene.shares.values()))
    points = evenly(_within(scene, RANGES[span]), most_points, past.spans(scene.name))
    doubted = points[~points["trusted"]]
    worst = doubted["time"][doubted["misfit"].argmax()] if len(doubted) else None
    lead = scene.shifts[0] if scene.shifts else None
    # Once the onset has left the window, the window says it all.
    newest = scene.newest if lead and not lead.began.by_labels else None
    newest = newest if newest and newest.since.length < snapshot.settings.window else None
    # A classifier is mostly there to find the rare class.
    scored = int(snapshot.reference.solver.shares.argmin()) if scores_in(points) else None
    html = render(
        "monitor.html",
        scene=scene,
        snapshot=snapshot,
        link=link,
        fleet=fleet,
        span=span,
        status=status,
        audit=audit,
        charted=charted,
        listed=listed,
        scored_class=None if scored is None else snapshot.reference.classes[scored],
        has_points=bool(len(points)),
        has_truth=bool(np.isfinite(points["truth"]).any()),
        firing=firing,
        ended=ended,
        worst=None if worst is None else time_at(worst, timed=snapshot.settings.timed),
        lead=lead,
        newest=newest,
        contributions=scene.contributions(lead) if lead else [],
    )
    classes = [(number, share.name) for number, share in charted]
    episodes = past.episodes_of(scene.name)
    data = chart_data(points, classes, episodes, newest, timed=snapshot.settings.timed)
    for number, name in classes if len(points) else ():
        own = [limit.value for limit in snapshot.settings.limits if limit.subject == name]
        data["charts"][f"class-{number}"]["thresholds"] = own
    if scored is not None:
        data["charts"] |= score_charts(points, scored)
    names = [snapshot.name] if scene.whole else [wording.segment_title(scene.name), snapshot.name]
    return Content(" \N{MIDDLE DOT} ".join([status[0].title, *names]), html, data)


def _alarms(scene: Scene) -> tuple[list[Episode], list[Episode]]:
    """The whole stream lists those of its segments too. The newest to end comes first."""
    firing = [episode for each in (scene, *scene.segments) for episode in each.firing]
    ended = [s for s in reversed(scene.past.ended) if scene.whole or s.began.segment == scene.name]
    return firing, ended


def _within(scene: Scene, panes: int | None) -> Points:
    """The segment's points during the whole stream's last `panes` estimates."""
    points, whole = scene.points, scene.past.series.get(WHOLE_STREAM)
    if panes is None or whole is None:
        return points
    start = whole["time"][np.argmax(whole["serial"] > whole["serial"][-1] - panes)]
    return points[min(int(np.searchsorted(points["time"], start)), max(len(points) - 2, 0)) :]


def _split_classes(shares: list[Share]) -> tuple[list[tuple[int, Share]], list[Share]]:
    """The numbered classes that get a chart, those in alarm first; and the rest."""
    ranked = sorted(enumerate(shares), key=lambda pair: (not pair[1].firing, -(pair[1].ratio or 0)))
    alarmed = [pair for pair in ranked[:MAX_CHARTS] if pair[1].firing]
    alarmed.sort(key=lambda pair: prominence(pair[1]), reverse=True)
    quiet = sorted(ranked[len(alarmed) : MAX_CHARTS], key=lambda pair: pair[0])
    return alarmed + quiet, [share for _, share in ranked[MAX_CHARTS:]]


def render(template: str, **values: object) -> str:
    return wording.spelled(_templates().get_template(template).render(values))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("driftcr.serve", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # Every function of `wording` is a filter.
    for name, function in vars(wording).items():
        if getattr(function, "__module__", None) == wording.__name__:
            environment.filters[name] = function
    environment.filters["place"] = place
    environment.globals.update(
        score_cards=score_cards, FIELD_CHANCE=FIELD_CHANCE, WHOLE_STREAM=WHOLE_STREAM
    )
    return environment

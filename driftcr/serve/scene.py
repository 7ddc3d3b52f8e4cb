"""One segment, or the whole stream, with all that is known of it now and from before."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftcr.data.times import tick, time_at
from driftcr.data.types import Floats
from driftcr.model.estimate import too_wide
from driftcr.monitor.newest import Newest
from driftcr.serve.causes import Contribution, MovedField, contributions, moved_fields
from driftcr.serve.episodes import Episode
from driftcr.serve.history import Past
from driftcr.serve.series import Points, Sample, extended, point_type
from driftcr.serve.snapshot import Snapshot
from driftcr.stream.view import WHOLE_STREAM, SegmentView, alarm_key

_MOST_FIELDS = 8
_FRESH_S = 60


@dataclass(frozen=True)
class Share:
    """One class at its newest, and over the `window`. What is not defined is None."""

    name: str
    ratio: float | None
    lower: float | None
    upper: float | None
    window: float | None
    baseline: float | None
    firing: bool

    @property
    def change(self) -> float | None:
        return None if self.ratio is None or self.baseline is None else self.ratio - self.baseline


@dataclass(frozen=True)
class Scene:
    """`now_s` is None in a report, which has no present."""

    snapshot: Snapshot
    past: Past
    view: SegmentView
    now_s: float | None

    @property
    def name(self) -> str:
        return self.view.name

    @property
    def whole(self) -> bool:
        return self.name == WHOLE_STREAM

    @cached_property
    def segments(self) -> list["Scene"]:
        """The whole stream's, those in alarm first, then by how far their mix has moved."""

        def rank(scene: Scene) -> tuple[bool, float, int]:
            moved = abs(scene.most_moved.change or 0) if scene.most_moved else 0
            return bool(scene.firing), moved, scene.view.window_events

        views = self.snapshot.stream.segments[1:] if self.whole else ()
        return sorted((replace(self, view=view) for view in views), key=rank, reverse=True)

    @cached_property
    def firing(self) -> list[Episode]:
        """The snapshot says which alarms are on; the history may be a moment ahead or behind."""
        own = (alarm for alarm in self.snapshot.stream.firing if alarm.segment == self.name)
        return [self.past.firing.get(alarm_key(alarm)) or Episode(alarm) for alarm in own]

    @cached_property
    def points(self) -> Points:
        """The history, up to the present estimate."""
        classes, settings = self.snapshot.reference.classes, self.snapshot.settings
        points = self.past.series.get(self.name)
        current = self.past.classes == tuple(classes) and self.past.timed == settings.timed
        if points is None or not current:
            points = np.zeros(0, point_type(len(classes)))
        estimate = self.view.estimate
        if estimate and (not len(points) or tick(estimate.time) > points["time"][-1]):
            return extended(
                points, [Sample(estimate, self.view.baseline)], classes, settings.window
            )
        return points

    @cached_property
    def newest(self) -> Newest | None:
        """The newest shares that are known, however long ago the events stopped."""
        if (kept := self.past.newest.get(self.name)) is not None:
            return kept
        if (now := self.view.estimate) is not None:
            return Newest(
                now.ratios, now.lower, now.upper, now.events, None, now.time or 0, None, now.trusted
            )
        if not len(self.points):
            return None
        last, classes = self.points[-1], self.snapshot.reference.classes
        ratios, lower, upper = (
            {
                name: float(share)
                for name, share in zip(classes, last[line], strict=True)
                if share >= 0
            }
            for line in ("ratio", "lower", "upper")
        )
        time = time_at(last["time"], timed=self.past.timed)
        return Newest(
            ratios, lower, upper, int(last["events"]), None, time, None, bool(last["trusted"])
        )

    @cached_property
    def shares(self) -> dict[str, Share]:
        newest, estimate = self.newest, self.view.estimate
        alarmed = {episode.began.class_name for episode in self.firing}
        ratios, lower, upper = (newest.ratios, newest.lower, newest.upper) if newest else ({},) * 3
        window, baseline = estimate.ratios if estimate else {}, self.view.baseline or {}
        return {
            c: Share(
                c,
                ratios.get(c),
                lower.get(c),
                upper.get(c),
                window.get(c),
                baseline.get(c),
                c in alarmed,
            )
            for c in self.snapshot.reference.classes
        }

    @cached_property
    def most_moved(self) -> Share | None:
        return max(self.shares.values(), key=prominence) if self.newest else None

    @property
    def trusted(self) -> bool | None:
        """Of the newest shares and their window."""
        return self.newest.trusted if self.newest else None

    @property
    def too_wide(self) -> list[str]:
        return too_wide(self.newest.lower, self.newest.upper) if self.newest else []

    @property
    def stale(self) -> bool:
        """Whether the newest shares are from a while ago."""
        settings, last_s = self.snapshot.settings, self.snapshot.health.last_event_s
        if self.view.estimate is None or self.now_s is None or last_s is None:
            return self.view.estimate is None
        return self.now_s - last_s > _FRESH_S + (settings.pane / 1e6 if settings.timed else 0)

    @cached_property
    def fields(self) -> list[MovedField]:
        """Over the window; their changes, since they last changed."""
        if self.view.estimate is None:
            return [field for episode in self.firing for field in episode.fields]
        over_window = self._fields(None)
        newest = self._newest_fields or over_window
        return [new if new.changes else old for new, old in zip(newest, over_window, strict=True)]

    @property
    def field_recovered(self) -> bool:
        """Whether the field that moved most is as it should be in the newest events."""
        return bool(
            self._newest_fields and self.fields[0].changes and not self._newest_fields[0].changes
        )

    def contributions(self, episode: Episode) -> list[Contribution]:
        """The segments behind an alarm of the whole stream on a class."""
        classes, name = self.snapshot.reference.classes, episode.began.class_name
        if not self.segments or name not in classes or not len(self.points):
            return []
        series = {scene.name: scene.points for scene in (self, *self.segments) if len(scene.points)}
        times = episode.span[0], int(self.points["time"][-1]), self.snapshot.settings.window
        return contributions(series, classes.index(name), *times, self.past.spans(self.name))

    @cached_property
    def _newest_fields(self) -> list[MovedField]:
        newest = self.past.newest.get(self.name)
        if newest is None or newest.fingerprint != self.snapshot.reference.fingerprint:
            return []
        return self._fields(newest.sketch) if self.view.estimate else []

    def _fields(self, sketch: tuple[int, Floats] | None) -> list[MovedField]:
        assert self.view.estimate is not None
        sample = Sample(self.view.estimate, self.view.baseline, self.view.sums)
        snapshot = self.snapshot
        return moved_fields(snapshot.reference, snapshot.settings, sample, _MOST_FIELDS, sketch)


def prominence(share: Share) -> tuple[bool, float, float, float]:
    """A class in alarm, then the biggest change. Of two classes, the rarer one is the news."""
    change = share.change or 0
    return share.firing, round(abs(change), 6), -(share.baseline or 0), change

"""What the page and the report remember: each segment's estimates, and the episodes of alarm."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import Struct

from driftcr.data.times import Time, tick
from driftcr.model.reference import Reference
from driftcr.monitor.newest import Newest
from driftcr.serve.causes import MovedField, contributions, leading, moved_fields
from driftcr.serve.episodes import Episode, figure_of
from driftcr.serve.series import (
    Columns,
    Points,
    Sample,
    extended,
    point_type,
    points_from,
    points_state,
    thinned,
    with_classes,
)
from driftcr.stream.settings import Settings
from driftcr.stream.view import WHOLE_STREAM, Alarm, AlarmKey, alarm_key

# The whole stream's newest points, all of which are kept. A year of panes adds twice as many.
DETAIL = 720
# Ended alarms that are kept of the whole stream, and again of all segments together.
EPISODES = 200
# Segments share this much memory, down to the least detail that still makes a chart.
_SEGMENT_BYTES, _LEAST_DETAIL = 6_000_000, 12
# A report shows all its time evenly, so it needs this many times the detail to choose from.
_REPORT_DETAIL = 8


@dataclass(frozen=True)
class Past:
    """The history at one moment. Nothing in it is changed afterwards."""

    classes: tuple[str, ...] = ()
    timed: bool = False
    series: Mapping[str, Points] = field(default_factory=dict)
    # Each in the order of their starts.
    firing: Mapping[AlarmKey, Episode] = field(default_factory=dict)
    ended: tuple[Episode, ...] = ()
    # Ended alarms that no longer fit.
    forgotten: int = 0
    newest: Mapping[str, Newest] = field(default_factory=dict)

    @property
    def episodes(self) -> list[Episode]:
        return [*self.ended, *self.firing.values()]

    def spans(self, segment: str) -> list[tuple[int, int]]:
        """When any alarm of the segment was on, on the present clock."""
        return [episode.span for episode in self.episodes_of(segment)]

    def episodes_of(self, segment: str) -> list[Episode]:
        own = (episode for episode in self.episodes if episode.began.segment == segment)
        return [episode for episode in own if isinstance(episode.began.time, int) != self.timed]


class HistoryState(Struct):
    classes: tuple[str, ...]
    timed: bool
    series: dict[str, Columns]
    episodes: list[Episode]
    forgotten: int
    newest: dict[str, Newest]


class History:
    """The loop writes, by replacing the `Past`, and any thread reads. A report keeps all alarms."""

    def __init__(self, *, report: bool = False) -> None:
        self._report = report
        self._past = Past()
        self._thinned_to: dict[str, int] = {}

    def past(self) -> Past:
        return self._past

    def record(
        self,
        reference: Reference,
        settings: Settings,
        samples: Iterable[Sample] = (),
        alarms: Iterable[Alarm] = (),
        now_s: float | None = None,
    ) -> None:
        """Note estimates, and alarms that began or ended, each in time order."""
        by_segment = defaultdict(list)
        for sample in samples:
            by_segment[sample.estimate.segment or WHOLE_STREAM].append(sample)
        past = self._following(tuple(reference.classes), settings.timed)
        series = dict(past.series)
        for name, own in by_segment.items():
            # Taken out and put back, so that the longest silent come first.
            old = series.pop(name, np.zeros(0, point_type(len(past.classes))))
            series[name] = extended(old, own, past.classes, settings.window)
        firing, ended = _after(past.firing, alarms, now_s)
        firing = {key: _with_peak(s, by_segment, reference, settings) for key, s in firing.items()}
        past = replace(past, series=series, firing=firing)
        ended = [
            _with_contributions(_with_peak(s, by_segment, reference, settings), past, settings)
            for s in ended
        ]
        if ended:
            past = self._with_ended(past, ended)
        self._past = self._bounded(past, settings)

    def record_truth(
        self,
        segment: str,
        times: Sequence[Time],
        shares: Mapping[str, Sequence[float]],
        window: int,
    ) -> None:
        """Add the true shares of windows that ended at these times, and of those between."""
        past, ends = self._past, np.array([tick(time) for time in times])
        if (points := past.series.get(segment)) is None:
            return
        after = np.minimum(np.searchsorted(ends, points["time"]), len(ends) - 1)
        early = ends[after] - points["time"]
        between = (early > 0) & (np.diff(ends, prepend=ends[0])[after] == window)
        known, points = (early == 0) | between, points.copy()
        for column, name in enumerate(past.classes):
            if name in shares:
                points["truth"][known, column] = np.interp(
                    points["time"][known], ends, shares[name]
                )
        self._past = replace(past, series={**past.series, segment: points})

    def record_examples(self, alarm: Alarm, examples: Sequence[str]) -> None:
        def given(episode: Episode) -> Episode:
            return replace(episode, examples=tuple(examples)) if episode.began is alarm else episode

        self._change_episodes(given)

    def record_newest(self, newest: Mapping[str, Newest]) -> None:
        """Replace what is known of the events since alarms' onsets."""
        firing = dict(self._past.firing)
        for key, episode in firing.items():
            began, sign, found = episode.began, episode.direction, newest.get(key[0])
            if found and began.kind == "shift" and began.class_name in found.since.ratios:
                share = found.since.ratios[began.class_name or ""]
                evidence = sign * (share - began.baseline) * found.since.events**0.5
                if not began.by_labels and evidence > (episode.held or (0, 0))[1]:
                    firing[key] = replace(episode, held=(share, evidence))
        self._past = replace(self._past, newest=newest, firing=firing)

    def record_fields(self, alarm: Alarm, fields: Sequence[MovedField]) -> None:
        """A misfit's fields since its onset. Their score rises for as long as the break lasts."""

        def told(episode: Episode) -> Episode:
            best = max((field.score for field in episode.fields if field.changes), default=0)
            better = episode.began == alarm and fields and fields[0].score >= best
            return replace(episode, fields=tuple(fields)) if better else episode

        self._change_episodes(told)

    def _change_episodes(self, change: Callable[[Episode], Episode]) -> None:
        firing = {key: change(episode) for key, episode in self._past.firing.items()}
        self._past = replace(self._past, firing=firing, ended=tuple(map(change, self._past.ended)))

    def to_state(self) -> HistoryState:
        past = self._past
        series = {name: points_state(points) for name, points in past.series.items()}
        newest = dict(past.newest)
        return HistoryState(past.classes, past.timed, series, past.episodes, past.forgotten, newest)

    def restore(self, state: HistoryState) -> None:
        episodes = state.episodes
        self._past = Past(
            state.classes,
            state.timed,
            {name: points_from(points) for name, points in state.series.items()},
            {alarm_key(episode.began): episode for episode in episodes if episode.ended is None},
            tuple(episode for episode in episodes if episode.ended is not None),
            state.forgotten,
            state.newest,
        )

    def _following(self, classes: tuple[str, ...], timed: bool) -> Past:
        """The past, as far as it holds under this reference and on this clock."""
        past = self._past
        if (classes, timed) == (past.classes, past.timed):
            return past
        kept = past.series if timed == past.timed else {}
        series = {name: with_classes(own, past.classes, classes) for name, own in kept.items()}
        return replace(past, classes=classes, timed=timed, series=series, newest={})

    def _with_ended(self, past: Past, ended: list[Episode]) -> Past:
        episodes = [*past.ended, *ended]
        if self._report:
            return replace(past, ended=tuple(episodes))
        # Counted apart, so that a storm in the segments cannot push out the whole stream's.
        whole = [at for at, episode in enumerate(episodes) if episode.began.segment == WHOLE_STREAM]
        rest = [at for at, episode in enumerate(episodes) if episode.began.segment != WHOLE_STREAM]
        kept = tuple(episodes[at] for at in sorted(whole[-EPISODES:] + rest[-EPISODES:]))
        return replace(past, ended=kept, forgotten=past.forgotten + len(episodes) - len(kept))

    def _bounded(self, past: Past, settings: Settings) -> Past:
        # Beside the limit, there are the pool of the rest and the whole stream.
        names = [name for name in past.series if name != WHOLE_STREAM]
        gone = set(names[: -settings.max_segments - 1])
        series = {name: points for name, points in past.series.items() if name not in gone}
        size = max((points.itemsize for points in past.series.values()), default=1)
        each = _SEGMENT_BYTES // (3 * size * max(len(names), 1))
        sizes = {name: self._thinned_to.get(name, 0) for name in series}
        for name, points in series.items():
            detail = DETAIL if name == WHOLE_STREAM else min(max(each, _LEAST_DETAIL), DETAIL)
            detail *= _REPORT_DETAIL if self._report else 1
            if len(points) > min(max(sizes[name], detail) + detail // 4, 4 * detail):
                series[name] = thinned(points, detail, past.spans(name))
                sizes[name] = len(series[name])
        self._thinned_to = sizes
        return replace(past, series=series)


def _after(
    firing: Mapping[AlarmKey, Episode], alarms: Iterable[Alarm], now_s: float | None
) -> tuple[dict[AlarmKey, Episode], list[Episode]]:
    """The episodes that are on after these alarms, and those that they ended."""
    still, ended = dict(firing), []
    for alarm in alarms:
        if (episode := still.pop(alarm_key(alarm), None)) is not None:
            ended.append(replace(episode, ended=alarm.time, ended_s=now_s))
        if alarm.firing:
            still[alarm_key(alarm)] = Episode(alarm, now_s)
    return still, ended


def _with_peak(
    episode: Episode, samples: Mapping[str, list[Sample]], reference: Reference, settings: Settings
) -> Episode:
    own = samples.get(episode.began.segment, [])
    start, end = (bisect_left(own, at, key=lambda s: tick(s.estimate.time)) for at in episode.span)
    values = [(f.value, s) for s in own[start:end] if (f := figure_of(s.estimate, episode.began))]
    if not values:
        return episode
    value, worst = max(values, key=lambda pair: episode.direction * pair[0])
    if not episode.passed_by(value):
        return episode
    if episode.began.kind == "misfit" and not any(field.changes for field in episode.fields):
        episode = replace(episode, fields=tuple(moved_fields(reference, settings, worst, 3)))
    return replace(episode, peak=value, peak_at=tick(worst.estimate.time))


def _with_contributions(episode: Episode, past: Past, settings: Settings) -> Episode:
    name = episode.began.class_name
    whole = episode.began.segment == WHOLE_STREAM
    if not (whole and episode.on_share) or name not in past.classes or episode.peak is None:
        return episode
    times = episode.span[0], episode.peak_at, settings.window
    parts = contributions(past.series, past.classes.index(name), *times, past.spans(WHOLE_STREAM))
    return replace(episode, contributions=tuple(leading(parts)))

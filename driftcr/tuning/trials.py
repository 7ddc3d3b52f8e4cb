"""Options tried on a history, and judged by the stretches on which they would have paged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from driftcr.alarms.engine import AlarmEngine
from driftcr.data.types import Bools, Floats, Ints
from driftcr.errors import InputError
from driftcr.stream.durations import (
    DAY_US,
    HOUR_US,
    MINUTE_US,
    SECOND_US,
    format_duration,
    measure,
    parse_duration,
)
from driftcr.stream.panes import sum_rows
from driftcr.stream.segments import WHOLE_INDEX, Closed, Segments
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm, SegmentView
from driftcr.stream.window import Windows
from driftcr.tuning.traffic import Traffic


class Lengths(NamedTuple):
    window: int
    pane: int


class Paged(NamedTuple):
    """The stretches of one kind that had an alarm, and all of them."""

    paged: int
    of: int


# Round windows, each with its pane.
_TIMES = (
    "10s/1s 1m/5s 5m/10s 15m/1m 30m/2m 1h/5m 2h/10m 3h/15m 6h/30m 12h/1h "
    "1d/2h 2d/4h 3d/6h 7d/12h 14d/1d 28d/2d 84d/7d"
)
_ROWS = [
    Lengths(lead * 10**power, lead * 10 ** (power - 1))
    for power in range(2, 8)
    for lead in (1, 2, 5)
]
# A window worth trying holds this many events, and the history from 12 to 500 of it.
_FEWEST_EVENTS, _FEWEST_WINDOWS, _MOST_WINDOWS = 50, 12, 500
_WINDOWS_TRIED = 4
# Half the default. It hears as much on real streams, and an alarm on a lasting move ends sooner.
_MEMORY_WINDOWS = 30
# False-alarm budgets, in windows. The first is that of the first round.
_BUDGETS = (100, 20, 1000)
# The history is judged in about this many stretches. One is far from usual at 3 robust deviations
# and 5 points, and calm within 1.5 deviations or the default tolerance.
_STRETCHES = 60
_FAR, _FAR_POINTS, _CALM, _CALM_POINTS = 3.0, 0.05, 1.5, 0.02
# Paging on one calm stretch in twenty is as bad as missing a quarter of the far ones.
_COST_OF_CALM = 5.0
# A season wins a near tie: without it, a cycle that has been found will page sooner or later.
_FOR_SEASON = 0.05


@dataclass(frozen=True)
class Trial:
    options: dict[str, Any]
    settings: Settings
    pages: int
    in_alarm: float
    smallest_move: float
    far: Paged
    calm: Paged
    # Of the segments, and how many of them it could watch.
    segments: int
    watched: int

    @property
    def merit(self) -> float:
        """The share of incidents heard, less the cost of needless pages.

        A short history holds few incidents, so the smallest visible move stands in for three.
        """
        heard = (self.far.paged + 3 * (1 - self.smallest_move)) / (self.far.of + 3)
        needless = self.calm.paged / max(self.calm.of, 1)
        heard *= (1 + self.watched) / (1 + self.segments)
        # A loose budget costs pages even if this history was too short to show them.
        budget = self.settings.window / self.settings.false_alarm_every
        return heard - _COST_OF_CALM * needless - budget + _FOR_SEASON * bool(self.settings.season)


class Tuner:
    """`given` are the monitor's options as the user gave them: those that are set stay."""

    def __init__(self, traffic: Traffic, given: Mapping[str, Any], season: int | None) -> None:
        self._traffic, self._season = traffic, season
        self._given = {key: value for key, value in given.items() if value is not None}
        self._panes: dict[tuple[int, int], tuple[Closed, list[str | None], Ints, Floats]] = {}
        self._lengths = self._lengths_to_try()
        round_windows = [window for window, _ in self._ladder()]
        fitting = (
            n
            for n in round_windows
            if n * _STRETCHES >= traffic.span and traffic.events_in(n) >= _FEWEST_EVENTS
        )
        self.stretch = next(fitting, round_windows[-1])
        self._numbers, self._far, self._calm = self._judge_stretches()

    def run(self, progress: Callable[[float], None]) -> list[Trial]:
        """Every trial, the best first. Other budgets are tried only on the best two."""
        seasons = dict.fromkeys([None, self._season])
        first = list(product(self._lengths, ("learn", "recent"), seasons))
        trials: dict[str, Trial] = {}

        def attempt(options: dict[str, Any]) -> None:
            if (key := repr(options)) not in trials:
                trials[key] = self._try(options)
            progress(min(len(trials) / (len(first) + 2 * len(_BUDGETS[1:])), 1))

        for lengths, baseline, season in first:
            learned = self._given.get("baseline", baseline) in ("learn", "recent")
            if season is None or (learned and lengths.window < season):
                attempt(self._options(lengths, baseline, season, _BUDGETS[0]))
        for best, budget in product(_ranked(trials)[:2], _BUDGETS[1:]):
            lengths = Lengths(best.settings.window, best.settings.pane)
            attempt(self._options(lengths, best.options["baseline"], best.settings.season, budget))
        return _ranked(trials)

    def _ladder(self) -> list[Lengths]:
        if not self._traffic.timed:
            return _ROWS
        grain = self._traffic.grain
        pairs = [
            [measure("window", part)[0] for part in pair.split("/")] for pair in _TIMES.split()
        ]
        return [
            Lengths(window, max(pane, grain))
            for window, pane in pairs
            if window % max(pane, grain) == 0
        ]

    def _lengths_to_try(self) -> list[Lengths]:
        traffic, given = self._traffic, self._given
        if "window" in given or "pane" in given:
            stated = Settings.resolve(timed=traffic.timed, **given)
            if "window" in given:
                usual = dict(self._ladder()).get(stated.window, stated.pane)
                return [Lengths(stated.window, stated.pane if "pane" in given else usual)]
            ladder = [
                Lengths(window, stated.pane)
                for window, _ in self._ladder()
                if window % stated.pane == 0
            ]
        else:
            ladder = self._ladder()
        short = [pair for pair in ladder if pair.window * _FEWEST_WINDOWS <= traffic.span]
        full = [pair for pair in short if traffic.events_in(pair.window) >= _FEWEST_EVENTS]
        if not full and short and traffic.events_in(short[-1].window) >= _FEWEST_EVENTS / 2:
            full = short[-1:]
        if not full:
            raise InputError(
                f"The history is too short to tune on: it needs {_FEWEST_WINDOWS} windows of "
                f"{_FEWEST_EVENTS // 2} events each, and has {len(traffic.times):,} events at "
                f"{len(np.unique(traffic.times)):,} different times."
            )
        full = [pair for pair in full if pair.window * _MOST_WINDOWS >= traffic.span] or full[-1:]
        picks = np.unique(np.linspace(0, len(full) - 1, _WINDOWS_TRIED).round().astype(int))
        return [full[at] for at in picks]

    def _options(
        self, tried: Lengths, baseline: object, season: int | None, budget: int
    ) -> dict[str, Any]:
        traffic, (window, pane) = self._traffic, tried
        windows = int(np.clip(traffic.span // window // 4, 3, 15))
        lengths = {"pane": pane, "window": window, "false_alarm_every": budget * window}
        if traffic.timed:
            # Nobody says "once in 5000 minutes".
            unit = next((u for u in (DAY_US, HOUR_US) if 3 * u <= budget * window), 1)
            lengths["false_alarm_every"] = -(-budget * window // unit) * unit
        if "season" in self._given:
            season = measure("season", self._given["season"])[0]
        lengths["warm_up"] = windows * window
        if season:
            lengths |= {"season": season, "warm_up": -(-lengths["warm_up"] // season) * season}
        elif self._given.get("baseline", baseline) == "recent":
            lengths["memory"] = _MEMORY_WINDOWS * window
        if traffic.timed and traffic.lateness:
            units = (u for u in (DAY_US, HOUR_US, MINUTE_US) if u <= traffic.lateness)
            unit = next(units, 30 * SECOND_US)
            lengths["grace"] = -(-traffic.lateness // unit) * unit
        texts = {key: format_duration(length, traffic.timed) for key, length in lengths.items()}
        chosen = {
            key: text if traffic.timed else parse_duration(text) for key, text in texts.items()
        }
        return chosen | {"baseline": baseline} | self._given

    def _judge_stretches(self) -> tuple[Ints, Bools, Bools]:
        numbers, counts, shares = self._traffic.shares(self.stretch)
        known = counts >= min(np.median(counts), _FEWEST_EVENTS) / 2
        numbers, counts, shares = numbers[known], counts[known], shares[known]
        # What comes every day or week is usual at that time.
        slots = numbers * self.stretch % (self._season or 1)
        usual = np.zeros_like(shares)
        for slot in np.unique(slots):
            usual[slots == slot] = np.median(shares[slots == slot], axis=0)
        moves = np.abs(shares - usual)
        sampling = np.sqrt(usual * (1 - usual) / np.maximum(counts, 1)[:, None])
        deviation = np.maximum(1.4826 * np.median(moves, axis=0), sampling)
        points = np.minimum(_FAR_POINTS, np.maximum(usual, _CALM_POINTS))
        far = (moves > np.maximum(_FAR * deviation, points)).any(axis=1)
        calm = (moves <= np.maximum(_CALM * deviation, _CALM_POINTS)).all(axis=1)
        return numbers, far, calm & ~far

    def _closed(self, settings: Settings) -> tuple[Closed, list[str | None], Ints, Floats]:
        """The history's panes and windows, which trials with the same lengths share."""
        if (key := (settings.pane, settings.window)) not in self._panes:
            traffic, segments = self._traffic, Segments(settings)
            embedding = traffic.reference.embedding
            part = sum_rows(embedding, settings, traffic.rows, traffic.times, traffic.segments)
            rows = segments.place(part, segments.ages(part.panes))
            windows = Windows(settings.window_panes, embedding.width).push(rows)
            self._panes = {key: (rows, segments.names, *windows)}
        return self._panes[key]

    def _try(self, options: dict[str, Any]) -> Trial:
        """Segments are counted, not run: that would cost many times as much."""
        traffic = self._traffic
        settings = Settings.resolve(timed=traffic.timed, **options)
        rows, names, counts, sums = self._closed(settings)
        sizes = np.bincount(rows.indexes, counts) / np.bincount(rows.indexes)
        whole = rows.indexes == WHOLE_INDEX
        rows, counts, sums = rows.take(whole), counts[whole], sums[whole]
        segments = len(names) - 1
        # With segments, the whole stream has half of the budget.
        running = replace(
            settings, false_alarm_every=settings.false_alarm_every * (1 + bool(segments))
        )
        engine = AlarmEngine(traffic.reference, running)
        alarms = [a for a in engine.step(rows, names[:1], counts, sums)[0] if a.kind != "limit"]
        blank = SegmentView("", int(counts[-1]))
        (view,) = engine.describe([blank], [WHOLE_INDEX], int(rows.panes[-1]))
        on = _in_alarm(alarms, settings, rows.panes)
        armed = (
            rows.panes > engine.armed_pane[WHOLE_INDEX]
            if not view.warming_up
            else np.zeros(len(on), bool)
        )
        stretches = ((rows.panes + 1) * settings.pane - 1) // self.stretch
        paged, watched = (np.isin(self._numbers, stretches[which]) for which in (on, armed))
        calm = self._calm & watched
        far = self._far & watched
        return Trial(
            options,
            settings,
            pages=int((np.diff(on.astype(int), prepend=0) > 0).sum()),
            in_alarm=float(on.sum() / max(armed.sum(), 1)),
            smallest_move=min(view.usually_detectable.values(), default=1.0),
            far=Paged(int((paged & far).sum()), int(far.sum())),
            calm=Paged(int((paged & calm).sum()), int(calm.sum())),
            segments=segments,
            watched=int((sizes[1:] >= settings.min_events).sum()),
        )


def _ranked(trials: Mapping[str, Trial]) -> list[Trial]:
    """The best first. Of two that are about as good, the one that promises fewer false alarms."""
    return sorted(
        trials.values(), key=lambda t: (-round(t.merit, 2), -t.settings.false_alarm_every)
    )


def _in_alarm(alarms: list[Alarm], settings: Settings, panes: Ints) -> Bools:
    """Whether any alarm was on as each of these panes ended."""
    changes = np.zeros(len(panes))
    at = np.searchsorted(panes, [settings.pane_ending(alarm.time) for alarm in alarms])
    np.add.at(changes, at, [1 if alarm.firing else -1 for alarm in alarms])
    return np.cumsum(changes) > 0

"""A monitor's options, checked and with their defaults filled in."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any, Literal, TypeAlias

from driftcr.data.classes import class_index
from driftcr.data.events import segment_fields
from driftcr.data.times import EPOCH
from driftcr.data.zones import check_zone
from driftcr.errors import InputError, quote
from driftcr.model.tolerance import Tolerance
from driftcr.stream.durations import DAY_US, HOUR_US, MINUTE_US, SECOND_US, format_duration, measure
from driftcr.stream.options import MonitorOptions

Baseline: TypeAlias = Literal["learn", "recent", "reference"] | dict[str, float]

_LAST_US = (datetime.max.replace(tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)
_MAX_WINDOW_PANES = 100_000
# Shares typed to two places, such as three times 0.33, are accepted and rescaled.
_SHARE_SUM_SLACK = 0.0101


@dataclass(frozen=True)
class Limit:
    class_name: str
    above: bool
    share: float

    @classmethod
    def parse(cls, value: object) -> "Limit":
        """A class's name may itself hold > or <, so the last one counts.

        >>> str(Limit.parse("fraud > 5%")), Limit.parse(">50K<0.1").class_name
        ('fraud>0.05', '>50K')
        """
        found = re.fullmatch(r"(.+)([<>])=?\s*([^<>%]+)(%?)", str(value).strip(), re.DOTALL)
        if not found:
            raise InputError(
                f"limit must be a class, > or <, and a share, as in 'fraud>0.05', not "
                f"{quote(str(value))}. In a shell, put it in quotes."
            )
        name, side, number, percent = found.groups()
        share = _number(number) / (100 if percent else 1)
        if not 0 < share < 1:
            raise InputError(
                f"limit {quote(str(value))} needs a share between 0 and 1, such as 0.05 or 5%."
            )
        return cls(name.strip(), side == ">", share)

    def __str__(self) -> str:
        return f"{self.class_name}{'>' if self.above else '<'}{self.share:.12g}"


@dataclass(frozen=True)
class Settings:
    """Lengths are microseconds if `timed`, and events otherwise."""

    timed: bool
    pane: int
    window: int
    warm_up: int
    memory: int
    grace: int
    season: int | None
    false_alarm_every: int
    segment_expiry: int
    tolerance: Tolerance
    baseline: Baseline
    max_segments: int
    min_events: int
    limits: tuple[Limit, ...] = ()
    time_field: str | None = None
    timezone: str | None = None
    segment_fields: tuple[str, ...] = ()
    # Whether labels may come, and so whether to keep what they will need.
    learns: bool = False
    # Whether labels may be of events that were drawn for review.
    reviewed: bool = False
    label_wait: int = 0
    label_delay: int | None = None
    unlabelled: str | None = None
    sampled_by: str | None = None
    weight: str | None = None
    # The part of the events that is read.
    sample: float = 1.0

    @classmethod
    def resolve(
        cls,
        *,
        timed: bool = False,
        learns: bool = False,
        sample: float = 1.0,
        reviewed: bool = False,
        **keywords: Any,
    ) -> "Settings":
        """Check the `MonitorOptions`. `timed` picks the clock only if no duration does."""
        options = MonitorOptions(**keywords)
        time = options.time
        given, timed = _on_one_clock(timed or time is not None, options)
        if time is not None and not timed:
            raise InputError(
                f"{next(name for name in given if given[name])} counts events, but the time field "
                f"{quote(str(time))} is the clock. Counts and times cannot be mixed: give every "
                "duration a unit (10s, 5m), or leave the time field out."
            )
        lengths = _with_defaults(given, timed)
        fewest = 30 if timed else min(30, lengths["window"])
        settings = cls(
            timed=timed,
            season=lengths.pop("season", None),
            tolerance=Tolerance.parse(options.tolerance),
            baseline=_parse_baseline(options.baseline),
            limits=_parse_limits(options.limit),
            max_segments=_positive("max_segments", options.max_segments, default=256),
            min_events=_positive("min_events", options.min_events, default=fewest),
            time_field=_field_name("time", time),
            timezone=check_zone(options.timezone),
            segment_fields=segment_fields(options.segment),
            learns=learns or "label_delay" in given,
            sample=sample,
            reviewed=reviewed,
            unlabelled=_unlabelled(options),
            sampled_by=_field_name("sampled_by", options.sampled_by),
            weight=_field_name("weight", options.weight),
            **lengths,
        )
        settings._check()
        return settings

    @property
    def window_panes(self) -> int:
        return self.window // self.pane

    def panes_in(self, length: int) -> int:
        """The fewest whole panes that cover a length."""
        return -(-length // self.pane)

    def end_of(self, pane: int) -> datetime | int:
        """When a pane ends, as estimates and alarms give it."""
        end = (pane + 1) * self.pane
        return EPOCH + timedelta(microseconds=min(end, _LAST_US)) if self.timed else end

    def pane_ending(self, time: datetime | int) -> int:
        """The inverse of `end_of`."""
        end = (time - EPOCH) // timedelta(microseconds=1) if isinstance(time, datetime) else time
        return (end - 1) // self.pane

    def check_limits(self, classes: Sequence[str]) -> None:
        for limit in self.limits:
            class_index(limit.class_name, classes, "limit")

    @property
    def segment_field(self) -> str | None:
        return "/".join(self.segment_fields) or None

    def stated_shares(self, classes: Sequence[str]) -> list[float] | None:
        """An explicit baseline in the order of `classes`, or None if there is none."""
        if isinstance(self.baseline, str):
            return None
        for name in self.baseline:
            class_index(name, classes, "baseline")
        total = sum(self.baseline.values())
        return [self.baseline.get(name, 0.0) / total for name in classes]

    def describe(self) -> dict[str, str]:
        """Every option as text."""
        if isinstance(self.baseline, str):
            baseline = str(self.baseline)
        else:
            baseline = ",".join(f"{k}={share:g}" for k, share in sorted(self.baseline.items()))
        return {
            "clock": "time" if self.timed else "rows",
            "time": self.time_field or "none",
            "timezone": self.timezone or "UTC",
            "segment": self.segment_field or "none",
            "pane": self._text(self.pane),
            "window": self._text(self.window),
            "tolerance": str(self.tolerance),
            "false_alarm_every": self._text(self.false_alarm_every),
            "baseline": baseline,
            "memory": self._text(self.memory),
            "limit": ", ".join(map(str, self.limits)) or "none",
            "warm_up": self._text(self.warm_up),
            "season": self._text(self.season) if self.season else "none",
            "grace": self._text(self.grace) if self.timed else "none",
            "max_segments": str(self.max_segments),
            "segment_expiry": self._text(self.segment_expiry),
            "min_events": str(self.min_events),
        } | ({"sample": f"{self.sample:g}"} if self.sample < 1 else {})

    def _text(self, length: int) -> str:
        return format_duration(length, self.timed)

    def _check(self) -> None:
        pane, window = self._text(self.pane), self._text(self.window)
        if self.window % self.pane:
            raise InputError(f"window ({window}) must be a whole number of panes ({pane}).")
        if self.window_panes > _MAX_WINDOW_PANES:
            raise InputError(
                f"A window of {window} holds {self.window_panes:,} panes of {pane}, and the limit "
                f"is {_MAX_WINDOW_PANES:,}. Use a longer pane."
            )
        if self.false_alarm_every < self.pane:
            raise InputError(f"false_alarm_every must be at least one pane ({pane}).")
        if self.segment_expiry < self.window:
            raise InputError(f"segment_expiry must be at least one window ({window}).")
        if not self.timed and self.min_events > self.window:
            raise InputError(f"min_events is more than a window holds ({window}).")
        if self.memory < 2 * self.window:
            raise InputError(f"memory must be at least two windows of {window}.")
        if self.season:
            self._check_season(self.season)

    def _check_season(self, season: int) -> None:
        if self.baseline not in ("learn", "recent"):
            raise InputError(
                "season learns a baseline for each time slot: use baseline 'learn' or 'recent'."
            )
        if season < 2 * self.pane:
            raise InputError(f"season must be at least two panes of {self._text(self.pane)}.")
        if self.warm_up < season:
            raise InputError(
                f"warm_up ({self._text(self.warm_up)}) must cover a whole season "
                f"({self._text(season)}), or some time slots would have no baseline."
            )


def _on_one_clock(timed: bool, options: MonitorOptions) -> tuple[dict[str, int], bool]:
    """The durations that were given, and whether they are times."""
    values = options.durations()
    if isinstance(options.season, str):
        values["season"] = {"day": "1d", "week": "7d"}.get(options.season, options.season)
    measured = {name: measure(name, value) for name, value in values.items()}
    for name, (length, _) in measured.items():
        if length == 0 and name not in ("grace", "label_delay", "warm_up"):
            raise InputError(f"{name} must be more than zero.")
    # Zero is the same on both clocks.
    times = [name for name, (length, is_time) in measured.items() if length and is_time]
    counts = [name for name, (length, is_time) in measured.items() if length and not is_time]
    if "grace" in counts:
        raise InputError("grace must be a time, such as 30s: on a row clock no event is late.")
    if times and counts:
        raise InputError(
            f"{counts[0]} counts events but {times[0]} is a time. A monitor has one clock, so "
            "counts and times cannot be mixed: give every duration a unit (10s, 5m), or none."
        )
    lengths = {name: length for name, (length, _) in measured.items()}
    return lengths, bool(times) or (timed and not counts)


def _with_defaults(given: dict[str, int], timed: bool) -> dict[str, int]:
    pane, window = (10 * SECOND_US, 15 * MINUTE_US) if timed else (100, 5000)
    if "pane" in given:
        pane = given["pane"]
        window = -(-window // pane) * pane
    elif "window" in given:
        pane = _pane_for(given["window"], pane)
    window = given.get("window", window)
    season = given.get("season", 0)
    return {
        "label_wait": given.get("label_delay", 30 * DAY_US if timed else 1000 * window),
        "pane": pane,
        "window": window,
        "warm_up": max(HOUR_US if timed else 0, window, season),
        "memory": max(60 * window, 4 * season),
        "grace": 30 * SECOND_US if timed else 0,
        "false_alarm_every": max(30 * DAY_US if timed else 10_000_000, pane),
        "segment_expiry": max(DAY_US if timed else 1_000_000, 4 * window, 2 * season),
    } | given


def _pane_for(window: int, usual: int) -> int:
    """The usual pane, unless it does not divide the window; then the next shorter that does."""
    fewest = -(-window // usual)
    return next((window // n for n in range(fewest, 100 * fewest) if window % n == 0), usual)


def _unlabelled(options: MonitorOptions) -> str | None:
    if options.unlabelled is None:
        return None
    if options.label_wait is None and options.label_delay is None:
        raise InputError("unlabelled needs label_wait: how long to wait before giving that class.")
    return str(options.unlabelled)


def _field_name(option: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise InputError(f"{option} must be the name of a field, not {quote(str(value))}.")


def _positive(option: str, value: object, default: int) -> int:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{option} must be a whole number above zero, not {quote(str(value))}.")
    return int(value)


def _number(given: str | float) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        return math.nan


def _parse_limits(value: object) -> tuple[Limit, ...]:
    given = () if value is None else value if isinstance(value, list | tuple) else [value]
    # One text may list several. The commas of 0,05 and of a class named >50,000 end no limit.
    all_but_last = re.compile(r"(.+?[<>]=?\s*(?:[\d.]+\s*%|0?\.\d+))\s*,(?=.*[<>])")
    texts = (text for item in given for text in all_but_last.split(str(item)) if text)
    return tuple(dict.fromkeys(map(Limit.parse, texts)))


def _parse_baseline(value: str | Mapping[str, float] | None) -> Baseline:
    if value is None or value == "learn":
        return "learn"
    if value == "recent":
        return "recent"
    if value == "reference":
        return "reference"
    if isinstance(value, Mapping):
        return _shares([(str(name), share) for name, share in value.items()])
    if not isinstance(value, str) or "=" not in value:
        raise InputError(
            "baseline must be 'learn', 'recent', 'reference' or shares such as a=0.7,b=0.3, "
            f"not {quote(str(value))}."
        )
    parts = [part.rpartition("=") for part in value.split(",")]
    return _shares([(name.strip(), share) for name, _, share in parts])


def _shares(pairs: Sequence[tuple[str, str | float]]) -> dict[str, float]:
    shares: dict[str, float] = {}
    for name, given in pairs:
        share = _number(given)
        if not 0 <= share <= 1:
            raise InputError(
                f"baseline gives {quote(name)} the share {quote(str(given))}; "
                "a share is a number from 0 to 1."
            )
        if name in shares:
            raise InputError(f"baseline names {quote(name)} twice.")
        shares[name] = share
    total = sum(shares.values())
    if abs(total - 1) > _SHARE_SUM_SLACK:
        raise InputError(f"baseline's shares must add up to 1, not {total:g}.")
    return shares

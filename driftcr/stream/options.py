"""A monitor's options, declared once, and the durations that most of them are.

Each is a keyword of `Monitor` and of the river detector, and a flag, variable and TOML key of the
commands that it names. `Settings` checks them and fills in their defaults.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np

from driftcr.errors import InputError, quote

_Init = TypeVar("_Init", bound=Callable[..., None])

# The commands that cut a stream into panes, and those of them that also raise alarms.
PANES = "replay tune run sketch"
ALARMS = "replay tune run"
Duration: TypeAlias = int | float | timedelta | str

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

_UNITS_US = {"w": 7 * DAY_US, "d": DAY_US, "h": HOUR_US, "m": MINUTE_US, "s": SECOND_US, "ms": 1000}
_COUNT = re.compile(r"[0-9]{1,18}|[0-9]{1,3}([_,][0-9]{3}){1,5}")
_TIME = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+) ?(ms|[smhdw])")
# Sums of a few of these still fit an int64.
_LONGEST = 10**17


def _option(commands: str, metavar: str, parser: str, help: str) -> Any:
    """`parser` names the function of `driftcr.config.parsers` that reads the option's text."""
    about = {"commands": commands, "metavar": metavar, "parser": parser, "help": help}
    return field(default=None, metadata=about)


def _duration(commands: str, help: str) -> Any:
    return _option(commands, "D", "duration", help)


@dataclass(frozen=True, repr=False)
class MonitorOptions:
    """As the user gave them: None stands for the default."""

    time: str | None = _option(
        f"fit {PANES}", "COL", "text", "The field that holds the event's time."
    )
    time_format: str | None = _option(
        f"fit {PANES}", "FORMAT", "text", "A strptime format, or a unit: s, ms, us, ns or excel."
    )
    segment: str | Sequence[str] | None = _option(
        PANES,
        "COL...",
        "field_names",
        "Also monitor each value of this field. Repeat it to cross fields.",
    )
    pane: Duration | None = _duration(
        PANES, "The step from one estimate to the next. Default: 10s, or 100 events."
    )
    window: Duration | None = _duration(
        PANES, "What each estimate covers. Default: 15m, or 5000 events."
    )
    tolerance: float | str | None = _option(
        f"estimate {ALARMS}",
        "T",
        "tolerance",
        "The smallest change that matters, as 0.02 or 25%. Default: the smaller of those two, and "
        "0.02 for estimate.",
    )
    false_alarm_every: Duration | None = _duration(
        ALARMS, "How rare false alarms must be. Default: 30d, or 10000000 events."
    )
    baseline: str | Mapping[Any, float] | None = _option(
        ALARMS, "learn|recent|reference|a=0.7,b=0.3", "baseline", "The normal mix. Default: learn."
    )
    memory: Duration | None = _duration(
        ALARMS, "How far back the traffic is remembered as normal. Default: 60 windows."
    )
    limit: str | Sequence[str] | None = _option(
        ALARMS, "CLASS>SHARE...", "repeated", "Alarm when a share is past this, as in 'fraud>0.05'."
    )
    warm_up: Duration | None = _duration(
        ALARMS, "How long to learn before alarms are armed. Default: 1h, or one window of events."
    )
    season: Duration | None = _duration(
        ALARMS, "Learn a baseline for each time slot of this cycle, such as 1d or 7d."
    )
    grace: Duration | None = _duration(
        PANES, "How late an event may come. Default: 30s on event or record time."
    )
    min_events: int | None = _option(
        ALARMS, "N", "count", "A window with fewer events gives no estimate."
    )
    max_segments: int | None = _option(
        PANES, "N", "count", "Segments past this many are pooled as __other__."
    )
    segment_expiry: Duration | None = _duration(
        ALARMS, "Forget a segment after this long without events."
    )
    label_wait: Duration | None = _duration(
        "replay run", "How long a label may take. Default: 30d, or 1000 windows of events."
    )
    label_delay: Duration | None = _duration(
        "replay", "Learn from the labels, each this long after its event."
    )
    unlabelled: str | None = _option(
        "replay run", "CLASS", "text", "The class of an event that gets no label in --label-wait."
    )

    def keywords(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(MonitorOptions)}

    def durations(self) -> dict[str, Duration]:
        """Those that were given."""
        names = (e.name for e in fields(MonitorOptions) if e.metadata["parser"] == "duration")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def takes_options(*, but: tuple[str, ...] = ()) -> Callable[[_Init], _Init]:
    """Spell out the `**options` of an `__init__`, for `help`, `inspect` and river's `clone`."""

    def spell_out(init: _Init) -> _Init:
        signature = inspect.signature(init)
        *named, _ = signature.parameters.values()
        named += [
            inspect.Parameter(
                e.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=e.type
            )
            for e in fields(MonitorOptions)
            if e.name not in but
        ]
        init.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        return init

    return spell_out


def parse_duration(text: str) -> int | timedelta:
    """Read a count of events, or a time with its unit.

    >>> parse_duration("500"), parse_duration("0.5s").total_seconds()
    (500, 0.5)
    """
    text = text.strip()
    if _COUNT.fullmatch(text):
        return int(text.replace(",", ""))
    if match := _TIME.fullmatch(text):
        microseconds = round(float(match[1]) * _UNITS_US[match[2]])
        if microseconds <= _LONGEST:
            return timedelta(microseconds=microseconds)
    raise InputError(
        f"{quote(text)} is not a duration. Give a time such as 0.5s, 10s, 5m, 1h or 30d, "
        "or a whole number of events."
    )


def measure(option: str, value: Duration) -> tuple[int, bool]:
    """An option's length in events or microseconds, and whether it is a time."""
    try:
        parsed: object = parse_duration(value) if isinstance(value, str) else value
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    if isinstance(parsed, np.timedelta64):
        # Months, years and NaT have no length, and are refused below.
        exact = np.datetime_data(parsed.dtype)[0] not in ("Y", "M", "generic")
        parsed = parsed.astype("timedelta64[us]").item() if exact else None
    if isinstance(parsed, timedelta):
        length, timed = parsed // timedelta(microseconds=1), True
    elif isinstance(parsed, Real) and not isinstance(parsed, bool) and float(parsed).is_integer():
        length, timed = int(float(parsed)), False
    else:
        raise InputError(
            f"{option} must be a whole number of events, a timedelta or text such as '10s', "
            f"not {quote(str(value))}."
        )
    if not 0 <= length <= _LONGEST:
        raise InputError(f"{option} is {'negative' if length < 0 else 'too long'}.")
    return length, timed


def format_duration(length: int, timed: bool) -> str:
    """Text that `parse_duration` reads back.

    >>> format_duration(90 * SECOND_US, True), format_duration(500, False)
    ('90s', '500')
    """
    if not timed:
        return str(length)
    for unit in ("d", "h", "m"):
        if length and length % _UNITS_US[unit] == 0:
            return f"{length // _UNITS_US[unit]}{unit}"
    return f"{length / SECOND_US:.6f}".rstrip("0").removesuffix(".") + "s"

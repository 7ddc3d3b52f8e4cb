"""Durations: a number of events, or a time with its unit."""

import re
from datetime import timedelta
from numbers import Real
from typing import TypeAlias

import numpy as np

from driftcr.errors import InputError, quote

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

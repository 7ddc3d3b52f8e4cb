"""Time zones: from UTC to a zone's wall clock, both in microseconds since the epoch."""

from bisect import bisect_left
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from driftcr.data.types import Ints
from driftcr.errors import InputError, quote, suggest

_SECOND_US, _DAY_S = 1_000_000, 86_400


def check_zone(given: object) -> str | None:
    """The name of an IANA time zone, or None for UTC."""
    if given is None or (name := str(given)) == "UTC":
        return None
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"timezone must be an IANA name such as Europe/Berlin, not {quote(name)}."
            + suggest(name, sorted(available_timezones()))
        ) from None
    return name


def to_local(times_us: Ints, zone: str | None) -> Ints:
    """What the zone's clocks show at these times.

    >>> to_local(np.array([0]), "Asia/Tokyo") // 3_600_000_000
    array([9])
    """
    if zone is None or not times_us.size:
        return times_us
    days, day_of = np.unique(times_us // (_DAY_S * _SECOND_US), return_inverse=True)
    table = np.array([_day(zone, day) for day in days.tolist()]) * _SECOND_US
    before, change, after = (column[day_of] for column in table.T)
    return np.asarray(times_us + np.where(times_us < change, before, after))


@lru_cache(maxsize=8192)
def _day(zone: str, day: int) -> tuple[int, int, int]:
    """In seconds: the offset as a UTC day begins, when it changes, and the offset as it ends."""

    def offset(second: int) -> int:
        moment = datetime.fromtimestamp(second, ZoneInfo(zone))
        return (moment.utcoffset() or timedelta()) // timedelta(seconds=1)

    seconds = range(day * _DAY_S, (day + 1) * _DAY_S)
    before, after = offset(seconds[0]), offset(seconds[-1])
    same = 0 if before == after else bisect_left(seconds, True, key=lambda s: offset(s) == after)
    return before, seconds[same], after

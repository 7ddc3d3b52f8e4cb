"""Time zones: between UTC and a zone's wall clock, both in microseconds since the epoch."""

from bisect import bisect_left, bisect_right
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from driftcr.data.types import Ints
from driftcr.errors import InputError, quote, suggest

_SECOND_US, _DAY_S = 1_000_000, 86_400
# How many times of a repeated hour are remembered, and how far back a time may simply be late.
_RECENT, _DISORDER_US = 16, 120 * _SECOND_US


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


def from_local(local_us: Ints, zone: str) -> tuple[Ints, Ints]:
    """The first and the last time at which the zone's clocks show these: mostly the same.

    A time that the clocks skip is read as if they had not gone forward yet.
    """
    day = _DAY_S * _SECOND_US
    old, new = (local_us + near - to_local(near, zone) for near in (local_us - day, local_us + day))
    if (old == new).all():
        return old, new
    last = np.where(to_local(new, zone) == local_us, new, old)
    return np.where(to_local(old, zone) == local_us, old, last), last


class Provenance(NamedTuple):
    """Of each row, or of all: its partition, and its record's timestamp if that is not negative."""

    partitions: Ints | int = 0
    written_us: Ints | int = -1


class LocalClock:
    """Reads a stream's times that have no zone.

    As the clocks go back, an hour's times come twice, and only their order tells which is meant.
    So `recent` holds the last such times of each partition, and belongs in a checkpoint.
    """

    def __init__(self, zone: str | None = None) -> None:
        self.zone = check_zone(zone)
        self.recent: dict[int, list[int]] = {}

    def read(self, local_us: Ints, partitions: Ints, written_us: Ints) -> Ints:
        """`written_us` are the records' timestamps, which decide where there is no order yet."""
        assert self.zone is not None
        times, last = from_local(local_us, self.zone)
        twice = np.flatnonzero(times != last)
        about = (each[twice].tolist() for each in (times, last, partitions, written_us))
        times[twice] = list(map(self._choose, *about))
        return times

    def _choose(self, first: int, second: int, partition: int, written: int) -> int:
        half = (second - first) // 2
        recent = self.recent.get(partition, [])
        if not recent or abs(recent[-1] - first) > 4 * half:
            recent, again = [], abs(written - second) < half
        else:
            ordered = sorted(recent)
            low, high = ordered[len(recent) // 4], ordered[3 * len(recent) // 4]
            # The newest that is no outlier, as from one producer's fast clock.
            reached = ordered[bisect_right(ordered, high + 2 * (high - low)) - 1]
            # The nearer of the two. But thin traffic takes long steps forwards, and not back.
            again = reached - first > max(half - 2 * (high - low), _DISORDER_US)
        time = second if again else first
        self.recent[partition] = [*recent[1 - _RECENT :], time]
        return time

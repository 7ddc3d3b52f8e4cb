from datetime import UTC, datetime, timedelta

import pytest

from driftcr.errors import InputError
from driftcr.stream.settings import Settings


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("rows", "100", "5000", "5000", "none", "10000000")),
        ({"time": "at"}, ("time", "10s", "15m", "1h", "30s", "30d")),
        ({"pane": timedelta(minutes=2)}, ("time", "2m", "16m", "1h", "30s", "30d")),
        ({"window": 150, "timed": True}, ("rows", "75", "150", "150", "none", "10000000")),
        ({"season": "week"}, ("time", "10s", "15m", "7d", "30s", "30d")),
    ],
)
def test_defaults_follow_the_clock_and_each_other(options, expected):
    about = Settings.resolve(**options).describe()
    keys = "clock", "pane", "window", "warm_up", "grace", "false_alarm_every"
    assert tuple(about[key] for key in keys) == expected


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"pane": 100, "window": "5m"}, "cannot be mixed"),
        ({"time": "at", "window": 500}, "window counts events, but the time field"),
        ({"time": 3}, "name of a field"),
        ({"pane": 30, "window": 100}, "whole number of panes"),
        ({"pane": 0}, "more than zero"),
        ({"pane": -5}, "negative"),
        ({"pane": "soon"}, "not a duration"),
        ({"pane": 2.5}, "whole number of events"),
        ({"pane": "1ms", "window": "1d"}, "longer pane"),
        ({"grace": 10}, "grace must be a time"),
        ({"season": "1d", "warm_up": "1h"}, "whole season"),
        ({"season": "1d", "baseline": "reference"}, "use baseline 'learn'"),
        ({"baseline": "a=0.5,b=0.2"}, "add up to 1"),
        ({"baseline": "a=0.5,a=0.5"}, "twice"),
        ({"baseline": "lern"}, "must be 'auto', 'learn'"),
        ({"max_segments": 0}, "above zero"),
    ],
)
def test_a_mistake_is_refused_with_the_reason(options, reason):
    with pytest.raises(InputError, match=reason):
        Settings.resolve(**options)


def test_panes_are_aligned_to_the_epoch_on_both_sides_of_it():
    settings = Settings.resolve(pane="1h")
    assert settings.end_of(24) == datetime(1970, 1, 2, 1, tzinfo=UTC)
    assert [settings.pane_ending(settings.end_of(pane)) for pane in (-30, 0, 24)] == [-30, 0, 24]

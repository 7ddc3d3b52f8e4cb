import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import driftcr
from driftcr.errors import InputError
from tests.support.streams import SHIFTED, START, assert_same, estimates, fired, rows


def test_each_estimate_is_that_of_its_window(reference, rng):
    X = np.vstack([rows(rng, 900), rows(rng, 730, SHIFTED)])
    monitor = driftcr.Monitor(reference, pane=100, window=400)
    found = estimates(monitor.update(X) + monitor.flush())
    assert [estimate.time for estimate in found] == list(range(100, 1800, 100))
    for estimate in found:
        direct = reference.estimate(X[max(estimate.time - 400, 0) : estimate.time])
        assert estimate.events == direct.events
        assert estimate.ratios == pytest.approx(direct.ratios, abs=1e-4)


def test_events_may_follow_a_flush(reference, rng):
    monitor = driftcr.Monitor(reference, pane=100, window=200)
    updates = monitor.update(rows(rng, 150)) + monitor.flush() + monitor.update(rows(rng, 150))
    assert [(u.time, u.events) for u in updates] == [(100, 100), (200, 150), (200, 200), (300, 200)]


def test_fields_may_stand_in_for_times_and_segments(reference, rng):
    X, times, places = rows(rng, 600), START + np.arange(600) / 5, ["eu", "us", None] * 200
    table = {f"x{i}": X[:, i] for i in range(4)} | {"at": times, "place": places}
    named = driftcr.Monitor(reference, time="at", segment="place").update(table)
    assert_same(named, driftcr.Monitor(reference).update(X, times, places))
    assert named[0].time == datetime(2026, 1, 1, 0, 0, 10, tzinfo=UTC)
    assert {update.segment for update in named} == {"__all__", "eu", "us", "__missing__"}


def test_bad_events_are_counted_and_left_out(reference, rng):
    X, times = rows(rng, 400), list(START + np.arange(400.0))
    X[3, 0], times[5], times[300] = np.inf, "yesterday", START
    monitor = driftcr.Monitor(reference, pane="10s")
    assert estimates(monitor.update(X, times) + monitor.flush())[-1].events == 397
    assert sorted(monitor.rejected.values()) == [1, 1, 1]
    assert {"bad_time", "late"} < monitor.rejected.keys()


@pytest.mark.parametrize(
    ("options", "arguments", "reason"),
    [
        ({"pane": 10}, {"times": [START] * 3}, "cannot be mixed"),
        ({"pane": timedelta(seconds=5)}, {}, "needs each event's time"),
        ({"pane": "5s"}, {"times": [START]}, "3 rows but 1 times"),
        ({"pane": np.timedelta64(5, "s")}, {"times": np.zeros((3, 1))}, "one column"),
        ({"pane": np.timedelta64("NaT")}, {}, "must be a whole number"),
        ({}, {"segments": "abc"}, "a value for each row"),
        ({"baseline": {"a": 0.5, "d": 0.5}}, {}, "not a class"),
    ],
)
def test_a_wrong_call_is_refused(reference, rng, options, arguments, reason):
    with pytest.raises(InputError, match=reason):
        driftcr.Monitor(reference, **options).update(rows(rng, 3), **arguments)


def test_a_pickled_monitor_carries_on(reference, rng):
    monitor = driftcr.Monitor(reference, window=1000)
    monitor.update(rows(rng, 2050))
    copy, X = pickle.loads(pickle.dumps(monitor)), rows(rng, 1500, SHIFTED)
    updates = monitor.update(X)
    assert fired(updates)
    assert_same(copy.update(X), updates)

from dataclasses import replace

import numpy as np

from driftcr.serve.history import DETAIL, EPISODES, History
from driftcr.storage.records import fingerprint
from driftcr.stream.view import WHOLE_STREAM, Alarm
from tests.support.snapshots import SHIFTED, estimate, record, segment, snapshot
from tests.support.streams import stored, stored_size

ROWS = snapshot(timed=False)


def history_of(times, batch=100):
    history = History()
    for start in range(0, len(times), batch):
        record(history, ROWS, [estimate(time=time) for time in times[start : start + batch]])
    return history


def points(history, name=WHOLE_STREAM):
    return history.past().series[name]


def alarm(time, firing, segment=WHOLE_STREAM):
    return Alarm("shift", firing, "fraud", segment, time, 0.05, 0.2, 0.19, 0.21)


def test_a_long_run_keeps_its_start_and_all_of_its_newest_points():
    times = points(history_of(range(30_000)))["time"].tolist()
    assert (times[0], times[-DETAIL:]) == (0, list(range(30_000 - DETAIL, 30_000)))
    assert len(times) < 2 * DETAIL
    # No gap is wider than a fiftieth of its age.
    assert (np.diff(times) <= np.maximum((30_000 - np.array(times[1:])) / 50, 1)).all()


def test_an_old_incident_is_not_thinned_away():
    history = history_of(range(1001))
    record(history, ROWS, [estimate(SHIFTED, time=1001)], [alarm(1001, True), alarm(1002, False)])
    record(history, ROWS, [estimate(time=time) for time in range(1002, 10_000)])
    assert 1001 in points(history)["time"]
    assert 1003 not in points(history)["time"]


def test_a_clock_that_starts_again_starts_the_lines_again():
    assert points(history_of([1, 2, 5, 3], batch=1))["time"].tolist() == [1, 2, 3]
    history = record(history_of([1, 2]), snapshot(), [estimate()])
    assert len(points(history)) == 1


def test_a_new_reference_keeps_the_lines_of_the_classes_that_remain():
    mix = {"abuse": 0.25, "fraud": 0.75}
    other = snapshot(segment(ratios=mix, usual=mix), timed=False)
    history = record(history_of([1]), other, [estimate(mix, time=2)])
    np.testing.assert_allclose(points(history)["ratio"], [[np.nan, 0.05], [0.25, 0.75]])


def test_a_time_without_estimates_ends_a_stretch():
    first, second, third = points(history_of([1, 2, 3 + ROWS.settings.window]))["stretch"]
    assert first == second != third


def test_a_storm_in_the_segments_is_bounded_and_spares_the_whole_streams_alarms():
    storm = [alarm(4 + n, on, f"s{n}") for n in range(3 * EPISODES) for on in (True, False)]
    past = record(History(), ROWS, [], [alarm(1, True), alarm(2, False), *storm]).past()
    assert (past.ended[0].began.time, past.ended[0].ended) == (1, 2)
    assert (len(past.ended), past.forgotten) == (EPISODES + 1, 2 * EPISODES)


def test_ever_new_segments_of_many_classes_stay_within_a_bounded_size():
    mix = {f"c{n}": 1 / 26 for n in range(26)}
    shown = snapshot(segment(ratios=mix, usual=mix), timed=False)
    history, one = History(), estimate(mix)
    for name in range(300):
        record(history, shown, [replace(one, time=time, segment=str(name)) for time in range(60)])
    assert len(history.past().series) == shown.settings.max_segments + 1
    assert stored_size(history.to_state()) < 6_000_000


def test_an_alarm_that_fires_across_a_restart_is_kept_when_it_clears():
    before = record(history_of([1]), ROWS, [estimate(SHIFTED, time=2)], [alarm(2, True)], 50.0)
    after = History()
    after.restore(stored(before.to_state()))
    assert fingerprint(after.to_state()) == fingerprint(before.to_state())
    [episode] = record(after, ROWS, [], [alarm(9, False)], 70.0).past().episodes
    assert (episode.span, episode.began_s, episode.ended_s, episode.peak) == ((2, 9), 50, 70, 0.2)

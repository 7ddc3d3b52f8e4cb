"""The watermark, and what it drops."""

import numpy as np
import pytest

from driftcr.stream.panes import sum_rows
from tests.support.streams import START, assert_same, estimates, events, rows, stored_size, tracker

YEAR = 365 * 86_400
OPTIONS = {"pane": "10s", "window": "1m", "grace": "20s"}


def run(reference, X, seconds, batch=None, now_us=None, **options):
    subject, updates = tracker(reference, **OPTIONS | options), []
    for start in range(0, len(X), batch or len(X)):
        part = slice(start, start + (batch or len(X)))
        subject.add(events(reference, X[part], seconds[part]), now_us=now_us)
        updates += subject.advance()
    return subject, updates + subject.flush()


def second(estimate):
    return estimate.time.timestamp() - START


@pytest.mark.parametrize(("behind", "late"), [(20, 0), (29, 0), (31, 1), (50 * YEAR, 1)])
def test_an_event_is_late_once_its_pane_has_ended_by_the_grace(reference, rng, behind, late):
    seconds = np.arange(200.0)
    seconds[130] = 129 - behind
    subject, _ = run(reference, rows(rng, 200), seconds)
    assert subject.dropped == {"late": late, "future": 0}
    assert subject.view().events == 200 - late


@pytest.mark.parametrize("where", [[0], [3], [150], [299], range(100, 120), range(2, 300, 5)])
@pytest.mark.parametrize("batch", [7, None])
def test_far_future_events_are_counted_and_change_nothing(reference, rng, where, batch):
    X, seconds = rows(rng, 300), np.arange(300.0)
    _, expected = run(reference, np.delete(X, where, axis=0), np.delete(seconds, where))
    seconds[list(where)] += 70 * YEAR
    subject, updates = run(reference, X, seconds, batch)
    assert_same(updates, expected)
    assert subject.dropped == {"late": 0, "future": len(where)}
    assert subject.view().events == 300 - len(where)


def test_an_event_a_little_ahead_waits_for_its_pane(reference, rng):
    seconds = np.arange(600.0)
    seconds[[50, 60]] = 455, 2000
    subject, updates = run(reference, rows(rng, 600), seconds)
    assert subject.dropped == {"late": 0, "future": 0}
    counts = {second(estimate): estimate.events for estimate in updates}
    assert (counts[450], counts[460], max(counts)) == (60, 61, 600)


def test_a_far_past_first_event_does_not_shorten_the_warm_up(reference, rng):
    seconds = np.arange(1000) / 10
    seconds[0] -= 50 * YEAR
    subject, updates = run(reference, rows(rng, 1000), seconds, warm_up="2m")
    assert [second(estimate) for estimate in updates] == list(range(10, 110, 10))
    assert subject.view().segments[0].warming_up


def test_the_wall_clock_refuses_any_number_of_future_events(reference, rng):
    seconds = np.arange(500.0)
    seconds[200:400] += 3600
    subject, _ = run(reference, rows(rng, 500), seconds, now_us=(START + 500) * 10**6)
    assert subject.dropped == {"late": 0, "future": 200}


@pytest.mark.parametrize(
    ("before", "ahead", "batch"), [(0, 5 * 3600, 50), (0, 5 * 3600, 1000), (100, 280, 50)]
)
def test_a_fast_clock_does_not_make_events_on_time_late(reference, rng, before, ahead, batch):
    seconds = np.arange(700) / 100
    seconds[before : before + 100] += ahead
    subject, updates = run(reference, rows(rng, 700), seconds, batch, (START + 7) * 10**6)
    assert subject.dropped["late"] == 0
    assert (second(updates[-1]), updates[-1].events) == (10, 600)


def test_one_early_event_does_not_close_a_long_pane(reference, rng):
    seconds = 10.0 * np.arange(360)
    seconds[100] = 3700
    subject, _ = run(reference, rows(rng, 360), seconds, 50, pane="1h", window="1h")
    assert subject.dropped == {"late": 0, "future": 0}


def test_a_stream_in_local_time_survives_a_gap(reference, rng):
    subject, ahead = tracker(reference, **OPTIONS), 5 * 3600
    for now in (0, 86_400):
        batch = events(reference, rows(rng, 100), now + ahead + np.arange(100))
        subject.add(batch, now_us=(START + now + 100) * 10**6)
        subject.advance()
    assert subject.view().events == 200


def test_a_long_gap_empties_the_window_and_gives_no_estimates(reference, rng):
    seconds = np.arange(2000) / 10 + 100 * YEAR * (np.arange(2000) >= 1000)
    subject, updates = run(reference, rows(rng, 2000), seconds, pane="0.5s", min_events=1)
    assert [estimate.events for estimate in updates] == 2 * [
        min(5 * panes, 600) for panes in range(1, 201)
    ]
    assert subject.dropped == {"late": 0, "future": 0}


@pytest.mark.parametrize("every", [45, 1800, 86_400])
def test_a_sparse_stream_loses_nothing(reference, rng, every):
    subject, updates = run(reference, rows(rng, 60), every * np.arange(60), min_events=1)
    assert len(updates) == subject.view().events == 60


def test_a_thin_window_gives_no_estimate(reference, rng):
    subject, updates = run(reference, rows(rng, 100), 3.0 * np.arange(100))
    assert updates == []
    assert subject.view().segments[0].estimate is None


@pytest.mark.parametrize("summed", [False, True])
def test_a_backlog_out_of_step_gives_what_live_reading_does(reference, rng, summed):
    X, seconds = rows(rng, 3000), np.arange(3000) / 5 + rng.uniform(0, 15, 3000)
    places = rng.choice(["eu", "us"], 3000)
    batches = [np.arange(3000)[p::3][at : at + 50] for at in range(0, 1000, 50) for p in range(3)]

    def read(order, summed):
        subject, updates = tracker(reference, **OPTIONS), []
        for batch in order:
            part, partition = (
                events(reference, X[batch], seconds[batch], places[batch]),
                batch[0] % 3,
            )
            if summed:
                sums = sum_rows(
                    reference, subject.settings, part.rows, part.times_us, part.segments
                )
                subject.add_sums(sums, partition=partition)
            else:
                subject.add(part, partition=partition)
            updates += subject.advance(range(3))
        assert subject.view().events == 3000
        return updates + subject.flush()

    assert_same(read(sorted(batches, key=lambda batch: batch[0] % 3), summed), read(batches, False))


def test_a_silent_partition_holds_time_back_until_it_is_idle(reference, rng):
    subject = tracker(reference, **OPTIONS)
    subject.add(events(reference, rows(rng, 100), np.arange(100)))
    assert subject.advance([0, 1]) == []
    assert second(subject.advance([0, 1], idle=[1])[-1]) == 70
    subject.add(events(reference, rows(rng, 2), [65, 75]), partition=1)
    assert subject.dropped["late"] == 1
    assert second(subject.advance([0, 1], [0, 1], (START + 125) * 10**6)[-1]) == 100
    assert subject.advance([0, 1], [0, 1], (START + YEAR) * 10**6) == []
    assert subject.view().segments[0].window_events == 0


def test_a_partition_far_ahead_is_named_for_pausing(reference, rng):
    subject = tracker(reference, **OPTIONS)
    subject.add(events(reference, rows(rng, 20), np.arange(20)), partition=1)
    for start, expected in ((0, []), (3000, [0])):
        subject.add(events(reference, rows(rng, 3000), 10 * (start + np.arange(3000))))
        subject.advance([0, 1])
        assert subject.ahead() == expected
    subject.advance([0, 1], idle=[1], estimates=False)
    assert subject.ahead() == []


def test_the_view_can_include_the_open_panes(reference, rng):
    subject, X = tracker(reference, **OPTIONS), rows(rng, 1000)
    subject.add(events(reference, X, np.arange(1000) / 10, ["eu"] * 950 + ["us"] * 50))
    closed = estimates(subject.advance())[-1]
    assert_same([subject.view().segments[0].estimate], [closed])
    view = subject.view(include_open=True)
    assert (view.events, view.last_event_us) == (1000, round((START + 99.9) * 10**6))
    assert_same([segment.estimate for segment in view.segments], subject.flush()[-3:])


def test_the_state_does_not_grow_with_the_events(reference, rng):
    subject, sizes = tracker(reference, **OPTIONS, segment_expiry="2m", max_segments=8), []
    for start in range(0, 12_000, 2000):
        seconds = start + np.arange(2000)
        subject.add(events(reference, rows(rng, 2000), seconds, seconds // 7))
        subject.advance(estimates=False)
        sizes.append(stored_size(subject.to_state()))
    assert max(sizes[2:]) < 1.1 * sizes[1]

"""The first few of `benchmarks.clocks`' schedules."""

import pytest

from tests.support.schedules import FLUSH_S, READERS, Schedule, play


@pytest.mark.parametrize("reader", READERS)
def test_no_punctual_event_is_lost_and_results_keep_up(reader):
    schedules = [s for s in map(Schedule.draw, range(40)) if s.per_second >= 2]
    for schedule in [
        s for s in schedules if s.partitions <= 24 and s.dating in ("record", "field")
    ]:
        outcome = play(schedule, reader)
        assert outcome.lost == 0, schedule
        # While a batch of wrong times comes in, nothing says that a pane has ended.
        batch_s = schedule.batch / schedule.per_second
        assert outcome.excess_s <= 5 + batch_s + FLUSH_S * (reader == "merger"), schedule


@pytest.mark.parametrize(
    ("reader", "seed"),
    [("daemon", 255), ("merger", 480), ("file", 1465), ("file", 1745), ("file", 1923)],
)
def test_wrong_clocks_that_are_the_majority_for_a_while_lose_nothing(reader, seed):
    assert play(Schedule.draw(seed), reader).lost == 0

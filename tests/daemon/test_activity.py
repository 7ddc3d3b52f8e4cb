"""Which partitions the panes stop waiting for."""

import pytest

from driftcr.daemon.intake import Activity
from driftcr.io.source import SourceStatus
from driftcr.stream.settings import Settings

CAUGHT_UP = SourceStatus(True, (0, 1), frozenset({0, 1}))


def idle_by_second(busy_seconds, seconds):
    """Partition 0 has events in the busy seconds, and partition 1 never."""
    activity, idle = Activity(Settings.resolve(timed=True, grace="5s")), []
    for second in range(seconds):
        activity.observe(CAUGHT_UP, [0] if second in busy_seconds else [], second)
        idle.append(activity.idle_partitions)
    return idle


def test_a_partition_is_idle_after_the_grace_period():
    assert idle_by_second(range(10), 10) == [set()] * 5 + [{1}] * 5


@pytest.mark.parametrize("silence", [4, 20])
def test_every_partition_is_waited_for_again_when_a_silence_ends(silence):
    idle = idle_by_second(range(silence, 99), silence + 10)
    assert idle[silence:] == [set()] * 5 + [{1}] * 5


def test_a_trickle_does_not_hold_the_panes_open():
    for gap in range(1, 12):
        idle = idle_by_second(range(0, 60, gap), 60)
        assert all(any(1 in each for each in idle[at : at + 6]) for at in range(5, 54))

"""The merger's rules, on records made by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from driftcr.daemon.intake import Activity
from driftcr.io.decode import DecoderUnavailableError
from driftcr.io.source import Chunk, SourceStatus
from driftcr.scaleout.merge import SketchIntake
from driftcr.scaleout.sketch_record import SKETCH_FORMAT, Recipe, encode
from driftcr.storage.container import pack
from driftcr.stream.settings import Settings
from driftcr.stream.tracker import Tracker
from tests.support.sketches import header, sums

SECOND = 1_000_000


class Merger:
    def __init__(self, reference, *, to_end=False):
        settings = Settings.resolve(timed=True, segment="shop", grace="0s")
        self.recipe, self._width = Recipe.of(reference, settings), reference.embedding.width
        self.build_intake = lambda: SketchIntake(reference, settings, to_end=to_end)
        self.intake, self.tracker = self.build_intake(), Tracker(reference, settings)

    def record(self, panes=(), **fields):
        return encode(header(**{"recipe": self.recipe} | fields), sums(panes, self._width))

    def take(self, records, sink=0, written_s=0):
        stamps = np.full(len(records), written_s * SECOND)
        chunk = Chunk(records, range(len(records)), sink, stamps)
        return self.intake.take(chunk, self.tracker, 10**6 * SECOND)

    def hear(self, panes=(), written_s=0, **fields):
        self.take(self.record(panes, **fields), fields.get("partition", 0), written_s)

    def advance(self, later_s=0, lag=None):
        activity, lag = Activity(self.tracker.settings), lag or {0: 0, 1: 0}
        caught_up = frozenset(p for p in lag if not lag[p])
        activity.observe(SourceStatus(True, (0, 1), caught_up, lag=lag), (), 0)
        progress = self.intake.progress(activity, (10**6 + later_s) * SECOND)
        self.tracker.advance(progress.partitions, progress.idle, progress.idle_until_us)
        return progress

    def restart(self):
        state = json.loads(json.dumps(self.intake.to_state()))
        self.intake = self.build_intake()
        self.intake.restore(state)

    @property
    def closed_events(self):
        return self.tracker.view().segments[0].window_events


@pytest.fixture
def merger(payments_reference):
    return Merger(payments_reference)


def test_panes_wait_for_a_partition_that_has_not_reported(merger):
    merger.hear([1, 2, 3], end=150)
    merger.advance()
    assert merger.closed_events == 0
    merger.hear(partition=1, idle=True)
    merger.advance()
    assert merger.closed_events == 100


def test_a_dead_workers_idle_partition_holds_the_panes_open_again(merger):
    merger.hear(partition=1, idle=True)
    merger.hear([1, 2, 3], end=150, written_s=13)
    merger.advance()
    merger.hear([1, 2], partition=1, end=100, written_s=20)
    merger.advance()
    assert merger.closed_events == 100
    assert merger.tracker.dropped["late"] == 0


def test_the_first_partition_to_end_a_silence_does_not_make_the_others_late(merger):
    merger.hear(idle=True, written_s=100)
    merger.hear(partition=1, idle=True, written_s=100)
    merger.hear([1, 2, 3], end=150, written_s=101)
    assert merger.advance().idle == set()
    merger.hear([1, 2], partition=1, end=100, written_s=102)
    assert merger.tracker.dropped["late"] == 0


def test_a_trickle_on_one_partition_does_not_hold_the_panes_open(merger):
    waited_for = []
    for second in range(100, 200):
        merger.hear(idle=second % 2 == 0, written_s=second)
        merger.hear(partition=1, idle=True, written_s=second)
        waited_for.append(1 not in merger.advance().idle)
    assert 0 < sum(waited_for) <= 60


@pytest.mark.parametrize(("written_s", "until_us"), [(15, 100 * SECOND), (900, None)])
def test_only_a_live_stream_is_carried_through_silence(merger, written_s, until_us):
    merger.hear([1], end=50, written_s=written_s)
    merger.restart()
    merger.hear(start=50, end=50, idle=True, written_s=100)
    merger.hear(partition=1, idle=True, written_s=105)
    assert merger.advance().idle_until_us == until_us


def test_offsets_that_are_sketched_again_are_not_counted_again(merger, caplog):
    merger.hear([1, 2], end=100, rejected={"malformed": 2})
    merger.restart()
    merger.hear([1], end=50, rejected={"malformed": 2})
    merger.hear([3], start=100, end=150)
    assert merger.tracker.view().events == 150
    rejected = merger.intake.upstream().rejected
    assert (rejected["repeated_sketch"], rejected["malformed"]) == (50, 2)
    assert "offsets before 100 are counted" in caplog.text


def test_a_gap_is_reported(merger, caplog):
    merger.hear([1], end=50)
    merger.hear([2], start=80, end=130)
    assert merger.tracker.view().events == 100
    assert merger.intake.upstream().incidents["sketch_missing"] == 1
    assert "Offsets 50 to 79 of events, partition 0" in caplog.text


def test_a_recreated_topic_starts_its_offsets_and_partitions_again(merger):
    merger.hear([1], end=50)
    merger.hear(partition=1)
    merger.hear([2], end=50, topic_id="second", partitions=1, written_s=1)
    assert merger.tracker.view().events == 100
    assert list(merger.advance().partitions) == [0]
    assert merger.intake.upstream().incidents["sketched_topic_recreated"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": "other"}, "reference 'other', not '"),
        ({"pane_us": SECOND}, "--pane 1s, not 10s"),
        ({"time": "at", "segment": None}, "--time 'at', not none; --segment none, not 'shop'"),
    ],
)
def test_a_foreign_sketch_is_refused(merger, caplog, change, message):
    merger.hear([1], end=50, recipe=structs.replace(merger.recipe, **change))
    assert merger.tracker.view().events == 0
    assert merger.intake.upstream().rejected["foreign_sketch"] == 50
    assert message in caplog.text


def test_sketches_of_a_second_topic_are_refused(merger, caplog):
    merger.hear([1], end=50)
    merger.restart()
    merger.hear([1], end=50, topic="clicks", partition=1)
    assert merger.tracker.view().events == 50
    assert "topic 'clicks', not 'events'" in caplog.text


def test_other_records_are_rejected_and_the_rest_counted(merger):
    (good,) = merger.record([1], end=50)
    rejects = merger.take([b'{"amount": 1}', None, good[:-1], good])
    assert [(r.position, r.reason) for r in rejects] == [(i, "malformed") for i in range(3)]
    assert merger.tracker.view().events == 50


def test_a_newer_format_is_waited_at_with_nothing_added(merger):
    newer = b"".join(pack(replace(SKETCH_FORMAT, version=2), {}))
    with pytest.raises(DecoderUnavailableError, match="Upgrade driftcr"):
        merger.take([*merger.record([1], end=50), newer])
    assert merger.tracker.view().events == 0


def test_silent_workers_are_a_problem_once_the_sink_is_read(merger):
    merger.hear()
    merger.advance()
    assert merger.intake.upstream().problem is None
    merger.advance(later_s=100, lag={0: 5, 1: 5})
    assert merger.intake.upstream().problem is None
    merger.advance(later_s=100)
    assert "partitions [0, 1]" in merger.intake.upstream().problem


@pytest.mark.parametrize(
    ("to_end", "slow_sink", "slow_lag", "held"),
    [(False, 1, 0, {0}), (False, 0, 9, set()), (True, 1, 9, {0}), (True, 1, 0, set())],
)
def test_a_partition_far_ahead_waits_unless_that_blocks_the_slow_one(
    payments_reference, to_end, slow_sink, slow_lag, held
):
    merger = Merger(payments_reference, to_end=to_end)
    merger.take(merger.record([1], partition=1, end=50), slow_sink)
    merger.hear(range(1, 5000), end=10**6)
    merger.advance(lag={0: 9, 1: slow_lag})
    assert set(merger.intake.to_hold_back(merger.tracker)) == held

"""The merger's rules, on records made by hand."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from driftcr.daemon.feed import Activity
from driftcr.io.payloads.parser import DecoderUnavailableError
from driftcr.io.source import Chunk, SourceStatus
from driftcr.monitor.tracker import Tracker
from driftcr.scaleout.merge import SketchIntake
from driftcr.scaleout.sketch_record import Recipe, encode
from driftcr.storage.container import pack
from driftcr.storage.formats import SKETCH_RECORD
from driftcr.stream.settings import Settings
from tests.support.sketches import header, sums, times
from tests.support.streams import stored

FORMATS = Path(__file__).parents[1] / "formats"
SECOND = 1_000_000


class Merger:
    def __init__(self, reference, *, to_end=False):
        settings = Settings.resolve(pane="10s", segment="shop", grace="0s", time="at")
        self.recipe, self._width = Recipe.of(reference, settings), reference.embedding.width
        self.build_intake = lambda: SketchIntake(reference, settings, to_end=to_end)
        self.intake, self.tracker = self.build_intake(), Tracker(reference, settings)

    def record(self, panes=(), **fields):
        return encode(
            header(**{"recipe": self.recipe} | fields), sums(panes, self._width), times(panes)
        )

    def take(self, records, sink=0, written_s=0):
        stamps = np.full(len(records), written_s * SECOND)
        chunk = Chunk(records, range(len(records)), sink, stamps)
        return self.intake.take(chunk, self.tracker, 10**6 * SECOND)

    def hear(self, panes=(), written_s=0, **fields):
        self.take(self.record(panes, **fields), fields.get("partition", 0), written_s)

    def advance(self, later_s=0, lag=None):
        activity, lag = Activity(), lag or {0: 0, 1: 0}
        caught_up = frozenset(p for p in lag if not lag[p])
        activity.observe(SourceStatus(True, (0, 1), caught_up, lag=lag), (), 0)
        progress = self.intake.progress(activity, (10**6 + later_s) * SECOND)
        self.tracker.advance(progress)
        return progress

    def restart(self):
        state = stored(self.intake.to_state())
        self.intake = self.build_intake()
        self.intake.restore(state)

    @property
    def closed_events(self):
        return self.tracker.view().segments[0].window_events


@pytest.fixture
def merger(payments_reference):
    return Merger(payments_reference)


def hear_live(merger, seconds, **other):
    """A record from partition 0 at the end of each pane, and word of partition 1 if given."""
    for second in seconds:
        pane = second // 10 - 1
        place = {"start": pane, "end": pane + 1, "caught_up_age_us": 0}
        stamps = np.full(50, (second - 1) * SECOND)
        part = sums([pane], merger.tracker.reference.embedding.width)
        merger.take(encode(header(recipe=merger.recipe, **place), part, stamps), 0, second)
        if other:
            merger.hear(partition=1, written_s=second, **other)
        merger.advance()


@pytest.mark.parametrize(
    "word",
    [{}, {"caught_up_age_us": None}, {"unreadable": True}],
    ids=["dead", "behind", "cut off"],
)
def test_panes_wait_for_a_partition_that_is_not_known_to_be_caught_up(merger, word):
    hear_live(merger, range(10, 60, 10), caught_up_age_us=0)
    assert merger.closed_events == 150
    hear_live(merger, range(60, 100, 10), **word)
    merger.restart()
    assert merger.closed_events == 150
    hear_live(merger, range(100, 130, 10), caught_up_age_us=0)
    assert merger.closed_events == 500


def test_a_worker_that_is_always_overdue_does_not_hold_panes_open(merger):
    hear_live(merger, range(10, 200, 10), caught_up_age_us=0, valid_us=SECOND)
    assert merger.closed_events == 850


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
        ({"time": None, "segment": None}, "--time none, not 'at'; --segment none, not 'shop'"),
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


@pytest.mark.parametrize(
    ("record", "advice"),
    [
        (b"".join(pack(replace(SKETCH_RECORD, version=4), {})), "Upgrade driftcr"),
        ((FORMATS / "version-1/record.sketch").read_bytes(), "version 1.* stop the workers"),
        ((FORMATS / "version-2/record.sketch").read_bytes(), "version 2.* stop the workers"),
    ],
    ids=["newer", "1.0", "2.0"],
)
def test_another_format_is_waited_at_with_nothing_added(merger, record, advice):
    with pytest.raises(DecoderUnavailableError, match=advice):
        merger.take([*merger.record([1], end=50), record])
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

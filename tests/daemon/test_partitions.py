"""A poll's small chunks are decoded and embedded together, which must change no result."""

import numpy as np
import pytest

from driftcr.daemon.intake import EventIntake
from driftcr.daemon.rejects import RejectTally
from driftcr.io.decode import Decoder
from driftcr.io.source import Chunk, joined
from driftcr.monitor.tracker import Tracker
from driftcr.stream.settings import Settings
from driftcr.stream.watermark import SourceProgress
from tests.support.streams import assert_same, estimates
from tests.support.traffic import START_S, as_payloads, with_shift

PARTITIONS, EACH = 4, 25


def polls():
    """Partition 2 lags, some records are broken, and partition 3 has a few from long ago."""
    payloads = as_payloads(with_shift(2000, 2000)[0])
    payloads[50::97] = [b"{broken"] * len(payloads[50::97])
    for poll, first in enumerate(range(0, len(payloads), PARTITIONS * EACH)):
        seconds = np.tile(START_S + poll + np.arange(EACH) / EACH, (PARTITIONS, 1))
        seconds[2] -= 5
        seconds[3, 7] -= 3000 * (poll > 30)
        offsets = range(poll * EACH, (poll + 1) * EACH)
        yield [
            Chunk(payloads[first + p * EACH :][:EACH], offsets, p, (seconds[p] * 1e6).astype(int))
            for p in range(PARTITIONS)
        ]


def read(reference, settings, arrange):
    tracker, rejects = Tracker(reference, settings), RejectTally("topic", logged=False)
    intake, updates = EventIntake(Decoder(reference.schema), settings), []
    tracker.expect(range(PARTITIONS))
    for poll, chunks in enumerate(polls()):
        now_us = int((START_S + poll + 1) * 1e6)
        for chunk in arrange(chunks):
            rejects.add(chunk, intake.take(chunk, tracker, now_us))
        level = dict.fromkeys(range(PARTITIONS), now_us)
        updates += tracker.advance(SourceProgress(now_us, range(PARTITIONS), level))
    return updates + tracker.flush(), tracker.dropped, rejects


@pytest.mark.parametrize(
    ("options", "late"),
    [({"pane": "1s", "window": "10s", "grace": "8s"}, 9), ({"pane": 100, "window": 1000}, 0)],
)
def test_joined_partitions_give_the_results_of_separate_ones(payments_reference, options, late):
    settings = Settings.resolve(**options)
    assert len(joined(next(polls()))) == 1
    expected, dropped, _ = read(payments_reference, settings, list)
    updates, joined_dropped, rejects = read(payments_reference, settings, joined)
    assert len(estimates(expected)) >= 30
    assert_same(updates, expected)
    assert joined_dropped == dropped == {"late": late, "future": 0}
    assert rejects.totals == {"malformed": 41}
    assert rejects.first["malformed"].startswith("topic, partition 2, offset 0:")


def test_long_chunks_and_lines_of_files_are_left_apart():
    def chunk(count, timed=True):
        return Chunk([b"{}"] * count, range(count), 0, np.zeros(count, int) if timed else None)

    chunks = [chunk(1), chunk(2), chunk(5000), chunk(4), chunk(5, False), chunk(6, False)]
    assert [len(each.places) for each in joined(chunks)] == [3, 5000, 4, 5, 6]

"""A tracker fed through a worker's sums must count what it would count from the events."""

import numpy as np
import pytest

from driftcr.io.decode import Decoder
from driftcr.monitor.tracker import Tracker
from driftcr.scaleout.shard import PartitionSums
from driftcr.stream.settings import Settings
from driftcr.stream.watermark import SourceProgress
from tests.support.traffic import START_S, as_payloads, traffic

SETTINGS = Settings.resolve(time="at", pane="10s", window="30m", grace="30s")
COUNT = 6000
STEADY = np.arange(COUNT) / 10
EVERY_50TH = np.arange(COUNT) % 50 == 49
EVERY_50TH[-1] = False


@pytest.mark.parametrize(
    ("seconds", "dropped"),
    [
        pytest.param(STEADY, {}, id="in order"),
        pytest.param(STEADY + 120 * EVERY_50TH, {}, id="a fast clock"),
        pytest.param(STEADY + 1e7 * EVERY_50TH, {"future": 119}, id="a wild clock"),
        pytest.param(STEADY - 300 * EVERY_50TH * (STEADY > 200), {"late": 79}, id="a slow clock"),
        pytest.param(STEADY + 1e6 * (np.arange(COUNT) >= 2990), {}, id="a long silence"),
        pytest.param(STEADY + 300 * (np.arange(COUNT) >= COUNT - 3), {}, id="a last few"),
    ],
)
@pytest.mark.parametrize("batch", [70, 1000])
def test_the_same_events_are_counted(payments_reference, seconds, dropped, batch):
    events = traffic(COUNT, 0.3)[0]
    payloads = as_payloads(e | {"at": START_S + s} for e, s in zip(events, seconds, strict=True))
    decoder = Decoder(payments_reference.schema, time="at")
    direct, merged = (Tracker(payments_reference, SETTINGS) for _ in range(2))
    worker, now_us = PartitionSums(payments_reference, SETTINGS), (START_S + 10**8) * 10**6
    merged.expect([0])
    for at in range(0, COUNT, batch):
        decoded = decoder.decode(payloads[at : at + batch])
        direct.add(decoded)
        direct.advance()
        worker.add(decoded)
        merged.add_sums(*worker.drain(), 0, 0, now_us)
        merged.advance(SourceProgress(now_us))
    direct.flush()
    merged.flush()
    assert merged.dropped == direct.dropped == {"late": 0, "future": 0} | dropped
    ours, theirs = (tracker.view().segments[0].estimate for tracker in (merged, direct))
    assert ours.events == theirs.events
    assert ours.ratios == pytest.approx(theirs.ratios, abs=1e-6)

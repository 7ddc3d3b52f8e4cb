"""Format 1 kept events that were far ahead apart from the panes, until their time was believed."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import driftcr
from driftcr.daemon.checkpoints import Checkpoint
from driftcr.monitor.tracker import Tracker
from driftcr.storage.container import pack, unpack
from driftcr.storage.formats import CHECKPOINT
from driftcr.storage.records import decode
from driftcr.stream.settings import Settings
from tests.formats.samples import OPTIONS, SAVED_AT

SAMPLES, DAY_US = Path(__file__).with_name("version-1"), 86_400 * 10**6


def test_the_events_of_a_leap_under_way_are_counted_when_it_is_believed():
    old = unpack(CHECKPOINT, (SAMPLES / "checkpoint").read_bytes(), "it")
    inlet = old["loop"]["tracker"]["inlet"]
    clock = inlet["progress"]["0"]
    times = clock["time"] + DAY_US + np.arange(10)
    clock["streak"] = [[time, 1, clock["seen"]] for time in times.tolist()]
    clock["waiting"] = [[time, clock["seen"]] for time in times.tolist()]
    one = inlet["open"]["sums"][0] / inlet["open"]["counts"][0]
    inlet["held"]["0"] = {
        "panes": times // 10**7,
        "segments": ["eu"] * 10,
        "counts": np.ones(10, np.int64),
        "sums": np.tile(one, (10, 1)),
        "latest": times,
    }
    state = decode(
        CHECKPOINT, Checkpoint, b"".join(pack(replace(CHECKPOINT, version=1), old)), "it"
    )
    names = [flag[2:].replace("-", "_") for flag in OPTIONS[::2]]
    settings = Settings.resolve(**dict(zip(names, OPTIONS[1::2], strict=True)))
    tracker, _ = Tracker.restore(driftcr.load(SAMPLES / "auto.ref"), settings, state.loop.tracker)
    tracker.advance()
    tracker.flush()
    view = tracker.view()
    assert (view.events, view.segments[0].window_events) == (SAVED_AT + 10, 10)
    assert view.dropped == {"late": 0, "future": 0}

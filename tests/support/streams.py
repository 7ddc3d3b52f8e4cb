"""Three Gaussian classes, and ways to feed them to a tracker and compare what comes out."""

import numpy as np
import pytest

import driftcr
from driftcr.data.events import EventReader
from driftcr.data.frames import as_table
from driftcr.monitor.tracker import Tracker
from driftcr.storage import records
from driftcr.storage.container import Format
from driftcr.stream.settings import Settings

USUAL, SHIFTED = [0.7, 0.2, 0.1], [0.5, 0.2, 0.3]
# Midnight, UTC.
START = 1_767_225_600
_FORMAT = Format("test", b"TEST", 1)


def draw(rng, count, mix=USUAL, burst=1):
    """Events and their classes, in runs of mean length `burst`. `mix` may have a row an event."""
    classes = (rng.random(count)[:, None] > np.cumsum(mix, axis=-1)[..., :2]).sum(axis=1)
    begins = np.where(rng.random(count) < 1 / burst, np.arange(count), 0)
    classes = classes[np.maximum.accumulate(begins)]
    return rng.normal(size=(count, 4)) + 3 * np.eye(4)[classes], np.array(list("abc"))[classes]


def rows(rng, count, mix=USUAL, burst=1):
    return draw(rng, count, mix, burst)[0]


def events(reference, X, seconds=None, segments=None):
    times = None if seconds is None else START + np.asarray(seconds, float)
    return EventReader(reference.schema).read(as_table(X), times, segments)


def tracker(reference, **options):
    return Tracker(reference, Settings.resolve(**options))


def pass_silence(subject, until_s):
    """Time moves on with no events for this tracker."""
    subject._inlet.watermark.time = (START + until_s) * 10**6
    return subject.advance(estimates=False)


def stored(record):
    """The record, after it has been written and read."""
    return records.decode(_FORMAT, type(record), b"".join(records.encode(_FORMAT, record)), "It")


def stored_size(record):
    return sum(map(len, records.encode(_FORMAT, record)))


def alarms(updates):
    return [update for update in updates if isinstance(update, driftcr.Alarm)]


def fired(updates):
    return [alarm for alarm in alarms(updates) if alarm.firing]


def estimates(updates, segment="__all__"):
    return [u for u in updates if isinstance(u, driftcr.Estimate) and u.segment == segment]


def assert_same(updates, expected):
    assert [_exact(update) for update in updates] == [_exact(update) for update in expected]
    numbers = [number for update in updates for number in _rounded(update)]
    assert numbers == pytest.approx([n for u in expected for n in _rounded(u)], rel=1e-3, abs=1e-4)


def _exact(update):
    if isinstance(update, driftcr.Alarm):
        return update.time, update.segment, update.kind, update.class_name, update.firing
    return update.time, update.segment, update.events


def _rounded(update):
    if isinstance(update, driftcr.Alarm):
        return update.baseline, update.estimate
    return (*update.ratios.values(), *update.upper.values())


@pytest.fixture(scope="session")
def reference():
    return driftcr.fit(*draw(np.random.default_rng(0), 1500, [1 / 3] * 3))


@pytest.fixture
def rng():
    return np.random.default_rng(1)

"""What labels taught, through a refit. They show that 30% of what looks like class a is c."""

from dataclasses import replace

import numpy as np
import pytest

import driftcr
from driftcr.labels.readings import Labels
from driftcr.monitor.tracker import Tracker
from driftcr.stream.settings import Settings
from tests.support.streams import USUAL, draw, estimates, events, stored

WINDOW, LAG, REFIT, END = 400, 12, 20, 30
SETTINGS = Settings.resolve(pane=WINDOW // 4, window=WINDOW, learns=True)


def traffic(rng, count, mix=USUAL):
    """The last field gives the disguise away."""
    X, y = draw(rng, count, mix)
    turned = (y == "a") & (rng.random(count) < 0.3)
    return np.column_stack([X, rng.normal(6.0 * turned)]), np.where(turned, "c", y)


def blind(seed):
    rng = np.random.default_rng(seed)
    X, y = draw(rng, 1500, USUAL)
    return driftcr.fit(np.column_stack([X, rng.normal(size=len(y))]), y, ignore=["x4"])


def play(old, new, X, y, settings=SETTINGS):
    """Each window's errors in class c. Labels come with their events' first readings."""
    tracker, waiting, errors = Tracker(old, SETTINGS), [], []
    for window, rows in enumerate(np.arange(len(y)).reshape(-1, WINDOW)):
        if window == REFIT:
            tracker, _ = Tracker.restore(new, settings, stored(tracker.to_state()))
        tracker.add(replace(events(tracker.reference, X[rows]), keys=rows))
        seen, classes = tracker.identified.pop(), tracker.learner.class_indexes(y[rows].tolist())
        waiting.append(
            Labels(seen.times, seen.names, seen.segments, classes, seen.readings, np.ones(WINDOW))
        )
        if len(waiting) > LAG:
            tracker.learn_joined(waiting.pop(0))
        errors.append(estimates(tracker.advance())[-1].ratios["c"] - np.mean(y[rows] == "c"))
    return np.array(errors), tracker


@pytest.fixture(scope="module")
def old():
    return blind(0)


def test_a_refit_that_is_as_blind_stays_corrected(old, rng):
    errors, tracker = play(old, blind(1), *traffic(rng, END * WINDOW))
    assert errors[:LAG].mean() < -0.15
    assert np.abs(errors[REFIT:]).max() < 0.08
    assert not tracker.lost
    assert tracker.view().labels.audits["__all__"].periods == END - LAG


def test_a_refit_that_mends_the_bias_is_not_corrected_twice(old, rng):
    errors, _ = play(old, driftcr.fit(*traffic(rng, 1500)), *traffic(rng, END * WINDOW))
    assert np.abs(errors[REFIT:]).max() < 0.08


def test_turning_reviews_on_costs_nothing_that_was_learned(old, rng):
    errors, tracker = play(old, old, *traffic(rng, 40 * WINDOW), replace(SETTINGS, reviewed=True))
    assert np.abs(errors[REFIT:]).max() < 0.08
    assert tracker.view().labels.audits["__all__"].periods == 40 - LAG - 1

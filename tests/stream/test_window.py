"""Windows against plain sums, in single panes and in steps."""

import numpy as np
import pytest

from driftcr.daemon.memory import check_memory
from driftcr.errors import InputError
from driftcr.stream import window
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.window import Windows, step_panes, window_bytes
from tests.support.streams import stored

PANES, WIDTH, WEEK = 2048, 3, 7 * 8640


@pytest.fixture
def closed(rng):
    """Ten segments that appear one by one, with an event in most panes."""
    pane, index = np.divmod(np.arange(50_000), 10)
    some = (rng.random(len(pane)) < 0.7) & (index <= pane // 100)
    pane, index = pane[some], index[some]
    return Closed(pane, pane, index, np.ones(len(pane), int), rng.normal(size=(len(pane), WIDTH)))


def push(windows, closed, panes):
    edges = np.searchsorted(closed.panes, np.arange(panes, closed.panes[-1], panes))
    parts = [closed.take(at) for at in np.split(np.arange(len(closed)), edges) if len(at)]
    return [np.concatenate(x) for x in zip(*map(windows.push, parts), strict=True)]


def assert_windows(closed, counts, sums, short_by):
    """Each holds its segment's newest rows: all that are in the window, but for the last step."""
    for row in range(0, len(closed), 97):
        own = np.flatnonzero(closed.indexes[: row + 1] == closed.indexes[row])
        ages = closed.panes[row] - closed.panes[own]
        assert (ages < PANES - short_by).sum() <= counts[row] <= (ages < PANES).sum()
        np.testing.assert_allclose(sums[row], closed.sums[own[-counts[row] :]].sum(0), atol=1e-4)


@pytest.mark.parametrize("panes", [3, 5000])
def test_a_window_that_fits_is_exact(closed, panes):
    assert_windows(closed, *push(Windows(PANES, WIDTH), closed, panes), short_by=0)


def test_a_long_window_is_short_by_a_step_at_most_whatever_the_batches(closed, monkeypatch):
    monkeypatch.setattr(window, "_EXACT_BYTES", 120_000)
    windows = Windows(PANES, WIDTH)
    counts, sums = push(windows, closed, 3)
    assert_windows(closed, counts, sums, short_by=7)
    assert counts.tolist() == push(Windows(PANES, WIDTH), closed, 700)[0].tolist()
    assert sum(map(len, windows.to_state().kept)) <= 10 * 257


def test_a_window_stored_pane_by_pane_carries_over_in_steps(closed, monkeypatch):
    before = Windows(PANES, WIDTH)
    push(before, closed.take(closed.panes < 3000), 50)
    monkeypatch.setattr(window, "_EXACT_BYTES", 120_000)
    windows = Windows(PANES, WIDTH)
    windows.restore(stored(before.to_state()))
    assert windows.counts.tolist() == before.counts.tolist()
    assert sum(map(len, windows.to_state().kept)) <= 10 * 257
    push(windows, closed.take(closed.panes >= 3000), 50)
    own = closed.sums[closed.indexes == 4][-windows.counts[4] :]
    np.testing.assert_allclose(windows.sums[4], own.sum(0), atol=1e-4)


def test_only_many_segments_over_many_panes_take_steps():
    assert step_panes(360, 258, 300) == step_panes(8640, 15, 300) == step_panes(WEEK, 2, 300) == 1
    assert window_bytes(WEEK, 258, 300) < 200e6


def test_a_window_that_cannot_fit_is_refused_at_start(reference, caplog):
    def check(**options):
        check_memory(reference, Settings.resolve(segment="shop", **options), memory=10**9)

    check(window="7d")
    assert not caplog.text
    with pytest.raises(InputError, match="A window of 7d for up to 50,002 segments needs"):
        check(window="7d", max_segments=50_000)
    check(window="15m", max_segments=50_000)
    assert "Lower max_segments" in caplog.text

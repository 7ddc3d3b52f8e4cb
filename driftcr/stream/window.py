"""The sliding window of every segment: a pane is added when it closes, and taken off later."""

from collections import deque
from dataclasses import replace
from itertools import pairwise

import numpy as np
from msgspec import Struct

from driftcr.data.types import Floats, Ints
from driftcr.stream.panes import add_groups, group
from driftcr.stream.segments import Closed

# Windows that would take more than this keep their panes in steps of several.
_EXACT_BYTES = 200_000_000
# So a window is never short by more than 0.4%.
_FEWEST_STEPS = 256
# Rows that are worth an array of their own.
_BLOCK_ROWS = 256
# Changes are added up in tables that fit a core's cache.
_TABLE_ROWS, _FEWEST_TICKS = 400, 8


def step_panes(panes: int, segments: int, width: int) -> int:
    """How many panes leave a window together. `segments` includes the whole stream."""
    too_much = -(-panes * segments * _row_bytes(width) // _EXACT_BYTES)
    return max(min(1 << (too_much - 1).bit_length(), panes // _FEWEST_STEPS), 1)


def window_bytes(panes: int, segments: int, width: int) -> int:
    """The most that the windows take, in memory and in a checkpoint."""
    return (panes // step_panes(panes, segments, width) + 3) * segments * _row_bytes(width)


def _row_bytes(width: int) -> int:
    return 4 * width + 32


class WindowsState(Struct):
    counts: Ints
    sums: Floats
    kept: list[Closed]


class Windows:
    """`counts` and `sums` are by segment's index.

    Panes are kept in single precision, which halves memory and checkpoints. The totals are in
    double precision, and lose the same rounded numbers that they gained, so they do not drift.

    Where that would take too much memory, consecutive panes are kept as one row, dated by the
    first of them. They still enter one by one, and leave together.
    """

    def __init__(self, panes: int, width: int) -> None:
        self.counts = np.zeros(1, np.int64)
        self.sums = np.zeros((1, width))
        self._panes = panes
        self._width = width
        self._kept: deque[Closed] = deque()

    def grow(self, segments: int) -> None:
        if (more := segments - len(self.counts)) > 0:
            self.counts = np.pad(self.counts, (0, more))
            self.sums = np.pad(self.sums, ((0, more), (0, 0)))

    def push(self, rows: Closed) -> tuple[Ints, Floats]:
        """Slide on to the last of these rows. Returns the window that ends at each of them."""
        known = len(self.counts)
        self.grow(int(rows.indexes.max()) + 1)
        rows = replace(rows, sums=rows.sums.astype(np.float32))
        self._kept.append(self._in_steps(rows, known))
        leaving = self._pop(int(rows.panes[-1]))
        windows = self._apply(Closed.join(leaving) if leaving else rows.take(slice(0)), rows)
        self._tidy()
        return windows

    def slide_to(self, pane: int) -> None:
        for block in self._pop(pane):
            self._apply(block, block.take(slice(0)))

    def preview(self, rows: Closed, pane: int, segments: int) -> tuple[Ints, Floats]:
        """The totals of this many segments, were these rows added and the window slid to `pane`."""
        counts, sums = np.zeros(segments, np.int64), np.zeros((segments, self.sums.shape[1]))
        counts[: len(self.counts)], sums[: len(self.sums)] = self.counts, self.sums
        oldest = pane - self._panes + 1
        changes = [(1, rows.take(slice(np.searchsorted(rows.panes, oldest), None)))]
        for block in self._kept:
            if block.panes[0] >= oldest:
                break
            changes.append((-1, block.take(slice(np.searchsorted(block.panes, oldest)))))
        for sign, block in changes:
            np.add.at(counts, block.indexes, sign * block.counts)
            for index, row in zip(block.indexes.tolist(), block.sums, strict=True):
                sums[index] += sign * row
        return counts, sums

    def pieces(self, index: int) -> tuple[Ints, Ints, Floats]:
        """The panes, counts and sums that one segment's window holds, oldest first."""
        own = [block.take(block.indexes == index) for block in self._kept]
        if not own:
            return self.counts[:0], self.counts[:0], self.sums[:0]
        joined = Closed.join(own)
        return joined.panes, joined.counts, joined.sums

    def to_state(self) -> WindowsState:
        # Blocks never change, so they are shared with the checkpoint, not copied.
        return WindowsState(self.counts.copy(), self.sums.copy(), list(self._kept))

    def restore(self, state: WindowsState) -> None:
        self.counts, self.sums = state.counts.copy(), state.sums.copy()
        blocks, segments = state.kept, len(self.counts)
        # They may be in finer steps than this window has room for.
        allowed = max(window_bytes(self._panes, segments, self._width), _EXACT_BYTES)
        too_fine = sum(map(len, blocks)) * _row_bytes(self._width) > 1.25 * allowed
        self._kept = deque()
        for block in blocks:
            for at in range(0, len(block), 16 * _BLOCK_ROWS):
                part = block.take(slice(at, at + 16 * _BLOCK_ROWS))
                self._kept.append(self._in_steps(part, segments) if too_fine else part)
                self._tidy()

    def _in_steps(self, rows: Closed, known: int) -> Closed:
        """Dated by their steps, whose length follows the segments seen so far."""
        if step_panes(self._panes, len(self.counts), self._width) == 1:
            return rows
        seen, which = np.unique(
            np.maximum.accumulate(np.maximum(rows.indexes + 1, known)), return_inverse=True
        )
        steps = np.array([step_panes(self._panes, n, self._width) for n in seen.tolist()])[which]
        # A longer step must not reach back over rows that are already dated.
        floor = self._kept[-1].panes[-1] if self._kept else np.iinfo(np.int64).min
        starts = np.maximum.accumulate(np.maximum(rows.panes - rows.panes % steps, floor))
        return replace(rows, panes=starts)

    def _tidy(self) -> None:
        """Join the newest block to what it continues, and add up the rows of each step."""
        if not self._kept:
            return
        block = self._kept.pop()
        stepped = step_panes(self._panes, len(self.counts), self._width) > 1
        if self._kept and (len(self._kept[-1]) < _BLOCK_ROWS or stepped):
            last = self._kept.pop()
            cut = int(np.searchsorted(last.panes, block.panes[0]))
            if cut >= _BLOCK_ROWS:
                # A copy, which lets go of the rest.
                self._kept.append(Closed.join([last.take(slice(cut))]))
                last = last.take(slice(cut, None))
            block = Closed.join([last, block])
        self._kept.append(self._added_up(block) if stepped else block)

    def _added_up(self, rows: Closed) -> Closed:
        first, groups = group(rows.panes, rows.indexes, len(self.counts))
        exact = add_groups([rows.sums], groups)
        sums: np.ndarray = exact.astype(np.float32)
        np.add.at(self.sums, rows.indexes[first], sums - exact)
        counts = np.bincount(groups, rows.counts).astype(np.int64)
        return replace(rows.take(first), counts=counts, sums=sums)

    def _pop(self, pane: int) -> list[Closed]:
        """The rows that a window ending at `pane` no longer holds."""
        leaving = []
        while self._kept and self._kept[0].panes[0] <= pane - self._panes:
            block = self._kept.popleft()
            cut = int(np.searchsorted(block.panes, pane - self._panes, side="right"))
            leaving.append(block.take(slice(cut)))
            if cut < len(block):
                self._kept.appendleft(block.take(slice(cut, None)))
        return leaving

    def _apply(self, leaving: Closed, entering: Closed) -> tuple[Ints, Floats]:
        """Running totals through the changes in time order, read off where a row enters."""
        leaving = replace(leaving, panes=leaving.panes + self._panes)
        ticks = np.union1d(leaving.panes, entering.panes)
        counts, sums = np.empty(len(entering), np.int64), np.empty(entering.sums.shape)
        at_once = max(_TABLE_ROWS // len(self.counts), _FEWEST_TICKS)
        for start in range(0, len(ticks), at_once):
            some = ticks[start : start + at_once]
            out, into = (
                slice(*np.searchsorted(rows.panes, [some[0], some[-1] + 1]))
                for rows in (leaving, entering)
            )
            counts[into], sums[into] = self._run_on(some, leaving.take(out), entering.take(into))
        return counts, sums

    def _run_on(self, ticks: Ints, leaving: Closed, entering: Closed) -> tuple[Ints, Floats]:
        """By a table of each tick's changes to each segment that has any."""
        indexes = np.union1d(leaving.indexes, entering.indexes)
        out, into = (
            np.searchsorted(ticks, rows.panes) * len(indexes)
            + np.searchsorted(indexes, rows.indexes)
            for rows in (leaving, entering)
        )
        cells = len(ticks) * len(indexes)
        counts, sums = np.zeros(cells, np.int64), np.zeros((cells, self._width))
        counts[into], sums[into] = entering.counts, entering.sums
        np.subtract.at(counts, out, leaving.counts)
        if np.bincount(out, minlength=1).max() > 1:
            np.subtract.at(sums, out, leaving.sums)
        else:
            sums[out] -= leaving.sums
        totals = counts.reshape(len(ticks), -1).cumsum(axis=0) + self.counts[indexes]
        table = sums.reshape(len(ticks), len(indexes), -1)
        table[0] += self.sums[indexes]
        # Several times faster than cumsum, which goes down each column in turn.
        for before, row in pairwise(table):
            row += before
        self.counts[indexes] = totals[-1]
        self.sums[indexes] = table[-1] * (totals[-1] > 0)[:, None]
        return totals.reshape(-1)[into], sums[into]

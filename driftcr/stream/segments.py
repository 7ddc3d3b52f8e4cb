"""Which segments are followed, and closed panes arranged by them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Bools, Floats, Ints, State
from driftcr.stream.panes import PaneSums, group, run_starts
from driftcr.stream.settings import Settings
from driftcr.stream.view import OVERFLOW, WHOLE_STREAM


@dataclass(frozen=True)
class Closed:
    """Closed panes: a row for each pane and slot with events, in that order.

    A slot is a segment's place in every array of state. Slot 0 is the whole stream.
    """

    panes: Ints
    ages: Ints
    slots: Ints
    counts: Ints
    sums: Floats

    def __len__(self) -> int:
        return len(self.panes)

    def take(self, which: slice | Bools) -> "Closed":
        return Closed(*(column[which] for column in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Closed"]) -> "Closed":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


class Segments:
    """Gives out slots, pools the overflow and expires the idle.

    Lengths are measured in `age`: the panes that have passed, less any silence of the whole
    stream for more than a window or a season. So an outage expires no segment.
    """

    def __init__(self, settings: Settings) -> None:
        self.slots = {WHOLE_STREAM: 0}
        # By slot; None where a slot is free.
        self.names: list[str | None] = [WHOLE_STREAM]
        self.age = 0
        self.last_pane: int | None = None
        self._settings = settings
        self._seen_at = np.zeros(1, np.int64)

    def __contains__(self, name: object) -> bool:
        return name in self.slots

    def ages(self, panes: Ints) -> Ints:
        """The age at each of these panes, which come next and in order."""
        gaps = np.diff(panes, prepend=panes[0] - 1 if self.last_pane is None else self.last_pane)
        # Within a season, a night or a weekend without events is part of the cycle.
        longest = max(self._settings.window, self._settings.season or 0)
        gaps[gaps > self._settings.panes_in(longest)] = 1
        return np.asarray(self.age + np.cumsum(gaps))

    def expire(self, age: int) -> tuple[list[tuple[int, str]], int]:
        """Free the slots idle at `age`. Returns them, and the last age that frees no more."""
        patience = self._settings.panes_in(self._settings.segment_expiry)
        live = np.array(list(self.slots.values())[1:], np.int64)
        idle = self._seen_at[live] + patience < age
        gone = [(slot, str(self.names[slot])) for slot in sorted(live[idle].tolist())]
        for slot, name in gone:
            del self.slots[name]
            self.names[slot] = None
        return gone, int(self._seen_at[live[~idle]].min(initial=age)) + patience

    def place(self, part: PaneSums, ages: Ints) -> Closed:
        """Rows by slot, with new segments admitted and the whole stream added up."""
        self.age, self.last_pane = int(ages[-1]), int(part.panes[-1])
        if strangers := set(part.segments).difference(self.slots):
            self._admit(part, strangers)
        overflow = self.slots.get(OVERFLOW, 0)
        slots = np.array([self.slots.get(name, overflow) for name in part.segments], np.int64)
        np.maximum.at(self._seen_at, slots, ages)
        return by_slot(part, ages, slots)

    def to_state(self) -> State:
        return {
            "names": list(self.names),
            "age": self.age,
            "last_pane": self.last_pane,
            "seen_at": self._seen_at.copy(),
        }

    def restore(self, state: State) -> None:
        self.names = list(state["names"])
        self.slots = {name: slot for slot, name in enumerate(self.names) if name is not None}
        self.age, self.last_pane = state["age"], state["last_pane"]
        self._seen_at = state["seen_at"].copy()

    @property
    def room(self) -> int:
        return self._settings.max_segments - (len(self.slots) - 1 - (OVERFLOW in self.slots))

    def _admit(self, part: PaneSums, strangers: set[str]) -> None:
        """Earliest pane first, and within a pane the largest first."""
        free = [slot for slot, name in enumerate(self.names) if name is None][::-1]
        for row in np.lexsort((-part.counts, part.panes)).tolist():
            name = part.segments[row]
            if name not in strangers or name in self.slots:
                continue
            if self.room <= 0 and OVERFLOW in self.slots:
                break
            name = name if self.room > 0 else OVERFLOW
            if not free:
                free.append(len(self.names))
                self.names.append(None)
            self.slots[name] = free.pop()
            self.names[self.slots[name]] = name
        self._seen_at = np.pad(self._seen_at, (0, len(self.names) - len(self._seen_at)))


def by_slot(part: PaneSums, ages: Ints, slots: Ints) -> Closed:
    """Every row goes to the whole stream, and to its own slot if it has one."""
    if not slots.any() and run_starts(part.panes).all():
        return Closed(part.panes, ages, slots, part.counts, part.sums)
    rows = np.concatenate([np.arange(len(part)), np.flatnonzero(slots)])
    slots = np.concatenate([np.zeros_like(slots), slots[slots > 0]])
    panes = part.panes[rows]
    first, groups = group(panes, slots, int(slots.max()) + 1)
    counts = np.bincount(groups, part.counts[rows]).astype(np.int64)
    sums = _add_groups(part.sums, rows, groups)
    return Closed(panes[first], ages[rows[first]], slots[first], counts, sums)


def _add_groups(values: Floats, rows: Ints, groups: Ints) -> Floats:
    """The sum of `values[rows]` in each group. Most groups have one row, and need no adding."""
    order = np.argsort(groups, kind="stable")
    rows, starts = rows[order], np.flatnonzero(run_starts(groups[order]))
    stops = np.append(starts[1:], len(rows))
    sums = values[rows[starts]]
    for at in np.flatnonzero(stops - starts > 1).tolist():
        sums[at] = values[rows[starts[at] : stops[at]]].sum(axis=0)
    return sums

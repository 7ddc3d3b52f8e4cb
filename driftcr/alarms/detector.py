"""Baselines and alarms of every segment, from one closed pane to the next.

What the tests rest on changes only at a review or at the end of a warm-up. Both fall on ticks
that the events alone decide, and the panes between two of them are tested together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from driftcr.alarms.baselines import Baselines
from driftcr.alarms.bursts import Bursts
from driftcr.alarms.fading import MOST_TICKS
from driftcr.alarms.ledger import Ledger
from driftcr.alarms.misfit import Misfits
from driftcr.alarms.seasons import Seasons
from driftcr.alarms.shift import Shifts
from driftcr.alarms.slots import PerSlot, latch
from driftcr.alarms.thresholds import Budget
from driftcr.alarms.tuning import Tuning
from driftcr.data.types import Floats, Ints, State
from driftcr.model.reference import Reference
from driftcr.stream.panes import run_starts
from driftcr.stream.segments import Closed
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm, SegmentView

Names = Sequence[str | None]


class Detector:
    def __init__(self, reference: Reference, settings: Settings) -> None:
        self._settings, self._classes = settings, reference.classes
        classes = len(self._classes)
        self._budget = Budget(settings, classes)
        self._baselines = Baselines(reference, settings)
        self._tuning = Tuning(reference.solver, settings, self._baselines.stated)
        self._bursts = Bursts(settings, classes)
        self._seasons = Seasons(settings, settings.season, classes) if settings.season else None
        self._misfits = Misfits(reference.solver, settings, self._tuning.readout.class_rows)
        self._shifts = Shifts(settings, self._baselines, self._bursts, self._seasons)
        self._ledger = Ledger(self._shifts.channels, self._bursts.history)
        self._parts: dict[str, PerSlot] = {
            "baselines": self._baselines,
            "bursts": self._bursts,
            "misfits": self._misfits,
            "shifts": self._shifts,
        } | ({"seasons": self._seasons} if self._seasons else {})

    def step(self, rows: Closed, names: Names) -> list[Alarm]:
        """Take in the next closed panes. Returns the alarms that began or ended, in time order."""
        self._grow(len(names))
        rows = self._tuning.release(rows)
        ticks = self._ledger.tick + np.cumsum(run_starts(rows.panes))
        alarms: list[Alarm] = []
        while len(rows):
            self._begin(rows, ticks)
            every, tick = self._bursts.review_every, self._ledger.tick
            last = min(tick + MOST_TICKS, (tick // every + 1) * every)
            ready = self._baselines.ready(rows)
            last = int(ticks[ready].min(initial=last))
            stop = min(int(np.searchsorted(ticks, last, side="right")), self._next_silence(rows))
            alarms += self._test(rows.take(slice(stop)), ticks[:stop], names)
            if self._ledger.tick % every == 0:
                self._review()
            if ready[:stop].any():
                self._arm(rows.slots[:stop][ready[:stop]], int(rows.panes[stop - 1]))
            if stop < len(rows):
                age, pane = int(rows.ages[stop - 1]), int(rows.panes[stop - 1])
                self.pass_silence(age, pane, int(rows.panes[stop]) - 1)
            rows, ticks = rows.take(slice(stop, None)), ticks[stop:]
        return alarms

    def pass_silence(self, age: int, pane: int, until: int) -> None:
        """No events came after this pane and up to `until`. End the warm-ups that ran out then."""
        if until > pane:
            slots, due_ages = self._baselines.due_in_silence()
            ends = pane + np.maximum(due_ages - age, 1)
            if (over := ends <= until).any():
                self._arm(slots[over], ends[over])

    def restart(self, slots: Sequence[int], *, learn: bool) -> None:
        """Forget these slots. With `learn`, they learn their baselines even if one is stated."""
        self._grow(max(slots) + 1)
        chosen = np.array(slots, np.int64)
        for part in self._parts.values():
            part.restart(chosen)
        self._baselines.relearns[chosen] = learn
        if learn and not self._baselines.begun.any():
            self._tuning.restart()

    def baseline(self, slot: int, pane: int) -> dict[str, float] | None:
        baselines = self._baselines
        if slot >= len(baselines.armed):
            return None
        if not baselines.armed[slot] or pane < baselines.armed_pane[slot]:
            stated = baselines.stated
            return None if stated is None or baselines.relearns[slot] else self._named(stated)
        return self._named(self._usual(np.array([slot]), pane)[0])

    def describe(self, views: list[SegmentView], slots: list[int], pane: int) -> list[SegmentView]:
        """Add baselines and alarms to views that hold only the estimates."""
        known = len(self._baselines.armed)
        armed = [
            at for at, slot in enumerate(slots) if slot < known and self._baselines.armed[slot]
        ]
        found = {}
        if armed:
            chosen = np.array([slots[at] for at in armed])
            counts = np.array([max(views[at].window_events, 1.0) for at in armed])
            scores = self._budget.shift(chosen == 0, np.full(len(armed), len(slots) - 1))
            usual = self._usual(chosen, pane)
            sizes = self._shifts.detectable(self._tuning.readout, chosen, usual, counts, scores)
            found = {at: (usual[row], sizes[row]) for row, at in enumerate(armed)}
        return [
            self._armed_view(view, slot, *found[at])
            if at in found
            else replace(view, baseline=self.baseline(slot, pane))
            for at, (view, slot) in enumerate(zip(views, slots, strict=True))
        ]

    def to_state(self) -> State:
        state = {name: part.to_state() for name, part in self._parts.items()}
        return state | {"ledger": self._ledger.to_state(), "tuning": self._tuning.to_state()}

    def restore(self, state: State) -> None:
        for name, part in self._parts.items():
            part.restore(state[name])
        self._ledger.restore(state["ledger"])
        self._tuning.restore(state["tuning"])

    def _grow(self, slots: int) -> None:
        if slots > len(self._baselines.armed):
            self._ledger.grow(slots)
            for part in self._parts.values():
                part.grow(slots)

    def _begin(self, rows: Closed, ticks: Ints) -> None:
        baselines = self._baselines
        new = baselines.begin(rows, ticks)
        if baselines.stated is not None and len(at_once := new[baselines.warm_up_panes(new) == 0]):
            baselines.arm(at_once, self._tuning.readout, self._ledger.tick, int(rows.panes[0]))
            self._misfits.assume(at_once, baselines.stated)

    def _next_silence(self, rows: Closed) -> int:
        """How many rows come before the first silence in which a warm-up may end."""
        _, due_ages = self._baselines.due_in_silence(rows)
        if not len(due_ages):
            return len(rows)
        silent = np.diff(rows.panes) - 1
        found = np.flatnonzero((silent > 0) & (rows.ages[:-1] + silent >= due_ages.min()))
        return int(found[0]) + 1 if len(found) else len(rows)

    def _test(self, rows: Closed, ticks: Ints, names: Names) -> list[Alarm]:
        readout, slots, counts = self._tuning.readout, rows.slots, rows.counts.astype(np.float64)
        readings, armed = readout.shares(counts, rows.sums), self._baselines.armed[slots]
        steps = ticks - self._ledger.tick - 1
        tested = slots == 0, np.bincount(steps)[steps] - 1
        scores = self._budget.misfit(*tested, self._misfits.looks)
        findings = self._misfits.step(steps, slots, counts, rows.sums, readings, armed, scores)
        each = np.column_stack([np.ones(len(rows)), readings, findings.lasting])
        entries = counts[:, None] * each
        if self._seasons:
            seasonal = armed[:, None] * self._seasons.entries(rows.panes, slots, counts)
            entries = np.column_stack([entries, seasonal])
        self._ledger.append(ticks, rows.panes, slots, entries)
        if (new := ~armed).any():
            self._baselines.learn(slots[new], counts[new], rows.sums[new])
            if self._seasons:
                self._seasons.learn(rows.panes[new], slots[new], counts[new], readings[new])
        if not armed.any():
            return []
        where, scores = (ticks, rows.panes, slots), self._budget.shift(*tested)
        verdicts = self._shifts.test(self._ledger, readout, where, scores, findings)
        unfit = latch(self._misfits.firing, slots, findings.fire[:, None], findings.clear[:, None])
        shifted = latch(self._shifts.firing, slots, verdicts.fire, verdicts.clear)
        on, changed = np.hstack([unfit[0], shifted[0]]), np.hstack([unfit[1], shifted[1]])
        np.maximum.at(self._bursts.moved_at, slots, ticks * (on.any(axis=1) | verdicts.stirred))
        np.maximum.at(self._misfits.alarmed_at, slots, ticks * on[:, 0])
        alarms = []
        for row, column in np.argwhere(changed).tolist():
            firing, name = bool(on[row, column]), str(names[slots[row]])
            time = self._settings.end_of(int(rows.panes[row]))
            if column:
                label, figures = self._classes[column - 1], verdicts.figures(row, column - 1)
                alarms.append(Alarm("shift", firing, label, name, time, *figures))
            else:
                usual, now = float(findings.usual_misfit[row]), float(findings.misfit[row])
                alarms.append(Alarm("misfit", firing, None, name, time, usual, now))
        return alarms

    def _review(self) -> None:
        until = self._ledger.tick - self._bursts.review_every
        self._measure_bursts(np.flatnonzero(self._baselines.begun), until)
        self._misfits.review(until - self._bursts.review_every)

    def _measure_bursts(self, slots: Ints, until: int) -> None:
        born = self._baselines.born[slots]
        self._bursts.review(self._ledger, self._tuning.readout, slots, born, until)

    def _arm(self, slots: Ints, pane: int | Ints) -> None:
        baselines, readout = self._baselines, self._tuning.readout
        baselines.arm(slots, readout, self._ledger.tick, pane)
        self._measure_bursts(slots, self._ledger.tick)
        events, sums = baselines.events[slots], baselines.sums[slots]
        self._misfits.arm(slots, events, sums, readout.shares(events, sums))
        if baselines.stated is not None:
            # As in an estimate's interval, a misfit widens the reference's own error.
            stated = slots[~baselines.learns(slots)]
            ratio = self._misfits.bias_ratio(stated, baselines.stated)
            widened = ratio[:, None] * (baselines.stated @ readout.class_variance)
            baselines.stated_variance[stated] = np.maximum(
                baselines.stated_variance[stated], widened
            )
        if self._seasons:
            for slot in slots.tolist():
                self._seasons.finish(slot, readout)

    def _usual(self, slots: Ints, pane: int) -> Floats:
        if self._seasons is None:
            return np.asarray(self._baselines.shares[slots])
        shares = self._shifts.as_shares(slots, self._seasons.over_window(slots, pane))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def _armed_view(
        self, view: SegmentView, slot: int, usual: Floats, sizes: Floats
    ) -> SegmentView:
        """A firing alarm holds through silence, but a quiet one is no longer known to be quiet."""
        known = view.estimate is not None
        shifts = zip(self._classes, self._shifts.firing[slot].tolist(), strict=True)
        unfit = bool(self._misfits.firing[slot, 0])
        return replace(
            view,
            baseline=self._named(usual),
            warming_up=False,
            shift_alarms={name: firing for name, firing in shifts if firing or known},
            misfit_alarm=unfit if unfit or known else None,
            detectable=self._named(sizes) if known else {},
        )

    def _named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self._classes, values.tolist(), strict=True))

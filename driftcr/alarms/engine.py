"""From closed panes to alarms: the warm-ups, the reviews, and which alarms are on.

What is normal changes only at the end of a warm-up or at a review. The events alone decide when
those fall, and all the panes between two of them are tested together.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from driftcr.alarms.baselines import CLASSES, MISFIT, Baselines
from driftcr.alarms.belief import Moves, believed
from driftcr.alarms.labelled import LabelledShifts, Windows
from driftcr.alarms.limits import LimitRule
from driftcr.alarms.past import seed_history
from driftcr.alarms.rules import MisfitRule, ShiftRule
from driftcr.alarms.sums import BySegment, Gatherer, PrefixSums, Stored
from driftcr.alarms.verdicts import HOLD, AlarmRule, Observations, Reading
from driftcr.alarms.watched import figure_rules
from driftcr.data.types import Bools, Floats, Ints, State
from driftcr.model.labelled import LateLabels
from driftcr.model.reference import Reference
from driftcr.model.solver import Solutions
from driftcr.stream.durations import format_duration
from driftcr.stream.panes import run_starts
from driftcr.stream.segments import WHOLE_INDEX, Closed
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm, SegmentView

# A warm-up goes on until it has this many events in a segment, or if it would end in a silence.
_FEWEST_EVENTS = 200
# Reviews in the span of the history, for a recent baseline on traffic that swings. Twice as many
# catch no more on real streams. Other traffic gets the square root of it.
_REVIEWS = 24
# For so long a shift in alarm is an incident, and must not widen the swings by which it is judged.
_INCIDENT_WINDOWS = 6

# Places in the list of rules. Those of watched figures follow.
_MISFIT_RULE, _SHIFT_RULE, _LIMIT_RULE = range(3)

Names = Sequence[str | None]


class _Key(NamedTuple):
    """One alarm: its segment's index, its rule's, and its own among the rule's `subjects`."""

    segment: int
    rule: int
    subject: int


class AlarmEngine(BySegment):
    begun = Stored(dtype=bool)
    learning = Stored(dtype=bool)
    # The ages of the last review, and of the next or of the warm-up's end.
    reviewed = Stored(dtype=np.int64)
    due = Stored(dtype=np.int64)
    armed_pane = Stored(dtype=np.int64)
    # Whether an alarm has been on since the last review, and whether one was on then.
    alarmed = Stored(dtype=bool)
    unsettled = Stored(dtype=bool)
    # The reviews in a row at which some alarm was on have covered this many panes.
    alarm_panes = Stored(dtype=np.int64)
    # Whether the reference's past has had its chance to become history.
    seeded = Stored(dtype=bool)
    # All events, and the sum over them of the size of their window.
    events = Stored()
    window_sizes = Stored()

    def __init__(
        self, reference: Reference, settings: Settings, labels: LateLabels | None = None
    ) -> None:
        super().__init__({})
        self._solver, self._labels = reference.solver, labels
        self._settings, self._classes = settings, reference.classes
        self._past = reference.past
        stated = settings.stated_shares(reference.classes)
        self._stated = None if stated is None else np.array(stated)
        if settings.baseline == "reference":
            self._stated = reference.solver.shares
        mix = reference.solver.shares if self._stated is None else self._stated
        self.baselines = baselines = Baselines(reference, settings, mix)
        self._gatherer = Gatherer(max(settings.min_events // 2, 1), reference.embedding.width)
        self.prefix = PrefixSums(settings.window_panes, baselines.channels)
        self._shift = ShiftRule(baselines)
        self._figures = figure_rules(baselines)
        self._rules: list[AlarmRule] = [MisfitRule(baselines), self._shift, LimitRule(baselines)]
        self._rules += self._figures
        self._parts: dict[str, BySegment] = {"baselines": baselines, "history": baselines.history}
        self._parts |= {"season": baselines.season} if baselines.season else {}
        self._parts |= {"prefix": self.prefix, "gatherer": self._gatherer}
        self._parts |= {f"figure {rule.watched.figure}": rule.series for rule in self._figures}
        self._labelled = labels and LabelledShifts(baselines, self._shift, labels)
        self._parts |= {"labels": self._labelled.memory} if self._labelled else {}
        self._firing: dict[_Key, Alarm] = {}

    @property
    def firing(self) -> tuple[Alarm, ...]:
        """The alarms that are on, as they were when they began."""
        return tuple(self._firing.values())

    @property
    def adaptations(self) -> list[str]:
        """What the whole stream's own traffic has changed in the automatic settings."""
        settings, drifts, found = self._settings, self.baselines.drifts[WHOLE_INDEX], []
        why = "the live traffic drifts" if drifts else "an alarm lasted for the whole memory"
        if settings.baseline == "auto" and self.baselines.recent(np.array([WHOLE_INDEX]))[0]:
            found.append(f"baseline recent: {why}")
        if drifts and (every := settings.drifting_false_alarm_every) < settings.false_alarm_every:
            found.append(f"false alarm every {format_duration(every, settings.timed)}: {why}")
        return found

    def step(
        self, rows: Closed, names: Names, counts: Ints, sums: Floats
    ) -> tuple[list[Alarm], Moves]:
        """Take in the next closed panes, and the windows that end with them.

        Returns the alarms that began or ended, in time order, and how those windows have moved.
        """
        self.grow(len(names))
        if len(fresh := np.flatnonzero(~self.begun[rows.indexes])):
            new, first = np.unique(rows.indexes[fresh], return_index=True)
            self.begin(new, rows.ages[fresh[first]] - 1)
        alarms: list[Alarm] = []
        moves, start = [], 0
        while start < len(rows):
            run = slice(start, start + self._until_due(rows.ages[start:], rows.panes[start:]))
            changed, moved = self._test(rows.take(run), names, counts[run], sums[run])
            alarms += changed
            moves.append(moved)
            age, pane, start = int(rows.ages[run][-1]), int(rows.panes[run][-1]), run.stop
            self._do_what_is_due(age, pane)
            if start < len(rows):
                self.pass_silence(age, pane, int(rows.panes[start]) - 1)
        return alarms, Moves.join(moves)

    def moves(self, segments: Ints, panes: Ints | int, counts: Ints, sums: Floats) -> Moves:
        """Of any windows of these segments, by the baselines and the alarms as they are now."""
        self.grow(int(segments.max()) + 1)
        usual = self.baselines.usual_shares(segments, panes)
        moved = deviation = np.zeros_like(usual)
        # A reference in no order shrinks no move, so none is hidden.
        if self._solver.moves is not None:
            events = np.maximum(counts, 1.0)
            moved, deviation = self.baselines.window_moves(segments, panes, events, sums)
        sides = self._on(_SHIFT_RULE).astype(np.float64)
        for key, alarm in self._firing.items():
            if alarm.by_labels:
                sides[key.segment, key.subject] = 0
        return Moves(usual, moved, deviation, sides[segments])

    def pass_silence(self, age: int, pane: int, until: int) -> None:
        """No events came after this pane and up to `until`. End the warm-ups that ran out then."""
        if until > pane and not self._settings.season:
            over = self.learning & (self.due <= age + until - pane)
            over &= self.baselines.fresh_events >= max(_FEWEST_EVENTS, self._settings.min_events)
            for due in np.unique(self.due[over]).tolist():
                self._settle(
                    np.flatnonzero(over & (self.due == due)), age, pane + max(due - age, 1)
                )

    def drop(self, indexes: Sequence[int], pane: int) -> list[Alarm]:
        """Forget these segments. Returns their alarms, ended."""
        self.grow(max(indexes) + 1)
        for part in (self, *self._parts.values()):
            part.forget(np.array(indexes))
        return self._end([key for key in self._firing if key.segment in indexes], pane)

    def rebaseline(
        self, indexes: Sequence[int], class_name: str | None, age: int, pane: int
    ) -> list[Alarm]:
        """Learn these baselines anew, of one class or of all. Returns the alarms that this ends.

        A limit is no baseline, so its alarm stays.
        """
        self.grow(max(indexes) + 1)
        baselines, segments = self.baselines, np.array(indexes)
        # Either of two classes is the other's mirror.
        names = self._classes if class_name is None or len(self._classes) == 2 else [class_name]
        ended = [
            key
            for key, alarm in self._firing.items()
            if key.segment in indexes
            and alarm.kind != "limit"
            and (class_name is None or (key.rule == _SHIFT_RULE and alarm.class_name in names))
        ]
        if class_name is None:
            for part in (self, *self._parts.values()):
                if part is not baselines:
                    part.forget(segments)
            baselines.start_again(segments, age)
        else:
            classes = np.array([self._classes.index(name) for name in names])
            where = np.ix_(segments, classes)
            baselines.watched[where] = baselines.kept[where] = baselines.carried[where] = False
            baselines.held_until[where] = age + baselines.history.memory
            self.prefix.zero_channels(
                segments, 1 + np.r_[classes, baselines.adjusted.start + classes]
            )
            self.start_learning(segments[self.begun[segments]], age)
        if self._labelled:
            self._labelled.rebaseline(segments, pane)
        return self._end(ended, pane)

    def begin(self, segments: Ints, age: int | Ints) -> None:
        """These segments' first events come with the pane after this age."""
        baselines, cycle = self.baselines, self._past and self._past.cycle
        baselines.relearns[segments] |= baselines.relearns[WHOLE_INDEX]
        self.start_learning(segments, age)
        baselines.history.begin(segments, age + 1)
        if baselines.season and cycle and self._settings.given.season is None:
            variance = baselines.directions.readout.event_variance(self._solver.shares)
            for segment in segments.tolist():
                baselines.season.seed(segment, cycle, variance)
        if self._stated is not None:
            stated = segments[~baselines.relearns[segments]]
            self.baselines.assume(stated, self._stated)
            if not self._settings.warm_up:
                self.baselines.watched[stated] = self.baselines.kept[stated] = True

    def start_learning(self, segments: Ints, age: int | Ints) -> None:
        """Begin a warm-up with the pane after this age."""
        self.begun[segments] = self.learning[segments] = True
        first = (segments == WHOLE_INDEX) & ~self.seeded[segments]
        first &= ~self.baselines.relearns[segments]
        panes = self._settings.panes_in(self._settings.first_warm_up or self._settings.window)
        self.due[segments] = age + np.where(first, panes, self.baselines.learning_panes)
        self.baselines.fresh_events[segments] = self.baselines.fresh_sums[segments] = 0

    def baseline(self, index: int, name: str, pane: int) -> dict[str, float] | None:
        if index >= len(self.begun) or not self.baselines.watched[index].any():
            flags = self.baselines.relearns
            relearns = flags[WHOLE_INDEX] or flags[index : index + 1].any()
            return None if self._stated is None or relearns else self._named(self._stated)
        if pane < self.armed_pane[index] and not self.baselines.prior_variance[index].any():
            return None
        if self._labelled:
            shares = self._labelled.baseline(index, name, pane)
        else:
            shares = self.baselines.usual_shares(np.array([index]), pane)[0]
        return self._watched(index, self._named(shares))

    def describe(
        self, views: list[SegmentView], indexes: list[int], pane: int
    ) -> list[SegmentView]:
        """Add baselines and alarms to views that hold only the estimates."""
        self.grow(max(indexes) + 1)
        segments = np.array(indexes)
        counts = np.array([max(view.window_events, 1.0) for view in views])
        usual, latest = (
            self.baselines.usual_shares(segments, pane),
            self.prefix.latest(segments, pane),
        )
        # Traffic ebbs and flows, so power is judged by the window that the usual event is in.
        events, weighted = self.events[segments], self.window_sizes[segments]
        busy = np.where(events > 0, weighted / np.maximum(events, 1), counts)
        size, panes = self._settings.min_events // 2, self._settings.window_panes

        def detectable(shares: Floats, events: Floats) -> Floats:
            chances = self._chances(segments, np.maximum(size * panes / events, 1))
            return self._shift.detectable(segments, latest, shares, events, chances)

        present = detectable(usual, counts) + self._shift.bias(segments, latest)[:, None]
        sizes = np.minimum(present, 1), detectable(self.baselines.shares[segments], busy)
        return [
            self._described(view, index, pane, now, usually)
            for view, index, now, usually in zip(views, indexes, *sizes, strict=True)
        ]

    def grow(self, segments: int) -> None:
        if segments > len(self.begun):
            # Room to spare, since growing copies every array.
            segments += segments // 8
            super().grow(segments)
            self.grow_all()

    def grow_all(self) -> None:
        for part in self._parts.values():
            part.grow(len(self.begun))

    def to_state(self) -> State:
        state = {name: part.to_state() for name, part in self._parts.items()}
        return state | {"engine": super().to_state(), "mix": self.baselines.directions.mix}

    def restore(self, state: State) -> None:
        self.baselines.read_near(state["mix"])
        super().restore(state["engine"])
        for name, part in self._parts.items():
            part.restore(state.get(name, {}))
        self.grow_all()

    def resume_firing(self, alarms: Iterable[Alarm], indexes: dict[str, int]) -> list[Alarm]:
        """Put stored alarms on again. Returns those whose segment, baseline or limit is gone."""
        places = {
            (rule.kind, *subject): (number, alarm)
            for number, rule in enumerate(self._rules)
            for alarm, subject in enumerate(rule.subjects)
        }
        self.grow(max(indexes.values()) + 1)
        gone = []
        for alarm in alarms:
            place = places.get((alarm.kind, alarm.class_name, alarm.limit, alarm.figure))
            index = indexes.get(alarm.segment)
            if place and index is not None and (alarm.limit or self.baselines.watched[index].any()):
                self._firing[_Key(index, *place)] = alarm
            else:
                gone.append(alarm)
        return gone

    def _until_due(self, ages: Ints, panes: Ints) -> int:
        """How many rows come before the next review or the end of a warm-up."""
        due = self.due[self.begun].min()
        last = min(int(np.searchsorted(ages, due)), len(ages) - 1)
        if self.learning.any():
            silent = np.diff(panes[: last + 1]) - 1
            ends = (silent > 0) & (ages[:last] + silent >= self.due[self.learning].min())
            last = int(ends.argmax()) if ends.any() else last
        return int(np.searchsorted(ages, ages[last], side="right"))

    def _do_what_is_due(self, age: int, pane: int) -> None:
        """End the warm-ups and hold the reviews that are due."""
        if not (due := self.begun & (self.due <= age)).any():
            return
        if len(segments := np.flatnonzero(due & ~self.learning)):
            calm = ~self.alarmed[segments]
            panes = age - self.reviewed[segments]
            on = self._in_alarm(range(len(self._rules)))[segments]
            self.alarm_panes[segments] = on * (self.alarm_panes[segments] + panes)
            # An alarm that nobody has answered for a whole memory would be deaf for good.
            lasting = self.alarm_panes[segments] >= self.baselines.history.memory
            self.baselines.follows[segments[lasting]] = True
            young = self.alarm_panes[segments] <= _INCIDENT_WINDOWS * self._settings.window_panes
            young &= self._in_alarm([_SHIFT_RULE])[segments] & self.baselines.drifts[segments]
            np.maximum.at(self.baselines.spread_held_until, segments[young], age + 1)
            self.baselines.review(segments, age, panes, calm)
            self._schedule(segments, age)
        fewest = np.full(len(due), max(self._settings.min_events, _FEWEST_EVENTS))
        fewest[WHOLE_INDEX] = self._settings.min_events
        thin = self.baselines.fresh_events + self._gatherer.waiting < fewest
        thin |= self.baselines.fresh_events == 0
        every = max(self._settings.window_panes // 4, 1)
        self.due[due & self.learning & thin] = (age // every + 1) * every
        if len(segments := np.flatnonzero(due & self.learning & ~thin)):
            self._settle(segments, age, pane)

    def _settle(self, segments: Ints, age: int, pane: int) -> None:
        self.armed_pane[segments[~self.baselines.watched[segments].any(axis=1)]] = pane
        # A misfit that outlives a change of reference must not become the normal.
        self.baselines.kept[segments, MISFIT] |= self._on(_MISFIT_RULE)[segments, 0] != 0
        if segments[0] == WHOLE_INDEX and not self.seeded[WHOLE_INDEX]:
            self._seed(age)
        self.baselines.settle(segments, age)
        self.learning[segments] = False
        self._schedule(segments, age)

    def _seed(self, age: int) -> None:
        self.seeded[WHOLE_INDEX], past = True, self._past
        if past and not self.baselines.relearns[WHOLE_INDEX]:
            windows = seed_history(self.baselines, past, age)
            for rule in self._figures:
                rule.seed(WHOLE_INDEX, windows)

    def _in_alarm(self, rules: Iterable[int]) -> Bools:
        """Which segments have one of these rules' alarms on. A limit is no baseline's affair."""
        on = np.zeros(len(self.begun), bool)
        wanted = set(rules) - {_LIMIT_RULE}
        on[[key.segment for key in self._firing if key.rule in wanted]] = True
        return on

    def _schedule(self, segments: Ints, age: int) -> None:
        """Reviews fall on multiples of a power of two, so that many segments share one."""
        baselines = self.baselines
        swings = baselines.overdispersion[segments, -1, baselines.plain].any(axis=1)
        swings = swings & baselines.recent(segments) | self.alarmed[segments]
        panes = baselines.history.span(segments, age) / np.where(swings, _REVIEWS, _REVIEWS**0.5)
        fewest = max(self._settings.window_panes / 2, 4)
        every = 1 << np.ceil(np.log2(np.maximum(panes, fewest))).astype(np.int64)
        self.reviewed[segments], self.due[segments] = age, (age // every + 1) * every
        on = self._in_alarm([_MISFIT_RULE, _SHIFT_RULE])[segments]
        self.alarmed[segments] = self.unsettled[segments] = on
        for number, rule in enumerate(self._figures, _LIMIT_RULE + 1):
            rule.review(segments, self._in_alarm([number])[segments])

    def _chances(self, segments: Ints, gaps: Ints | Floats, ages: Ints | float = np.inf) -> Floats:
        """With segments, the whole stream has half of the budget, and they share the other half."""
        # A segment with a stated baseline is watched at once, but shares only from its first pane.
        born = self.baselines.history.born[1:][self.baselines.watched[1:].any(axis=1)]
        others = np.searchsorted(np.sort(born), ages, side="right")
        parts = np.where(segments == WHOLE_INDEX, 1 + (others > 0), 2 * np.maximum(others, 1))
        settings, drifts = self._settings, self.baselines.drifts[segments]
        every = np.where(drifts, settings.drifting_false_alarm_every, settings.false_alarm_every)
        weight = 1 + sum(rule.watched.budget for rule in self._figures)
        panes = np.clip(gaps, 1, settings.window_panes)
        return np.asarray(panes * settings.pane / every / parts / weight)

    def _test(
        self, rows: Closed, names: Names, counts: Ints, sums: Floats
    ) -> tuple[list[Alarm], Moves]:
        moves = self.moves(rows.indexes, rows.panes, counts, sums)
        steps = self._gatherer.steps(rows)
        if not len(steps):
            return [], moves
        segments = steps.segments
        sizes, count = steps.counts * counts[steps.rows], len(self.events)
        self.events[:] += np.bincount(segments, steps.counts, count)
        self.window_sizes[:] += np.bincount(segments, sizes, count)
        deviations = self.baselines.observe(steps, self.unsettled[segments])
        stretches = self.prefix.add(segments, steps.panes, deviations)

        def unaided(at: Ints) -> Solutions:
            return self._solver.solve(counts[at], sums[at], self._settings.tolerance)

        def solve(at: Ints, hedged: bool, sides: Floats | None = None) -> Solutions:
            moved = moves.take(at) if sides is None else replace(moves.take(at), sides=sides)
            solved = believed(unaided(at), moved, hedged=hedged)
            segment_names = (str(names[index]) for index in rows.indexes[at].tolist())
            whose = zip(segment_names, rows.panes[at].tolist(), strict=True)
            return self._labels.correct(solved, whose) if self._labels else solved

        observed = Observations(
            steps, stretches, self._chances(segments, steps.gaps, steps.ages), counts, solve
        )
        changes = []
        for number, rule in enumerate(self._rules):
            on = self._on(number)[segments]
            if number == _SHIFT_RULE and self._labelled:
                windows = Windows(names, unaided, lambda at, sides: solve(at, True, sides))
                found = self._labelled.judge(observed, on, windows)
            else:
                found = rule.judge(observed, np.asarray(on.any(axis=1)))
            observed.alarmed[rule.kind] = np.asarray(on.any(axis=1))
            if found:
                before, after = _latch(on, segments, found.verdicts)
                observed.alarmed[rule.kind] = np.asarray(after.any(axis=1))
                for step, place in np.argwhere(before != after).tolist():
                    key, row = _Key(int(segments[step]), number, place), steps.rows[step]
                    sides = bool(before[step, place]), bool(after[step, place])
                    changes.append((int(steps.panes[step]), key, sides, step, found))
                    if number == _SHIFT_RULE:
                        later = rows.indexes[row:] == key.segment
                        moves.sides[row:, place][later] = after[step, place] * (
                            (step, place) not in found.by_labels
                        )
        alarms = []
        for pane, key, (was_on, is_on), step, found in sorted(changes, key=lambda c: c[:2]):
            reading = found.reading(step, key.subject)
            alarm = self._alarm(key, str(names[key.segment]), pane, reading)
            # Both, if the share has gone from one side of its baseline to the other.
            if was_on:
                began = self._firing.pop(key)
                ended = replace(alarm, firing=False, since_onset=None, cause=began.cause)
                alarms.append(
                    replace(ended, since=began.since, onset=began.onset, by_labels=began.by_labels)
                )
            if is_on:
                self._firing[key] = alarm
                self.alarmed[key.segment] |= key.rule in (_MISFIT_RULE, _SHIFT_RULE)
                alarms.append(alarm)
        return alarms, moves

    def _alarm(self, key: _Key, segment: str, pane: int, reading: Reading) -> Alarm:
        rule, time = self._rules[key.rule], self._settings.end_of(pane)
        class_name, limit, figure = rule.subjects[key.subject]
        onset = None if reading.panes is None else self._settings.end_of(pane - reading.panes)
        about = rule.kind, True, class_name, segment, time
        return Alarm(*about, *reading[:4], limit, time, figure, onset, *reading[5:])

    def _on(self, number: int) -> Ints:
        """One rule's alarms (segments, alarms): 1 or -1 for those that fired up or down, else 0."""
        on = np.zeros((len(self.begun), len(self._rules[number].subjects)), np.int64)
        for (index, rule, place), alarm in self._firing.items():
            if rule == number:
                up = alarm.estimate > alarm.baseline or alarm.estimate == 1
                on[index, place] = 1 if up or alarm.kind in ("limit", "misfit") else -1
        return on

    def _end(self, keys: list[_Key], pane: int) -> list[Alarm]:
        time = self._settings.end_of(pane)
        return [replace(self._firing.pop(key), firing=False, time=time) for key in keys]

    def _described(
        self, view: SegmentView, index: int, pane: int, now: Floats, usually: Floats
    ) -> SegmentView:
        """A firing alarm holds through silence, but a quiet one is no longer known to be quiet."""
        known, watched = view.estimate is not None, self.baselines.watched[index]

        def states(number: int, able: Iterable[bool]) -> dict[str, bool]:
            subjects = enumerate(zip(self._rules[number].subjects, able, strict=True))
            return {
                limit or name or "": on
                for place, ((name, limit, _), can) in subjects
                if (on := (index, number, place) in self._firing) or (known and can)
            }

        limits = [True] * len(self._settings.limits)
        return replace(
            view,
            baseline=self.baseline(index, view.name, pane),
            warming_up=not watched.any(),
            misfit_alarm=states(_MISFIT_RULE, watched[MISFIT, None]).get(""),
            shift_alarms=states(_SHIFT_RULE, watched[CLASSES]),
            limit_alarms=states(_LIMIT_RULE, limits) if limits else {},
            figure_alarms={
                (rule.kind, subject.figure or "", subject.class_name): on
                for number, rule in enumerate(self._figures, _LIMIT_RULE + 1)
                for place, subject in enumerate(rule.subjects)
                if (on := (index, number, place) in self._firing)
                or (known and rule.series.windows[index].any())
            },
            detectable=self._watched(index, self._named(now)) if known else {},
            usually_detectable=self._watched(index, self._named(usually)),
        )

    def _named(self, values: Floats) -> dict[str, float]:
        return dict(zip(self._classes, values.tolist(), strict=True))

    def _watched(self, index: int, values: dict[str, float]) -> dict[str, float]:
        watched = self.baselines.watched[index, CLASSES].tolist()
        return {name: values[name] for name, on in zip(self._classes, watched, strict=True) if on}


def _latch(on: Ints, segments: Ints, verdicts: Ints) -> tuple[Ints, Ints]:
    """The state of each alarm before and after each step, given its state `on` before them all.

    >>> _latch(np.zeros((4, 1), int), np.zeros(4, int), np.array([[2], [1], [2], [0]]))[1].ravel()
    array([0, 1, 1, 0])
    """
    firsts, decided = run_starts(segments)[:, None], verdicts != HOLD
    last = np.maximum.accumulate(np.where(decided | firsts, np.arange(len(on))[:, None], 0), axis=0)
    after = np.take_along_axis(np.where(decided, verdicts, on), last, axis=0)
    return np.where(firsts, on, np.roll(after, 1, axis=0)), after

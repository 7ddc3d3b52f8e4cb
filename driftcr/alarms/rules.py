"""The rules. Each looks at the same observations, and says which of its alarms fire or clear.

Shift and misfit are one test: over some recent stretch, a linear statistic has left its usual
range. For a shift that is a share, and for a misfit a residual.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np

from driftcr.alarms.baselines import CLASSES, MISFIT, Baselines
from driftcr.alarms.learning import OUTLIER
from driftcr.alarms.sums import Steps, Stretches
from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.solver import Solutions
from driftcr.stream.settings import Limit

# A step's overlapping stretches raise false alarms as often as this many independent tests would.
# Set so that `benchmarks.alarms` spends about half of the budget.
_TESTS_PER_STEP = 4.0
_MISFIT_BUDGET = 0.05
# A swing shorter than this share of a window must add up to as much as one of that length. Without
# it, single odd panes caused four in five wrong pages on real streams.
_BRIEF = 0.25
# What bursts add to the skew, for each unit of a block's excess. Runs of one class give 1.5 and
# real swings nothing; this keeps bursts of mean 100 within the budget.
_BURST_SKEW = 1.0
# An alarm clears when every stretch is back within this share of its margin.
_CLEAR_WITHIN, _CLEAR_MISFIT = 0.4, 0.7
# A change of a residual that is never worth a page, in deviations of one event.
_NEGLIGIBLE = 0.1
# The worst of a hundred real residuals swings this many times as far as their spread suggests.
_RESIDUAL_TAILS = 3.0

_NORMAL = NormalDist()
_95_PERCENT, _NINE_IN_TEN = _NORMAL.inv_cdf(0.975), _NORMAL.inv_cdf(0.9)
_LOG_CHANCES = np.linspace(-40, np.log(0.005), 200)
_SCORES = [-_NORMAL.inv_cdf(chance) for chance in np.exp(_LOG_CHANCES)]

HOLD, CLEAR = 2, 0
# An alarm's baseline and estimate, and any interval.
AlarmFigures = tuple[float, ...]


@dataclass(frozen=True)
class Observations:
    """`chances` is each step's part of the false-alarm budget; the windows are by closed row.

    `solve` gives the windows of some rows as they are reported, so with any correction by labels.
    """

    steps: Steps
    stretches: Stretches
    chances: Floats
    window_counts: Ints
    solve: Callable[[Ints], Solutions]


@dataclass(frozen=True)
class Verdicts:
    """For each step and alarm: 1 or -1 to fire upwards or downwards, CLEAR or HOLD."""

    verdicts: Ints
    figures: Callable[[int, int], AlarmFigures]


class _Pairs(NamedTuple):
    """Some stretches, as an index into arrays (steps, lengths)."""

    steps: Ints
    lengths: Ints


class AlarmRule(ABC):
    kind: Literal["shift", "misfit", "limit"]
    # The class, and the limit's text, of each of the rule's alarms.
    subjects: list[tuple[str | None, str | None]]

    def __init__(self, baselines: Baselines) -> None:
        self._baselines, self._settings = baselines, baselines.settings

    @abstractmethod
    def judge(self, observed: Observations, firing: Bools) -> Verdicts | None:
        """The engine calls this for every run of steps, and latches what it returns.

        `firing` marks the steps whose segment had one of the rule's alarms on before the run.
        None means that all hold.
        """


class ShiftRule(AlarmRule):
    """A share, plain or steadied, is further from its baseline than the tolerance and chance."""

    kind = "shift"

    def __init__(self, baselines: Baselines) -> None:
        super().__init__(baselines)
        self.subjects = [(name, None) for name in baselines.reference.classes]

    def judge(self, observed: Observations, firing: Bools) -> Verdicts | None:
        baselines, steps = self._baselines, observed.steps
        scores = self._scores(steps.segments, observed.chances)
        usual = baselines.shares[steps.segments, None]
        if baselines.season:
            usual = (usual + observed.stretches.means(baselines.offset_channels)).clip(0, 1)
        may_fire = self._may_fire(steps.segments, observed.stretches, usual, scores)
        if not (chosen := firing | np.isin(steps.segments, steps.segments[may_fire])).any():
            return None
        segments, stretches = steps.segments[chosen], observed.stretches.take(chosen)
        usual, scores, counts = usual[chosen], scores[:, chosen], stretches.counts
        moved = np.stack([stretches.means(_channels(part)) for part in self._parts(segments)])
        band, deviation, margin = self._margins(segments, stretches, usual, moved, scores)
        enough = (counts >= self._settings.min_events)[..., None]
        beyond = enough * (np.abs(moved) - band)
        # Weights that were fitted to whole blocks say little of single panes.
        coverage = _coverage(baselines, segments[:, None], counts, stretches.panes)
        beyond[1:] *= (coverage >= _BRIEF)[..., None]
        strength = beyond / margin
        suspect = _Pairs(*np.nonzero((strength > 1).any(axis=(0, 3))))
        bias = np.zeros(counts.shape)
        bias[suspect] = _bias(baselines, segments, stretches, suspect)
        signed = np.sign(moved) * ((beyond - bias[..., None]) / margin).clip(0)
        up, down = signed.max(axis=(0, 2)) > 1, signed.min(axis=(0, 2)) < -1
        clear = (strength.max(axis=(0, 2)) < _CLEAR_WITHIN) & _may_clear(
            baselines, segments, stretches
        )
        verdicts = np.full((len(steps), baselines.classes), HOLD)
        verdicts[chosen] = np.select([up & ~down, down & ~up, clear], [1, -1, CLEAR], HOLD)
        places = np.cumsum(chosen) - 1

        def figures(step: int, alarm: int) -> AlarmFigures:
            """Over the stretch that fired, or else the window."""
            at, side = places[step], verdicts[step, alarm]
            strongest = (side * signed[:, at, :, alarm]).argmax() if side else -1
            reading, stretch = divmod(strongest % (len(moved) * counts.shape[1]), counts.shape[1])
            baseline = float(usual[at, stretch % usual.shape[1], alarm])
            where = reading, at, stretch, alarm
            estimate = float(np.clip(baseline + moved[where], 0, 1))
            half = _95_PERCENT * float(deviation[where])
            return baseline, estimate, max(estimate - half, 0.0), min(estimate + half, 1.0)

        return Verdicts(verdicts, figures)

    def detectable(
        self, segments: Ints, latest: Stretches, usual: Floats, counts: Floats, chances: Floats
    ) -> Floats:
        """The smallest move (segments, K) that windows of `counts` events show 9 times in 10."""
        scores = self._scores(segments, chances)
        panes = np.full((len(segments), 1), self._settings.window_panes)
        # The longest stretch is on average this much of a window. A season's figures are its means.
        counts = counts[:, None] * 7 / 8
        after = latest.means(slice(None), np.s_[:, -1]) * counts
        window = Stretches(counts, panes, np.zeros_like(panes), np.zeros_like(after), after)
        # Towards one half the variance grows, so that is the harder direction.
        side = np.where(usual < 0.5, 1.0, -1.0)[:, None]
        size = np.full((len(self._parts(segments)), *side.shape), 1e-9)
        for _ in range(3):
            band, deviation, margin = self._margins(
                segments, window, usual[:, None], side * size, scores
            )
            size = np.minimum(band + margin + _NINE_IN_TEN * deviation, 1)
        if (swings := self._baselines.reference.solver.moves) is not None:
            # Where classes have drifted, residuals follow the mix and steadying cancels real moves
            # too. So a reading that holds stiller than the true mix did is not that much sharper.
            floor = (scores[1, :, None, None] + _NINE_IN_TEN) * np.sqrt(swings)
            size[1:] = np.maximum(size[1:], floor)
        return np.asarray(size.min(axis=0)[:, 0])

    def bias(self, segments: Ints, latest: Stretches) -> Floats:
        """The room (segments,) that is being left for changed features, on top of `detectable`."""
        bias = np.zeros(latest.counts.shape)
        enough = _Pairs(*np.nonzero(latest.counts >= self._settings.min_events))
        bias[enough] = _bias(self._baselines, segments, latest, enough)
        return np.asarray(bias.max(axis=1))

    def _scores(self, segments: Ints, chances: Floats) -> Floats:
        """For the plain reading and the steadied (2, steps).

        Where swings outweigh sampling, neighbouring tests say the same, and count as one: half a
        window's do for the steadied reading. The plain one has the long tails of bursts.
        """
        baselines = self._baselines
        excess = baselines.dispersion_at(
            segments, baselines.window_events[segments], baselines.plain
        )
        fewest = np.array([[_TESTS_PER_STEP / 2], [min(2 / self._settings.window_panes, 1)]])
        tests = (2 * _TESTS_PER_STEP / (1 + excess.min(axis=1))).clip(fewest, _TESTS_PER_STEP)
        return _score((1 - _MISFIT_BUDGET) * chances / (2 * baselines.classes * tests))

    def _parts(self, segments: Ints) -> list[slice]:
        baselines = self._baselines
        steadied = baselines.controls[np.unique(segments)].any()
        return [baselines.plain, baselines.adjusted] if steadied else [baselines.plain]

    def _may_fire(
        self, segments: Ints, stretches: Stretches, usual: Floats, scores: Floats
    ) -> Bools:
        """A cheap test that every step that can fire passes: most steps end here."""
        variance = self._baselines.directions.readout.event_variance(usual)
        floor = (_CLEAR_WITHIN + 1) / 2 * scores[1, :, None, None] * np.sqrt(variance)
        root = np.sqrt(stretches.counts * (stretches.counts >= self._settings.min_events))
        band, may_fire = self._settings.tolerance.width(usual), np.zeros(len(segments), bool)
        for part in self._parts(segments):
            beyond = (np.abs(stretches.means(_channels(part))) - band) * root[..., None]
            may_fire |= (beyond > floor).reshape(len(segments), -1).any(axis=1)
        return may_fire

    def _margins(
        self, segments: Ints, stretches: Stretches, usual: Floats, moved: Floats, scores: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """For moves (readings, steps, H, K): the tolerance, their deviation, and chance's reach."""
        baselines, directions = self._baselines, self._baselines.directions
        counts = np.maximum(stretches.counts, 1)[..., None]
        band, inverse = (
            self._settings.tolerance.width(usual),
            baselines.inverse_events[segments, None, CLASSES],
        )
        own, weight, slack = 1 / counts, counts * inverse, np.zeros(1)
        if baselines.season:
            weight, slack = map(
                stretches.means, (baselines.error_channel, baselines.slack_channels)
            )
            own = own * (1 + weight)
        # If nothing has changed, these events and the baseline's together give the mix best.
        mix = (usual + moved[0] * weight / (1 + weight)).clip(0, 1)
        # The share may lie anywhere in the band.
        variance = directions.readout.event_variance(mix) + band * np.abs(1 - 2 * mix) + 1e-12
        parts, events = self._parts(segments), 1 / np.maximum(inverse.max(axis=2), 1e-15)
        excess = np.stack([_dispersion(baselines, segments, stretches, part) for part in parts])
        settled = np.stack(
            [baselines.dispersion_at(segments[:, None], events, part) for part in parts]
        )
        sampling = variance * (
            (1 + excess) * own + (1 + settled) * inverse * (not baselines.season)
        )
        deviation = np.sqrt(sampling + baselines.prior_variance[segments, None])
        # Cornish and Fisher's term for a long tail. The baseline's own skew works the other way.
        tail_scale = np.sign(moved) * (1 / counts - inverse) * sampling / deviation**2
        bursts = np.stack([baselines.overdispersion[segments, :1, part] for part in parts])
        tail = (tail_scale * (directions.skew(mix) + _BURST_SKEW * bursts * (1 - 2 * mix))).clip(0)
        score = scores[: len(moved), :, None, None]
        return band + slack, deviation, score * deviation + (score**2 - 1) / 6 * tail


class MisfitRule(AlarmRule):
    """A residual is further from its normal than chance, and any change of mix, can take it."""

    kind = "misfit"

    def __init__(self, baselines: Baselines) -> None:
        super().__init__(baselines)
        self.subjects = [(None, None)]

    def judge(self, observed: Observations, firing: Bools) -> Verdicts | None:
        baselines, steps, stretches = self._baselines, observed.steps, observed.stretches
        # There are many residuals, and their delay matters less, so few lengths are tested.
        lengths = stretches.counts.shape[1]
        tested = np.zeros(stretches.counts.shape, bool)
        tested[:, [*range(0, lengths, 5), lengths - 1]] = True
        tested[:, :-1] &= stretches.counts[:, :-1] < stretches.counts[:, -1:]
        tested &= stretches.counts >= self._settings.min_events
        pairs, residuals = _Pairs(*np.nonzero(tested)), len(baselines.directions.reach)
        scores = _score(_MISFIT_BUDGET * observed.chances / (2 * residuals))[pairs.steps]
        sizes = np.abs(stretches.means(_channels(baselines.residuals), pairs))
        # No residual's range is narrower than this, so most stretches need not be judged.
        calmest = np.sqrt(baselines.directions.class_variance.min(axis=0))
        least = (_CLEAR_MISFIT * scores / np.sqrt(stretches.counts[pairs]))[:, None] * calmest
        kept = (sizes - _NEGLIGIBLE > least).any(axis=1)
        if not (kept.any() or firing.any()):
            return None
        pairs, scores = _Pairs(pairs.steps[kept], pairs.lengths[kept]), scores[kept]
        limits = _range(baselines, steps.segments, stretches, pairs, scores)
        # Features that already differ from the reference's must move by as much again.
        limits += np.abs(baselines.level[steps.segments[pairs.steps], baselines.residuals])
        strength = np.zeros(tested.shape)
        strength[pairs] = ((sizes[kept] - _NEGLIGIBLE) / limits).max(axis=1, initial=0)
        worst = strength.max(axis=1, keepdims=True)
        fire = (worst > 1) & baselines.watched[steps.segments, MISFIT, None]
        clear = (worst < _CLEAR_MISFIT) & _may_clear(baselines, steps.segments, stretches)

        def figures(step: int, _: int) -> AlarmFigures:
            """A change in one field among many hardly shows in the window's misfit."""
            now = observed.solve(steps.rows[step : step + 1]).misfit[0]
            usual = baselines.misfit[steps.segments[step]]
            return float(usual), float(max(now, fire[step, 0] * usual * (1 + worst[step, 0] ** 2)))

        return Verdicts(np.select([fire, clear], [1, CLEAR], HOLD), figures)


class LimitRule(AlarmRule):
    """The window's estimate is past a stated limit, by more than its interval and chance."""

    kind = "limit"

    def __init__(self, baselines: Baselines) -> None:
        super().__init__(baselines)
        limits: tuple[Limit, ...] = self._settings.limits
        self.subjects = [(limit.class_name, str(limit)) for limit in limits]
        self._classes = [baselines.reference.classes.index(limit.class_name) for limit in limits]
        self._shares = np.array([limit.share for limit in limits])
        self._sides = np.array([1 if limit.above else -1 for limit in limits])

    def judge(self, observed: Observations, firing: Bools) -> Verdicts | None:
        baselines, steps = self._baselines, observed.steps
        if not (known := observed.window_counts[steps.rows] >= self._settings.min_events).any():
            return None
        rows = steps.rows[known]
        counts, solved = observed.window_counts[rows], observed.solve(rows)
        ratios, lower, upper = (
            part[:, self._classes] for part in (solved.ratios, solved.lower, solved.upper)
        )
        # The interval holds 95% of single windows. Looking at every pane needs more.
        noise = (solved.ratios @ baselines.directions.readout.class_variance)[:, self._classes]
        excess = baselines.dispersion_at(
            steps.segments[known], np.ones(len(counts)), baselines.plain
        )
        variance = (noise + self._shares * (1 - self._shares)) * (1 + excess[:, self._classes])
        tests = len(self._shares) * min(1, 2 * _TESTS_PER_STEP / self._settings.window_panes)
        more = _score(observed.chances[known] / tests) ** 2 - _95_PERCENT**2
        reach = np.where(self._sides > 0, ratios - lower, upper - ratios)
        past = self._sides * (ratios - self._shares)
        fire = past > np.sqrt(reach**2 + variance * (more / counts)[:, None])
        usual = baselines.window_events[steps.segments[known]]
        clear = (past <= 0) & (counts >= _BRIEF * usual)[:, None]
        verdicts = np.full((len(steps), len(self._shares)), HOLD)
        verdicts[known] = np.select([fire, clear], [1, CLEAR], HOLD)
        places = np.cumsum(known) - 1

        def figures(step: int, alarm: int) -> AlarmFigures:
            at = places[step], alarm
            return tuple(map(float, (self._shares[alarm], ratios[at], lower[at], upper[at])))

        return Verdicts(verdicts, figures)


def _score(chances: Floats) -> Floats:
    """The standard scores that are passed with these chances."""
    return np.asarray(np.interp(np.log(chances), _LOG_CHANCES, _SCORES))


def _channels(statistics: slice) -> slice:
    return slice((statistics.start or 0) + 1, statistics.stop + 1)


def _coverage(baselines: Baselines, segments: Ints, counts: Floats, panes: Ints) -> Floats:
    """How much of a window a stretch is, by its time or by its events."""
    by_events = counts / np.maximum(baselines.window_events[segments], 1)
    return np.asarray(np.maximum(panes / baselines.settings.window_panes, by_events))


def _dispersion(
    baselines: Baselines, segments: Ints, stretches: Stretches, statistics: slice, which: Any = None
) -> Floats:
    """The excess of every stretch, or of the pairs (steps, stretches) in `which`."""
    segments, which = (segments[:, None], ...) if which is None else (segments[which.steps], which)
    counts = stretches.counts[which]
    brevity = np.maximum(_BRIEF / _coverage(baselines, segments, counts, stretches.panes[which]), 1)
    return np.asarray(baselines.dispersion_at(segments, counts, statistics) * brevity[..., None])


def _may_clear(baselines: Baselines, segments: Ints, stretches: Stretches) -> Bools:
    """Whether an alarm may clear: traffic that has thinned out is no evidence that all is well."""
    counts, panes = stretches.counts[:, -1], stretches.panes[:, -1]
    fewest = baselines.settings.min_events
    plenty = fewest**2 * (1 + baselines.overdispersion[segments, 0, baselines.plain].max(axis=1))
    enough = np.maximum(np.minimum(_BRIEF * baselines.window_events[segments], plenty), fewest)
    covered = _coverage(baselines, segments, counts, panes) >= 0.5
    return np.asarray((counts >= enough) & covered)[:, None]


def _range(
    baselines: Baselines, segments: Ints, stretches: Stretches, pairs: _Pairs, scores: Floats
) -> Floats:
    """How far the residuals (pairs, R) of these stretches may lie with the features unchanged."""
    directions, owners = baselines.directions, segments[pairs.steps]
    counts, scores = np.maximum(stretches.counts[pairs], 1)[:, None], scores[:, None]
    moved = stretches.means(_channels(baselines.plain), pairs)
    mix = (baselines.shares[owners] + moved).clip(1e-9, 1)
    variance = mix @ directions.class_variance / mix.sum(axis=1, keepdims=True)
    variance *= 1 + _RESIDUAL_TAILS**2 * _dispersion(
        baselines, segments, stretches, baselines.residuals, pairs
    )
    chance = scores * np.sqrt(
        variance * (1 / counts + baselines.inverse_events[owners, MISFIT, None])
    )
    odd_events = (scores**2 - 1) / 6 * directions.reach / counts
    # Each class has a adjusted residual of its own, so a new mix has a new one.
    leak = OUTLIER * (directions.leak + np.abs(baselines.level[owners, baselines.residuals]))
    return np.asarray(
        chance + odd_events + leak * np.abs(moved).max(axis=1, keepdims=True).clip(0, 1)
    )


def _bias(baselines: Baselines, segments: Ints, stretches: Stretches, pairs: _Pairs) -> Floats:
    """How far changed features may have moved the shares, from the first suspicion of a change."""
    sizes = np.abs(stretches.means(_channels(baselines.residuals), pairs))
    usual = _range(baselines, segments, stretches, pairs, np.full(len(sizes), OUTLIER))
    bias = ((sizes - usual) * baselines.directions.leverage).max(axis=1, initial=0)
    return np.asarray(bias * baselines.watched[segments[pairs.steps], MISFIT])

"""From sums of features to shares, intervals and how far to believe them, for many windows."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from driftcr.data.types import Bools, Floats, Ints
from driftcr.model.embedding import Embedding
from driftcr.model.estimate import Estimate
from driftcr.model.misfit import Checks, Doubt
from driftcr.model.mix import ClassMoments, bounds, most_likely_shares, share_intervals, smoothed
from driftcr.model.readout import Readout
from driftcr.model.tolerance import Tolerance

_ROUNDS = 3
_BATCH_NUMBERS = 200_000


@dataclass(frozen=True)
class Solutions:
    """One row a window."""

    classes: tuple[str, ...]
    fields: tuple[str, ...]
    events: Floats
    ratios: Floats
    lower: Floats
    upper: Floats
    misfit: Floats
    unknown: Floats
    trusted: Bools
    field_shift: Floats

    def estimate(
        self, i: int, time: datetime | int | None = None, segment: str | None = None
    ) -> Estimate:
        return Estimate(
            ratios=dict(zip(self.classes, self.ratios[i].tolist(), strict=True)),
            lower=dict(zip(self.classes, self.lower[i].tolist(), strict=True)),
            upper=dict(zip(self.classes, self.upper[i].tolist(), strict=True)),
            events=int(self.events[i]),
            misfit=float(self.misfit[i]),
            unknown=float(self.unknown[i]),
            trusted=bool(self.trusted[i]),
            field_shift=dict(zip(self.fields, self.field_shift[i].tolist(), strict=True)),
            time=time,
            segment=segment,
        )


@dataclass(frozen=True)
class Solver:
    """`shares` is the reference's own mix; `tempers`, that it is real traffic to fall back on.

    `alike` (K, K) marks classes that cannot be told apart, `skewness` (K, K) is that of one event's
    reading.
    """

    classes: tuple[str, ...]
    fields: tuple[str, ...]
    shares: Floats
    tempers: bool
    moments: ClassMoments
    checks: Checks
    alike: Bools
    skewness: Floats
    embedding: Embedding

    def solve(self, counts: Ints | Floats, sums: Floats, tolerance: Tolerance) -> Solutions:
        """Solve windows of `counts` (G,) events, one or more each, with these `sums` (G, D)."""
        counts = np.asarray(counts, dtype=np.float64)
        numbers = len(self.classes) * self.moments.means.size + sums.shape[1]
        step = max(1, _BATCH_NUMBERS // numbers)
        parts = [
            self._solve(counts[i : i + step], sums[i : i + step], tolerance)
            for i in range(0, max(len(counts), 1), step)
        ]
        columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Solutions(self.classes, self.fields, counts, *columns)

    def readout(self, mix: Floats) -> Readout:
        """The linear reading of the shares that has the least noise near `mix`."""
        moments = self.moments
        weights, covariances = moments.readout_weights(np.asarray(mix, dtype=np.float64))
        variance = moments.class_variance(weights)[0]
        return Readout(
            np.pad(weights[0], ((0, 0), (0, self.embedding.width - weights.shape[2]))),
            1 / len(self.classes) - weights[0] @ moments.centre,
            variance,
            self.skewness * variance**1.5,
            moments.cautious_rows,
            moments.lasting_variance(weights, covariances)[0],
        )

    def residuals(self, counts: Ints | Floats, sums: Floats) -> Floats:
        """What no mix explains (G, R). It is linear in the windows' means, and 0 on average."""
        return self.checks.residuals(self._means(counts, sums)[1])

    @property
    def residual_variance(self) -> Floats:
        """The variance (K, R) of one event's residuals, by its class."""
        return self.checks.residual_variance

    def missing_ratios(self, count: int, sums: Floats) -> dict[str, float]:
        missing = sums[self.embedding.blocks["missing"]] / count
        return dict(zip(self.fields, missing.tolist(), strict=True))

    def margins(self, counts: Floats) -> Floats:
        """Half the interval's width (G, K) in windows of the reference's own mix."""
        moments, mixes = self.moments, np.tile(self.shares, (len(counts), 1))
        weights, covariances = moments.least_squares(smoothed(mixes), counts)
        variance = moments.class_variance(weights)
        lasting = moments.lasting_variance(weights, covariances)
        sides = share_intervals(mixes, counts, moments.cautious_rows, variance, lasting)
        lower, upper = bounds(mixes, *sides, self.alike)
        return (upper - lower) / 2

    def by_field(self, watched: Floats) -> Floats:
        """Each field's largest (G, fields) of `watched`: two numbers a probe, then one a field."""
        order, starts = self._field_runs
        return np.maximum.reduceat(watched[:, order], starts, axis=1)

    @property
    def watched(self) -> int:
        """How many of the last features belong to single fields."""
        return self.embedding.probes.width + len(self.fields)

    @cached_property
    def _field_runs(self) -> tuple[Ints, Ints]:
        every = np.arange(len(self.fields))
        owners = np.concatenate([np.tile(self.embedding.probes.owners, 2), every])
        return np.argsort(owners, kind="stable"), np.searchsorted(np.sort(owners), every)

    def _means(self, counts: Ints | Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Of the tuned block, and of the checked ones."""
        means: Floats = sums / np.asarray(counts, np.float64)[:, None]
        return means[:, self.embedding.blocks["tuned"]], means[:, self.embedding.checked]

    def _fit(self, counts: Floats, tuned: Floats) -> tuple[Floats, Floats, Floats]:
        """The mixes, with the variances that `share_intervals` takes.

        The best weights depend on the mix, so the two are found in turns.
        """
        moments, even = self.moments, 1 / len(self.classes)
        mixes = np.full((len(counts), len(self.classes)), even)
        for _ in range(_ROUNDS if moments.weighted else 1):
            weights, covariances = moments.least_squares(smoothed(mixes), counts)
            centres = even + np.einsum("gkt,gt->gk", weights, tuned - moments.centre)
            mixes = most_likely_shares(centres, covariances)
        return (
            mixes,
            moments.class_variance(weights),
            moments.lasting_variance(weights, covariances),
        )

    def _solve(self, counts: Floats, sums: Floats, tolerance: Tolerance) -> tuple[Any, ...]:
        tuned, rest = self._means(counts, sums)
        mixes, variance, lasting = self._fit(counts, tuned)
        findings = self.checks.examine(rest, mixes, counts, self.watched)
        sampling = np.einsum("gj,gjk->gk", self.moments.loads(mixes, counts), variance)
        doubt = Doubt(findings, sampling, lasting, np.einsum("gj,gjk->gk", mixes, variance))
        # Once without what lasts, and once with it.
        below, above = share_intervals(
            mixes, counts, self.moments.cautious_rows, variance, np.stack([0 * lasting, lasting])
        )
        lower, upper = bounds(mixes, doubt.reach(*below), doubt.reach(*above), self.alike)
        ratios = doubt.tempered(mixes, self.shares) if self.tempers else mixes
        return (
            ratios,
            np.minimum(lower, ratios),
            np.maximum(upper, ratios),
            findings.misfit,
            findings.unknown,
            doubt.trusted(upper, tolerance),
            self.by_field(findings.shifts),
        )

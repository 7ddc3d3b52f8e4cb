"""Whether a window looks like any mix of the classes, and if not, in which field."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from driftcr.data.types import Bools, Floats
from driftcr.model.mix import smoothed
from driftcr.model.tolerance import Tolerance

MAX_RESIDUALS = 128

_CHANCE_Z = 3.7
_UNKNOWN_Z = 3.0
_FIELD_Z = 5.5
# No feature's mean is moved by more than 2 / events by one odd event.
_ODD_EVENTS_REACH = 3.0
# Real data is never quite as even as independent draws, so a smaller misfit proves nothing.
_LEAST_MISFIT = 3.0
# A field that is off by one deviation of single events counts like this error in a share.
_ERROR_PER_DEVIATION = 0.036
# How far a share may plausibly be from the one it had in an ordered reference.
_PLAUSIBLE_MOVE = 0.15


class Misfit(NamedTuple):
    """What the checks make of G windows."""

    # The squared residual over what sampling gives, the most that chance makes of that ratio,
    # and what was usual for it within an ordered reference.
    misfit: Floats
    chance: Floats
    usual: Floats
    # The share of no known class, and the least that it can be.
    unknown: Floats
    least_unknown: Floats
    # Each watched feature's distance (G, features) from what the mix predicts, in standard errors.
    shifts: Floats
    # The largest such distance that is beyond chance, in deviations of single events.
    worst_field: Floats
    # The most that such a distance mimics each class (G, K): times the variance of one event's
    # reading, it is the error that the feature would put into that share.
    mimicry: Floats


@dataclass(frozen=True)
class Checks:
    """The classes in all but the tuned features: `means` and `variances` (K, C) of `rows` rows.

    `projection` (C, R) whitens those features and removes every change of mix.
    `residual_variance` (K, R) is what one event adds there, `overlap` (K, K) holds the traces of
    products of the classes' residual covariances, and `tails` (K,) the variance of one event's
    squared residual. `mass` (C,) reads about 1 on a known event and about 0 on a distant one.
    The wanders are variances over the time of an ordered reference.
    """

    rows: Floats
    means: Floats
    variances: Floats
    projection: Floats
    residual_variance: Floats
    overlap: Floats
    tails: Floats
    mass: Floats
    mass_variance: Floats
    wander: Floats
    residual_wander: Floats
    mass_wander: Floats

    @cached_property
    def _origin(self) -> Floats:
        return np.asarray(self.means.mean(axis=0) @ self.projection)

    def residuals(self, means: Floats) -> Floats:
        return means @ self.projection - self._origin

    def examine(self, means: Floats, mixes: Floats, counts: Floats, watched: int) -> Misfit:
        """Compare windows' `means` with their `mixes`. Fields own the last `watched`."""
        loads = mixes / counts[:, None] + mixes**2 / self.rows
        return Misfit(
            *self._misfit(means, mixes, counts, loads),
            *self._unknown(means, mixes, loads),
            *self._shifts(means[:, -watched:], mixes, counts, loads),
        )

    def _misfit(
        self, means: Floats, mixes: Floats, counts: Floats, loads: Floats
    ) -> tuple[Floats, Floats, Floats]:
        expected = loads @ self.residual_variance.sum(axis=1)
        variance = 2 * np.einsum("gj,gj->g", loads @ self.overlap, loads)
        variance += (mixes / counts[:, None] ** 3 + mixes**4 / self.rows**3) @ self.tails
        # Wilson and Hilferty's quantile of a chi-square with Satterthwaite's degrees of freedom.
        spread = np.minimum(variance / expected**2 / 9, 1)
        chance = (1 - spread + _CHANCE_Z * np.sqrt(spread)) ** 3
        residuals = self.residuals(means)
        misfit = np.einsum("gr,gr->g", residuals, residuals) / expected
        return misfit, chance, 1 + self.residual_wander.sum() / expected

    def _unknown(self, means: Floats, mixes: Floats, loads: Floats) -> tuple[Floats, Floats]:
        known = np.maximum(mixes @ (self.means @ self.mass), 1e-9)
        unknown = np.clip(1 - means @ self.mass / known, 0, 1)
        error = np.sqrt(loads @ self.mass_variance + self.mass_wander) / known
        return unknown, np.maximum(unknown - _UNKNOWN_Z * error, 0)

    def _shifts(
        self, means: Floats, mixes: Floats, counts: Floats, loads: Floats
    ) -> tuple[Floats, Floats, Floats]:
        watched = slice(-means.shape[1], None)
        classes, variances = self.means[:, watched], self.variances[:, watched]
        predicted = mixes @ classes
        # The spread between classes counts as noise, or a mix that one broken field has thrown off
        # would put the blame on the fields that tell the classes apart best.
        between = np.maximum(mixes @ np.square(classes) - np.square(predicted), 0)
        noise = loads @ variances + loads.sum(axis=1, keepdims=True) * between
        gaps, errors = np.abs(means - predicted), np.sqrt(noise + self.wander[watched])
        proven = gaps > _FIELD_Z * errors + _ODD_EVENTS_REACH / counts[:, None]
        spread = np.sqrt(mixes @ variances + between)
        deviations = proven * gaps / spread
        mimicry = np.zeros_like(mixes)
        for at in np.flatnonzero(proven.any(axis=1)):
            mix = smoothed(mixes[at])
            # Each class against the rest of the mix.
            contrasts = np.abs(classes - mix @ classes) / (1 - mix)[:, None]
            mimicry[at] = (contrasts * deviations[at] / spread[at]).max(axis=1)
        return gaps / errors, deviations.max(axis=1), mimicry


@dataclass(frozen=True)
class Doubt:
    """Of G windows. `findings` come from the checks, and the rest is (G, K).

    `sampling` and `lasting` are the variances of the shares from chance and from the wander of an
    ordered reference, and `reading` that of one event's reading. Events that have strayed some
    number of standard errors where the checks can see it are taken to have strayed as many where
    they cannot: along a change of mix.
    """

    findings: Misfit
    sampling: Floats
    lasting: Floats
    reading: Floats

    @property
    def proven(self) -> Bools:
        """Whether the misfit is beyond chance."""
        return self.findings.misfit > np.maximum(self.findings.chance, _LEAST_MISFIT)

    @property
    def beyond_sampling(self) -> Floats:
        return np.maximum(self.findings.misfit, 1)[:, None]

    @property
    def beyond_wander(self) -> Floats:
        return np.maximum(self.findings.misfit / self.findings.usual, 1)[:, None]

    @property
    def strangers(self) -> Floats:
        """The share (G, 1) that is surely of no known class. It may have been counted in any."""
        return (self.findings.least_unknown * self.proven)[:, None]

    def reach(self, by_chance: Floats, with_wander: Floats) -> Floats:
        """One side of the interval, from that side without and with the reference's wander."""
        widened = (
            by_chance * np.sqrt(self.beyond_sampling),
            with_wander * np.sqrt(self.beyond_wander),
        )
        return np.asarray(np.maximum(*widened) + self.strangers)

    def trusted(self, upper: Floats, tolerance: Tolerance) -> Bools:
        """False where something is wrong beyond chance, and by more than the tolerance."""
        allowed = tolerance.width(upper)
        variance = np.maximum(self.sampling * self.beyond_sampling, self._with_wander)
        added = np.sqrt(variance) - np.sqrt(self.sampling)
        blurred = self.proven & (added > allowed).any(axis=1)
        broken = _ERROR_PER_DEVIATION * self.findings.worst_field
        foreign = np.maximum(broken, self.strangers[:, 0]) > allowed.max(axis=1)
        # A field that is mostly 0 hardly moves in deviations, and may still tell a class apart.
        misled = (self.findings.mimicry * self.reading > allowed).any(axis=1)
        return np.asarray(~(blurred | foreign | misled))

    def tempered(self, mixes: Floats, usual_mix: Floats) -> Floats:
        """Estimates drawn towards the usual mix, as far as drift has made them worthless."""
        drift = (self._with_wander - self.sampling).max(axis=1) * self.proven
        # Steeper than a Gaussian prior would pull, so that a usable estimate is left as it is.
        pull = drift**2 / (drift**2 + _PLAUSIBLE_MOVE**4)
        return np.asarray(mixes + pull[:, None] * (usual_mix - mixes))

    @property
    def _with_wander(self) -> Floats:
        return (self.sampling + self.lasting) * self.beyond_wander

"""What the checks mean for an estimate: how much wider its interval, and whether to believe it."""

from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Bools, Floats
from driftcr.model.checks import Findings
from driftcr.model.tolerance import Tolerance

# Real data is never quite as even as independent draws, so a smaller misfit proves nothing.
_LEAST_MISFIT = 3.0
# A field that is off by one deviation of single events counts like this error in a share.
_ERROR_PER_DEVIATION = 0.036
# How far a share may plausibly be from the one it had in an ordered reference.
_PLAUSIBLE_MOVE = 0.15


@dataclass(frozen=True)
class Doubt:
    """Of G windows. `findings` come from the checks, and the rest is (G, K).

    `sampling` and `lasting` are the variances of the shares from chance and from the wander of an
    ordered reference, and `reading` that of one event's reading. Events that have strayed some
    number of standard errors where the checks can see it are taken to have strayed as many where
    they cannot: along a change of mix.
    """

    findings: Findings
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

"""What each class looks like in the tuned block, and the least-squares fit of a mix to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftcr.data import stored
from driftcr.data.types import Floats, State

FEW_ROWS = 30

_RIDGE = 0.005
# Wander is measured on a few stretches of time. Weights that believed all of it would overfit.
_WANDER_IN_WEIGHTS = 0.5
_DEPENDENCE = 1.35
_READOUT_EVENTS = 1000.0
# A vague prior on the shares, which keeps the fit finite where classes coincide.
_PRIOR_PRECISION = 0.01


@dataclass(frozen=True)
class Moments:
    """Means (K, T) and covariances (K, T, T) of the tuned features, from `rows` (K,) unseen rows.

    `wander` (T, T) is the covariance of a window's mean that no number of events averages away.
    Without `weighted`, the fit is the paper's: plain least squares.
    """

    rows: Floats
    means: Floats
    covariances: Floats
    wander: Floats
    weighted: bool

    @classmethod
    def from_state(cls, state: State, classes: int, width: int) -> "Moments":
        moments = cls(
            stored.array(state, "rows", (classes,), low=1),
            stored.array(state, "means", (classes, width)),
            stored.array(state, "covariances", (classes, width, width)),
            stored.array(state, "wander", (width, width)),
            stored.entry(state, "weighted", bool),
        )
        for matrix in (*moments.covariances, moments.wander):
            sizes = np.linalg.eigvalsh(matrix)
            if sizes[0] < -1e-6 * sizes[-1] or not np.allclose(matrix, matrix.T):
                raise stored.damaged("covariances")
        return moments

    @cached_property
    def centre(self) -> Floats:
        return np.asarray(self.means.mean(axis=0))

    @cached_property
    def _plane(self) -> Floats:
        """An orthonormal basis (K, K - 1) of the changes of mix."""
        return np.linalg.svd(np.ones((len(self.rows), 1)))[0][:, 1:]

    @cached_property
    def cautious_rows(self) -> Floats:
        """`rows` as intervals count them.

        Each row trained the models that judged the others, so they are not quite independent; and
        the variance of a small class is itself uncertain, as in Student's t.
        """
        return self.rows / _DEPENDENCE / (1 + 5 / self.rows)

    def loads(self, mixes: Floats, counts: Floats) -> Floats:
        """How much of each class's covariance reaches the mean: the window's and our own."""
        return mixes / counts[:, None] + mixes**2 / self.rows

    def least_squares(self, mixes: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Weights (G, K, T) that are best near each mix, and their nominal covariance (G, K, K).

        The shares are 1 / K + weights @ (window mean - centre).
        """
        contrasts = (self.means - self.centre).T @ self._plane
        if self.weighted:
            scaled = np.linalg.solve(self._noise(mixes, counts), contrasts)
        else:
            scale = 1e-8 * np.square(contrasts).sum() + 1e-30
            scaled = np.broadcast_to(contrasts / scale, (len(mixes), *contrasts.shape))
        information = contrasts.T @ scaled + _PRIOR_PRECISION * np.eye(contrasts.shape[1])
        lifted = self._plane @ np.linalg.inv(information)
        return lifted @ scaled.transpose(0, 2, 1), lifted @ self._plane.T

    def readout_weights(self, mix: Floats) -> tuple[Floats, Floats]:
        """`least_squares` for one mix, to be used at any number of events."""
        return self.least_squares(smoothed(mix[None]), np.array([_READOUT_EVENTS]))

    def class_variance(self, weights: Floats) -> Floats:
        """The variance (G, true class, K) of one event's reading."""
        flat = weights.reshape(-1, weights.shape[2])
        variance = np.einsum("jrt,rt->jr", flat @ self.covariances, flat)
        by_class: Floats = variance.reshape(len(self.rows), *weights.shape[:2])
        return np.maximum(by_class.transpose(1, 0, 2), 0)

    def lasting_variance(self, weights: Floats, covariances: Floats) -> Floats:
        """The variance (G, K) from wander, and from what the features leave to the prior."""
        wander = np.maximum(np.einsum("gkt,gkt->gk", weights @ self.wander, weights), 0)
        return np.asarray(wander + _PRIOR_PRECISION * np.square(covariances).sum(axis=2))

    def _noise(self, mixes: Floats, counts: Floats) -> Floats:
        width = self.means.shape[1]
        noise = np.tensordot(self.loads(mixes, counts), self.covariances, 1)
        noise += _WANDER_IN_WEIGHTS * self.wander
        ridge = _RIDGE * np.einsum("gtt->g", noise) / width + 1e-16
        return np.asarray(noise + ridge[:, None, None] * np.eye(width))


def smoothed(mixes: Floats) -> Floats:
    """Never weight a fit as if a class could not occur."""
    return np.asarray(0.99 * mixes + 0.01 / mixes.shape[-1])

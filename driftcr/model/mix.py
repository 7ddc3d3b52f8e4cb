"""The mix reading: the least-squares fit of class means to a window, and its intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftcr.data.types import Bools, Floats
from driftcr.errors import DriftcrError

FEW_ROWS = 30

_RIDGE = 0.005
# Wander is measured on a few stretches of time. Weights that believed all of it would overfit.
_WANDER_IN_WEIGHTS = 0.5
_DEPENDENCE = 1.35
_READOUT_EVENTS = 1000.0
# A vague prior on the shares, which keeps the fit finite where classes coincide.
_PRIOR_PRECISION = 0.01
Z_95 = 1.959964
_SLACK = 1e-10
_BLOCK_ROUNDS = 10


@dataclass(frozen=True)
class ClassMoments:
    """Means (K, T) and covariances (K, T, T) of the tuned features, from `rows` (K,) unseen rows.

    `wander` (T, T) is the covariance of a window's mean that no number of events averages away.
    Without `weighted`, the fit is the paper's: plain least squares.
    """

    rows: Floats
    means: Floats
    covariances: Floats
    wander: Floats
    weighted: bool

    @cached_property
    def centre(self) -> Floats:
        return np.asarray(self.means.mean(axis=0))

    @cached_property
    def _plane(self) -> Floats:
        return mix_changes(len(self.rows))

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


def share_intervals(
    shares: Floats,
    counts: Floats,
    class_rows: Floats,
    class_variance: Floats,
    lasting_variance: Floats,
) -> tuple[Floats, Floats]:
    """How far below and above each share (G, K) the truth can be, at most 1.

    A class is moved while the others keep their proportions. The variance of its estimate is then
    a quadratic in the move, and each end is where the move is Z_95 standard errors.
    """
    others = (shares[:, :, None] + 1e-9) * (1 - np.eye(shares.shape[1]))
    others /= others.sum(axis=1, keepdims=True)
    own = np.einsum("gkk->gk", class_variance)
    own_window, own_reference = own / counts[:, None], own / class_rows
    window = np.einsum("gjk,gjk->gk", others, class_variance) / counts[:, None]
    reference = np.einsum("gjk,gjk->gk", others**2 / class_rows[:, None], class_variance)

    rest = 1 - shares
    level = shares * (own_window + shares * own_reference) + rest * (window + rest * reference)
    level = Z_95**2 * (level + lasting_variance) + 1e-18
    slope = Z_95**2 * (own_window - window + 2 * (shares * own_reference - rest * reference))
    room = 1 - Z_95**2 * (own_reference + reference)
    root = np.sqrt(slope**2 + 4 * np.maximum(room, 0) * level)
    below, above = (
        np.where(room > 0, 2 * level / np.maximum(root + sign * slope, 2 * level), 1.0)
        for sign in (1, -1)
    )
    return below, above


def bounds(shares: Floats, below: Floats, above: Floats, alike: Bools) -> tuple[Floats, Floats]:
    """The ends of the intervals. Classes that are `alike` (K, K) may split their total any way."""
    lower = np.where(alike.any(axis=1), 0, np.maximum(shares - below, 0))
    upper = np.minimum(shares + above, 1)
    upper = upper + upper @ alike
    return lower, np.minimum(upper, 1 - (lower.sum(axis=1, keepdims=True) - lower))


def least_squares_shares(gram: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """The θ that sum to 1 and minimise θᵀ gram θ - 2 θᵀ linear, and their covariance.

    `gram` is (..., K, K) and `linear` (..., programs, K); both results have one row a program.
    """
    classes = gram.shape[-1]
    plane = mix_changes(classes)
    information = plane.T @ gram @ plane
    size = np.trace(information, axis1=-2, axis2=-1)[..., None, None]
    # Classes that coincide get equal shares.
    ridge = (1e-7 * size + 1e-10) * np.eye(classes - 1)
    covariance = plane @ np.linalg.inv(information + ridge) @ plane.T
    centres = 1 / classes + (linear - gram.mean(axis=-2, keepdims=True)) @ covariance
    return centres, np.broadcast_to(covariance[..., None, :, :], (*centres.shape, classes))


def minimise_shares(gram: Floats, linear: Floats) -> Floats:
    """`least_squares_shares`, but never negative."""
    return most_likely_shares(*least_squares_shares(gram, linear))


def mix_changes(classes: int) -> Floats:
    """An orthonormal basis (K, K - 1) of the changes of mix."""
    return np.linalg.svd(np.ones((classes, 1)))[0][:, 1:]


def most_likely_shares(centres: Floats, covariances: Floats) -> Floats:
    """The nearest point of the simplex in the covariance's metric, by principal pivoting.

    The answer is centre + covariance @ pushes, where only a share held at 0 is pushed, upwards.
    `centres` is (..., K) and `covariances` (..., K, K).
    """
    shape, classes = centres.shape, centres.shape[-1]
    centres, covariances = centres.reshape(-1, classes), covariances.reshape(-1, classes, classes)
    shares, held = centres.copy(), centres < 0
    todo = np.flatnonzero(held.any(axis=1))
    for turn in range(_BLOCK_ROUNDS + 50 * classes):
        if not len(todo):
            shares = np.where(held, 0, np.maximum(shares, 0))
            return np.asarray(shares / shares.sum(axis=1, keepdims=True)).reshape(shape)
        covariance, at_zero = covariances[todo], held[todo]
        system = np.where(at_zero[:, :, None] & at_zero[:, None, :], covariance, np.eye(classes))
        pushes = np.linalg.solve(system, (-centres[todo] * at_zero)[..., None])
        shares[todo] = centres[todo] + (covariance @ pushes)[..., 0]
        own_moves = pushes[..., 0] * np.einsum("gkk->gk", covariance)
        wrong = np.where(at_zero, own_moves, shares[todo]) < -_SLACK
        if turn >= _BLOCK_ROUNDS:
            # Swapping all at once is quick but can cycle; one at a time, in order, cannot.
            wrong &= wrong.cumsum(axis=1) == 1
        held[todo] ^= wrong
        todo = todo[wrong.any(axis=1)]
    raise DriftcrError("The solve for the class ratios did not converge.")

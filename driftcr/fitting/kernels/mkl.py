"""The kernel learning of Iyer, Nath and Sarawagi (2014), by cutting planes.

Over weights w >= 0, with mmd_i the objective of the estimate on set i, whose true shares are θ*:

    minimise  |w|_1 + C Σ ξ_i + B maxeig(-Σ_j w_j G_j)
    so that   mmd_i(θ) - mmd_i(θ*) >= |θ - θ*|_∞ - ξ_i   for all θ at least ε from θ*

Every function takes a row of weights for each setting of B and C, and solves them side by side.
"""

from typing import NamedTuple

import numpy as np

from driftcr.data.types import Bools, Floats
from driftcr.fitting.kernels.trials import Trials
from driftcr.model.simplex import minimise_shares

EPSILON = 0.05
_MAX_ROUNDS = 10
_DESCENT_STEPS = 100
_VIOLATION_TOLERANCE = 0.002


class Costs(NamedTuple):
    """The paper's B and C, (settings,) each. B <= 1/2 keeps the problem bounded."""

    eigenvalue: Floats
    slack: Floats


class Cuts(NamedTuple):
    """Margin constraints, each of the form gains · w >= margin - ξ."""

    gains: Floats  # (settings, sets, cuts, kernels)
    margins: Floats  # (settings, sets, cuts)

    def violations(self, weights: Floats) -> Floats:
        flat = self.gains.reshape(len(weights), -1, weights.shape[1])
        return self.margins - (flat @ weights[:, :, None]).reshape(self.margins.shape)

    def join(self, other: "Cuts") -> "Cuts":
        return Cuts(*(np.concatenate(pair, axis=2) for pair in zip(self, other, strict=True)))


def learn_weights(trials: Trials, costs: Costs) -> Floats:
    """Kernel weights, (settings, kernels). Each round adds the worst constraint of every set."""
    # A weight of one unit makes any kernel's margins about 1, however wide the kernel is.
    units = 1 / trials.separation()
    weights = np.tile(units * (units == units.min()), (len(costs.slack), 1))
    contrasts = contrast_grams(trials.grams)
    cuts = most_violated(trials, weights)
    for round_ in range(_MAX_ROUNDS):
        weights = _descend(weights, units / (1 + round_), cuts, contrasts, costs)
        slack = np.maximum(cuts.violations(weights).max(axis=2), 0)
        new = most_violated(trials, weights)
        excess = np.maximum(new.violations(weights)[:, :, 0] - slack, 0)
        if excess.mean(axis=1).max() < _VIOLATION_TOLERANCE:
            break
        cuts = cuts.join(new)
    return weights


def contrast_grams(grams: Floats) -> Floats:
    """The paper's G = AᵀA, where A holds each class mean less the first."""
    return grams[..., 1:, 1:] - grams[..., :1, 1:] - grams[..., 1:, :1] + grams[..., :1, :1]


def objective(
    weights: Floats, cuts: Cuts, contrasts: Floats, costs: Costs
) -> tuple[Floats, Floats]:
    """The objective under the constraints found so far, and a sub-gradient of it."""
    violations = cuts.violations(weights)
    slack = np.maximum(violations.max(axis=2), 0)
    settings, sets = np.ogrid[: len(slack), : slack.shape[1]]
    binding = cuts.gains[settings, sets, violations.argmax(axis=2)]
    slack_slope = -((slack > 0)[:, None, :] @ binding)[:, 0]
    eigenvalue, eigenvalue_slope = eigenvalue_term(weights, contrasts)
    value = weights.sum(axis=1) + costs.slack * slack.sum(axis=1) + costs.eigenvalue * eigenvalue
    slope = 1 + costs.slack[:, None] * slack_slope + costs.eigenvalue[:, None] * eigenvalue_slope
    return value, slope


def eigenvalue_term(weights: Floats, contrasts: Floats) -> tuple[Floats, Floats]:
    """maxeig(-Σ w_j G_j), averaged over the folds, and its sub-gradient -eᵀ G_j e."""
    flat = contrasts.reshape(len(contrasts), -1)
    values, vectors = np.linalg.eigh((weights @ flat).reshape(-1, *contrasts.shape[1:]))
    bottom = vectors[..., 0]
    outer = (bottom[..., :, None] * bottom[..., None, :]).reshape(len(weights), -1)
    return -values[..., 0].mean(axis=1), -outer @ flat.T / contrasts.shape[1]


def most_violated(trials: Trials, weights: Floats) -> Cuts:
    """For each set, the constraint that these weights break most."""
    rivals = _worst_rivals(trials, weights)
    moves = rivals - trials.truth
    # mmd(θ) - mmd(θ*) = (θ - θ*)ᵀ (G (θ + θ*) - 2 b), for each kernel.
    pulls = (rivals + trials.truth)[:, None] @ trials.grams - 2 * trials.cross
    gains = np.einsum("pjfsk,pfsk->pfsj", pulls, moves)
    return Cuts(
        gains.reshape(len(weights), -1, 1, weights.shape[1]),
        np.abs(moves).max(axis=-1).reshape(len(weights), -1, 1),
    )


def _worst_rivals(trials: Trials, weights: Floats) -> Floats:
    """The norm is a maximum over classes and signs, so solve a convex program for each."""
    gram, cross = trials.combine(weights)
    gram, cross, truth = (
        np.repeat(gram[:, :, None], cross.shape[2], axis=2),
        cross[..., None, :],
        trials.truth[..., None, :],
    )
    identity = np.eye(truth.shape[-1])
    signs = np.vstack([identity, -identity])
    edge = np.clip(truth + EPSILON * signs, 0, 1)
    possible = np.abs(edge - truth).max(axis=-1) > EPSILON - 1e-9

    shares = minimise_shares(gram, cross + signs / 2)
    # Where the best shares stop short of the edge, the best beyond it lie on it.
    short = ((shares - edge) * signs).sum(axis=-1, keepdims=True) < 0
    shares = np.where(short, _best_with_one_fixed(gram, cross, edge, signs != 0), shares)
    mmd = ((shares @ gram - 2 * cross) * shares).sum(axis=-1)
    violation = np.where(possible, np.abs(shares - truth).max(axis=-1) - mmd, -np.inf)
    return np.take_along_axis(shares, violation.argmax(axis=-1)[..., None, None], -2)[..., 0, :]


def _best_with_one_fixed(gram: Floats, cross: Floats, shares: Floats, fixed: Bools) -> Floats:
    """Each program keeps the one of `shares` that `fixed` (programs, K) marks.

    The other classes divide the rest, which is the same kind of problem with a class fewer.
    """
    best = shares * fixed
    rest = 1 - best.sum(axis=-1, keepdims=True)
    programs = np.arange(len(fixed))[:, None]
    others = np.nonzero(~fixed)[1].reshape(len(fixed), -1)
    their_gram = rest[..., None] * gram[..., others[:, :, None], others[:, None]]
    their_cross = (cross - best @ gram)[..., programs, others]
    best = np.broadcast_to(best, (*their_cross.shape[:-1], best.shape[-1])).copy()
    parts = minimise_shares(their_gram, their_cross[..., None, :])[..., 0, :]
    best[..., programs, others] = rest * parts
    return best


def _descend(weights: Floats, units: Floats, cuts: Cuts, contrasts: Floats, costs: Costs) -> Floats:
    """Projected sub-gradient steps, with momentum and a scale for each kernel. Keeps the best."""
    best, least = weights.copy(), np.full(len(weights), np.inf)
    momentum, mean_square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(_DESCENT_STEPS):
        value, slope = objective(weights, cuts, contrasts, costs)
        better = value < least
        best[better], least[better] = weights[better], value[better]
        momentum += 0.3 * (slope - momentum)
        mean_square += (slope**2 - mean_square) / (step + 1)
        rate = 0.3 * (1 - step / _DESCENT_STEPS)
        weights = np.maximum(weights - rate * units * momentum / np.sqrt(mean_square + 1e-12), 0)
    return best

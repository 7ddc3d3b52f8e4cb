"""Least squares over the simplex: shares that are not negative and sum to 1."""

import numpy as np

from driftcr.data.types import Bools, Floats, Ints
from driftcr.errors import DriftcrError

_SLACK = 1e-10
# Rounds in which every wrong share is swapped at once, before they are swapped one by one.
_BLOCK_ROUNDS = 10


def minimise_shares(gram: Floats, linear: Floats) -> Floats:
    """The shares θ that minimise θᵀ gram θ - 2 θᵀ linear.

    `gram` is (..., K, K) and `linear` (..., programs, K); the result has one row a program.
    """
    classes = gram.shape[-1]
    plane = mix_changes(classes)
    information = plane.T @ gram @ plane
    size = np.trace(information, axis1=-2, axis2=-1)[..., None, None]
    # Classes that coincide get equal shares.
    ridge = (1e-7 * size + 1e-10) * np.eye(classes - 1)
    covariance = plane @ np.linalg.inv(information + ridge) @ plane.T
    centres = 1 / classes + (linear - gram.mean(axis=-2, keepdims=True)) @ covariance
    covariances = np.broadcast_to(covariance[..., None, :, :], (*centres.shape, classes))
    return most_likely_shares(centres, covariances)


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
        at_zero = held[todo]
        pushes = _pushes(covariances, todo, at_zero, centres[todo])
        every = slice(None) if len(todo) == len(centres) else todo
        shares[todo] = centres[todo] + (covariances[every] @ pushes[..., None])[..., 0]
        own_moves = pushes * np.einsum("gkk->gk", covariances)[todo]
        wrong = np.where(at_zero, own_moves, shares[todo]) < -_SLACK
        if turn >= _BLOCK_ROUNDS:
            # Swapping all at once is quick but can cycle; one at a time, in order, cannot.
            wrong &= wrong.cumsum(axis=1) == 1
        held[todo] ^= wrong
        todo = todo[wrong.any(axis=1)]
    raise DriftcrError("The solve for the class ratios did not converge.")


def _pushes(covariances: Floats, which: Ints, held: Bools, centres: Floats) -> Floats:
    """What takes the `held` shares to 0. Only they enter the system, whose cost is their cube."""
    first = np.argsort(~held, axis=1, kind="stable")[:, : held.sum(axis=1).max()]
    rows = np.arange(len(held))[:, None]
    real = held[rows, first]
    system = covariances[which[:, None, None], first[:, :, None], first[:, None]]
    system = np.where(real[:, :, None] & real[:, None], system, np.eye(first.shape[1]))
    pushes = np.zeros(held.shape)
    pushes[rows, first] = np.linalg.solve(system, (-centres[rows, first] * real)[..., None])[..., 0]
    return pushes

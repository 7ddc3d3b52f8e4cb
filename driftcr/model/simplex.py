"""From a Gaussian estimate of shares that sum to 1, to shares that are also never negative.

Every function takes many problems at once: `centres` (G, K) and `covariances` (G, K, K).
"""

import numpy as np

from driftcr.data.types import Floats
from driftcr.errors import DriftcrError

_SLACK = 1e-10
_BLOCK_ROUNDS = 10


def most_likely_shares(centres: Floats, covariances: Floats) -> Floats:
    """The nearest point of the simplex in the covariance's metric, by principal pivoting.

    The answer is centre + covariance @ pushes, where only a share held at 0 is pushed, upwards.
    """
    classes = centres.shape[1]
    shares, held = centres.copy(), centres < 0
    todo = np.flatnonzero(held.any(axis=1))
    for turn in range(_BLOCK_ROUNDS + 50 * classes):
        if not len(todo):
            shares = np.where(held, 0, np.maximum(shares, 0))
            return np.asarray(shares / shares.sum(axis=1, keepdims=True))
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

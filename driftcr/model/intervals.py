"""95% intervals whose width is taken at their ends, as in Wilson's and Fieller's."""

import numpy as np

from driftcr.data.types import Bools, Floats

Z_95 = 1.959964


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

"""From what a random `fraction` of a window's events say, to intervals for all its events."""

import numpy as np

from driftcr.data.types import Floats
from driftcr.errors import InputError
from driftcr.model.attribution import Attribution
from driftcr.model.mix import Z_95
from driftcr.model.performance import TINY, Interval


def check_sample(attribution: Attribution | None, fraction: float) -> None:
    if fraction < 1 and attribution and attribution.unit and not attribution.squared:
        raise InputError("--sample needs a newer reference, for the amounts' intervals. Fit again.")


def of_share(share: Interval, events: Floats, fraction: float) -> Interval:
    """Add Wilson's interval for a share among these sampled `events`."""
    weight, value = Z_95**2 * (1 - fraction) / np.maximum(events, TINY), share.value
    pull = weight * (0.5 - value)
    reach = np.sqrt(weight * np.maximum(value * (1 - value), 0) + weight**2 / 4)
    below, above = (reach - pull) / (1 + weight), (reach + pull) / (1 + weight)
    return Interval(
        value,
        np.maximum(value - np.hypot(value - share.lower, below), 0),
        np.minimum(value + np.hypot(share.upper - value, above), 1),
    )


def of_total(total: Interval, squares: Floats, fraction: float) -> Interval:
    """Horvitz and Thompson's estimate, from a sampled total and the sum of its terms' `squares`."""
    value, chance = total.value, Z_95 * np.sqrt((1 - fraction) * squares)
    below, above = np.hypot(value - total.lower, chance), np.hypot(total.upper - value, chance)
    lower = np.maximum(value - below, np.where(total.lower < 0, -np.inf, 0))
    return Interval(value / fraction, lower / fraction, (value + above) / fraction)

"""From measures of variance at each length, poor at the long ones, to the values to test by."""

import math

import numpy as np

from driftcr.data.types import Floats

# Standard errors by which a length must exceed what the shorter ones predict, to overrule them.
# Single panes need fewer, as only the assumption of independence speaks against them.
_SURPRISE, _FIRST_SURPRISE = 3.0, 2.4
# A doubling of length adds about this much of what the last one added, in logarithms.
_GROWTH_KEPT, _MOST_GROWTH = 0.6, 0.7
# Bursts spill over into the next pane only if they fill a good part of one.
_SPILL = 8.0
_DRIFT = 0.02
# exp(z^2 / 4 x the variance of a log variance) widens it as Student's t would, for z near 4.7.
_DOUBT, _MOST_DOUBT = 5.5, math.log(3)


def dispersions(squares: Floats, freedom: Floats, tick_events: Floats) -> Floats:
    """Factors (slots, levels + 2, K) on the variance of independent events.

    A Kalman filter on the logarithm runs from short blocks to long. It starts from independent
    events, so a stream without bursts pays nothing for the uncertainty of a short history.
    """
    slots, levels, classes = squares.shape
    value, doubt, growth = np.zeros((3, slots, classes))
    found = []
    for level in range(levels + 4):
        predicted = value + _GROWTH_KEPT * growth
        doubt = doubt + (0.4 * growth) ** 2 + _DRIFT**2
        if level < levels:
            measure = squares[:, level], freedom[:, level]
            limit = _SURPRISE if level else _FIRST_SURPRISE
            predicted, doubt = _correct(predicted, doubt, *measure, limit)
        growth = np.clip(predicted - value - _DRIFT, 0, _MOST_GROWTH)
        if not level:
            growth = np.minimum(growth, _SPILL * np.exp(predicted) / (tick_events + 1e-9))
        value = np.maximum(predicted, value)
        # Doubt about a variance that is at its floor can only be doubt in one direction.
        found.append(np.exp(value + np.minimum(_DOUBT * doubt, np.minimum(value, _MOST_DOUBT))))
    hadamard = np.maximum.accumulate(np.stack(found, axis=1), axis=1)
    # A block's own variance also holds what differences show only at greater lengths.
    result = 0.3 * hadamard[:, :-2] + 0.4 * hadamard[:, 1:-1] + 0.3 * hadamard[:, 2:]
    # A rare class may not have shown a burst yet.
    return np.asarray(np.maximum(result, np.median(result, axis=2, keepdims=True)))


def _correct(
    predicted: Floats, doubt: Floats, squares: Floats, freedom: Floats, limit: float
) -> tuple[Floats, Floats]:
    """The log dispersion and its variance, after seeing one length's measure."""
    noise = 2 / (freedom + 1e-9)
    ratio = (squares + 1e-12) / (freedom + 1e-9) / np.exp(predicted)
    # Wilson and Hilferty's cube root makes a chi-square nearly normal.
    surprise = (np.cbrt(ratio) - 1 + np.minimum(noise, 2) / 9) * 3 / np.sqrt(noise + doubt)
    gap = np.log(np.maximum(ratio, 0.2))
    doubt = np.where(surprise > limit, doubt + 4 * gap**2, doubt)
    gain = doubt / (doubt + noise)
    return predicted + gain * (gap + np.minimum(noise, 1) / 2), doubt * (1 - gain)

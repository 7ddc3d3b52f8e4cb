"""Numbers of any size and any tail, brought to about unit spread."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcr.data.types import Floats, Floats32

# Up to this many robust deviations from the centre the map is a line; beyond, a logarithm.
_KNEE = 3.0
_DEVIATION_PER_MEDIAN = 1.4826
# A value that is nearly always the same must not outweigh every other field when it differs.
_MIN_SPREAD = 0.15
_FAR = 1e30
MIN_SCALE = 1e-300


@dataclass(frozen=True, eq=False)
class Scaling:
    """For each of some numbers: gain * compress((x - centre) / scale)."""

    centre: Floats
    scale: Floats
    gain: Floats

    @classmethod
    def learn(cls, numbers: Floats) -> "Scaling":
        """From (rows, size) numbers; those that are not finite are passed over."""
        return cls(
            *np.array([_learn(column[np.isfinite(column)]) for column in numbers.T]).T.copy()
        )

    @classmethod
    def join(cls, parts: Sequence["Scaling"]) -> "Scaling":
        return cls(*np.concatenate([[p.centre, p.scale, p.gain] for p in parts], axis=1))

    def apply(self, numbers: Floats) -> Floats32:
        """Scale (rows, size) numbers. NaN stays NaN, and all else comes out finite."""
        with np.errstate(over="ignore"):
            deviations = numbers - self.centre
            deviations *= 1 / self.scale
            scaled = _compress(deviations.astype(np.float32))
        scaled *= self.gain.astype(np.float32)
        return scaled


def _compress(deviations: Floats32) -> Floats32:
    """In place. Few numbers are past the knee, so only those are touched."""
    flat = deviations.ravel("K")
    places = np.flatnonzero(np.abs(flat) > _KNEE)
    far = flat[places]
    excess = np.minimum(np.abs(far), _FAR) - (_KNEE - 1)
    flat[places] = np.copysign(_KNEE + np.log(excess), far)
    return deviations


def uncompressed(scaled: Floats32) -> Floats32:
    """In place: undo the logarithm of the tails, so that straight lines are straight again."""
    far = np.abs(scaled) > _KNEE
    excess = np.exp(np.minimum(np.abs(scaled[far]) - _KNEE, np.log(_FAR)))
    scaled[far] = np.copysign(excess + (_KNEE - 1), scaled[far])
    return scaled


def _learn(numbers: Floats) -> tuple[float, float, float]:
    if not len(numbers):
        return 0.0, 1.0, 1.0
    with np.errstate(over="ignore"):
        centre = float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])
        deviations = numbers - centre
        # Without the ties, a column that is mostly zero takes the scale of its other values.
        distances = np.abs(deviations[deviations != 0])
        if not len(distances):
            return centre, max(abs(centre), MIN_SCALE) if centre else 1.0, 1.0
        scale = float(np.clip(_DEVIATION_PER_MEDIAN * np.median(distances), MIN_SCALE, 1e300))
        spread = float(_compress((deviations / scale).astype(np.float32)).std())
    return centre, scale, 1 / max(spread, _MIN_SPREAD)

"""The answer for one window of events."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

# Wider than this, an interval takes in nearly any share that a user would have guessed.
_USEFUL_WIDTH = 0.3


@dataclass(frozen=True)
class Estimate:
    """Class shares of a window's events, with 95% intervals and how far to believe them.

    `rejected` counts the window's events that were left out, as unreadable or as late.
    """

    ratios: dict[str, float]
    lower: dict[str, float]
    upper: dict[str, float]
    events: int
    misfit: float
    unknown: float
    trusted: bool
    field_shift: dict[str, float]
    time: datetime | int | None = None
    segment: str | None = None
    rejected: int = 0

    @property
    def too_wide(self) -> list[str]:
        """The classes whose intervals are too wide to be of use, trusted or not."""
        return too_wide(self.lower, self.upper)


def too_wide(lower: Mapping[str, float], upper: Mapping[str, float]) -> list[str]:
    return [name for name in lower if upper[name] - lower[name] > _USEFUL_WIDTH]

"""The answer for one window of events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

# Wider than this, an interval takes in nearly any share that a user would have guessed.
_USEFUL_WIDTH = 0.3
PREDICTED_ONLY = (
    "The shares are those of the predictions, not true shares, until late labels correct them."
)


class Figure(NamedTuple):
    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Estimate:
    """Class shares of a window's events, with 95% intervals and how far to believe them.

    `rejected` counts the window's events that were left out, as unreadable or as late.
    `counts` are the shares in events, so not whole numbers. `unknown` is the share that is unlike
    every class. Those events are in the `ratios` too, with the classes that they come nearest to.

    With a reference that has a prediction or an amount, `accuracy`, `precision`, `recall`, `f1`
    and `amounts` have intervals too. They are None if no event of the window had the column, and
    `without_prediction` and `without_amount` count the events that lacked it. A score gives
    `auc` and `log_loss` alike. `predicted` is the counted mix of the predictions, of which
    `unmatched_predictions` name no class. If `predicted_only`, the `ratios` are no true shares:
    the reference had no labels, and late ones do not correct this window.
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
    counts: dict[str, float] = field(default_factory=dict)
    counts_lower: dict[str, float] = field(default_factory=dict)
    counts_upper: dict[str, float] = field(default_factory=dict)
    accuracy: float | None = None
    accuracy_lower: float | None = None
    accuracy_upper: float | None = None
    precision: dict[str, float] | None = None
    precision_lower: dict[str, float] | None = None
    precision_upper: dict[str, float] | None = None
    recall: dict[str, float] | None = None
    recall_lower: dict[str, float] | None = None
    recall_upper: dict[str, float] | None = None
    f1: dict[str, float] | None = None
    f1_lower: dict[str, float] | None = None
    f1_upper: dict[str, float] | None = None
    amounts: dict[str, float] | None = None
    amounts_lower: dict[str, float] | None = None
    amounts_upper: dict[str, float] | None = None
    without_prediction: int | None = None
    without_amount: int | None = None
    unknown_lower: float = 0.0
    unknown_upper: float = 1.0
    auc: dict[str, float] | None = None
    auc_lower: dict[str, float] | None = None
    auc_upper: dict[str, float] | None = None
    log_loss: float | None = None
    log_loss_lower: float | None = None
    log_loss_upper: float | None = None
    without_score: int | None = None
    predicted: dict[str, float] | None = None
    unmatched_predictions: int | None = None
    predicted_only: bool = False

    def figure(self, name: str, class_name: str) -> Figure | None:
        """A class's "counts", "amounts", "precision", "recall", "f1" or "auc", if that is defined.

        The precision of a class that was never predicted is not. Its field has 0, from 0 to 1.
        """
        ends = [getattr(self, name + end) for end in ("", "_lower", "_upper")]
        found = (
            Figure(*(end[class_name] for end in ends)) if class_name in (ends[0] or ()) else None
        )
        return None if name == "precision" and found == (0, 0, 1) else found

    @property
    def too_wide(self) -> list[str]:
        """The classes whose intervals are too wide to be of use, trusted or not."""
        return too_wide(self.lower, self.upper)


def too_wide(lower: Mapping[str, float], upper: Mapping[str, float]) -> list[str]:
    return [name for name in lower if upper[name] - lower[name] > _USEFUL_WIDTH]

"""How the estimates that were reported compare with the labels that have come since."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from driftcr.errors import listed
from driftcr.labels.evidence import ERRORS_95, Evidence
from driftcr.stream.settings import Settings

BIASED = (
    "The labelled events are not a fair sample, so their labels are left out. If only some "
    "classes are ever labelled, give --unlabelled and --label-wait. If only flagged events are, "
    "have a random sample labelled instead."
)

# Few enough to notice a change soon, and enough that a coverage of a half is no accident.
RECENT_PERIODS = 20
_CHARTED_PERIODS = 500


@dataclass(frozen=True)
class SegmentAudit:
    """`error` and `coverage` are of the last RECENT_PERIODS with fair labels: None without any.

    `unaided_error` is what the error would have been without labels. `times` are the ends of past
    windows, and `truth` has each class's share of them by the labels.
    """

    correcting: bool
    # Periods whose labels are used; left out as favouring some events; and not yet complete.
    periods: int
    selective: int
    unfinished: int
    error: float | None = None
    unaided_error: float | None = None
    coverage: float | None = None
    times: Sequence[datetime | int] = ()
    truth: Mapping[str, Sequence[float]] | None = None

    @property
    def recent(self) -> int:
        return min(self.periods, RECENT_PERIODS)

    @property
    def biased(self) -> bool:
        return self.selective > self.periods


@dataclass(frozen=True)
class LabelsView:
    """`delay` is a label's usual age, and `silence` how long ago the last one came.

    Both are on the stream's clock: microseconds, or events. `audits` are by segment.
    """

    outcomes: Mapping[str, int]
    new_classes: Mapping[str, int]
    delay: float | None
    silence: int | None
    audits: Mapping[str, SegmentAudit]


def about_new_classes(names: Iterable[str], classes: Sequence[str]) -> str:
    return f"Labels name {listed(list(names))}, but the reference's classes are {listed(classes)}."


def audit_segment(
    evidence: Evidence,
    classes: Sequence[str],
    settings: Settings,
    *,
    correcting: bool,
    selective: int,
    unfinished: int,
) -> SegmentAudit:
    counts = correcting, len(evidence), selective, unfinished
    if not len(evidence):
        return SegmentAudit(*counts)
    recent = slice(-RECENT_PERIODS, None)
    shown = np.clip(evidence.truth[-_CHARTED_PERIODS:], 0, 1)
    truth = shown[recent]
    shares, lower, upper = evidence.reported[recent].transpose(1, 0, 2)
    side = np.where(truth > shares, upper, lower) - shares
    # Labels for only some of the events leave the truth itself uncertain.
    reach = np.sqrt(side**2 + ERRORS_95**2 * evidence.noise[recent]) + 1e-6
    ends = (evidence.periods[-_CHARTED_PERIODS:] + 1) * settings.window_panes - 1
    return SegmentAudit(
        *counts,
        error=float(np.abs(truth - shares).mean()),
        unaided_error=float(np.abs(truth - evidence.estimate[recent]).mean()),
        coverage=float((np.abs(truth - shares) <= reach).mean()),
        times=[settings.end_of(pane) for pane in ends.tolist()],
        truth=dict(zip(classes, shown.T.tolist(), strict=True)),
    )

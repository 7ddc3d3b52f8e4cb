"""A frozen view of a whole monitor's present."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from driftcr.labels.live_audit import LabelsView
from driftcr.stream.view import Alarm, SegmentView


@dataclass(frozen=True)
class StreamView:
    """The whole stream (first in `segments`) and every live segment."""

    segments: tuple[SegmentView, ...]
    events: int
    # Events that were readable but not counted, by reason: "late" and "future".
    dropped: Mapping[str, int]
    field_missing: Mapping[str, float]
    # None on a row clock.
    last_event_us: int | None
    # The alarms that are on, as they were when they began.
    firing: tuple[Alarm, ...] = ()
    # None for a monitor that takes no labels.
    labels: LabelsView | None = None
    # The options that the monitor chose, each with its reason. Empty until it has.
    chosen: Sequence[str] = ()

    @property
    def whole(self) -> SegmentView:
        return self.segments[0]

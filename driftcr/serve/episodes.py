"""An alarm from its start to its end."""

from dataclasses import dataclass

from driftcr.data.times import Time, tick
from driftcr.serve.causes import Contribution, MovedField
from driftcr.stream.view import Alarm


@dataclass(frozen=True)
class Episode:
    """Times that end in `_s` are when the daemon saw it happen; a replay has none."""

    began: Alarm
    began_s: float | None = None
    ended: Time | None = None
    ended_s: float | None = None
    # The furthest share, or the largest misfit, and when that was.
    peak: float | None = None
    peak_at: int = 0
    fields: tuple[MovedField, ...] = ()
    contributions: tuple[Contribution, ...] = ()
    examples: tuple[str, ...] = ()

    @property
    def direction(self) -> int:
        return -1 if self.began.class_name and self.began.estimate < self.began.baseline else 1

    @property
    def span(self) -> tuple[int, int]:
        return tick(self.began.time), 2**62 if self.ended is None else tick(self.ended)

    def passed_by(self, value: float) -> bool:
        return self.peak is None or self.direction * (value - self.peak) > 0

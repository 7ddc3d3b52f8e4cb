"""An alarm from its start to its end."""

from dataclasses import dataclass

from driftcr.data.times import Time, tick
from driftcr.data.types import State
from driftcr.monitor.resume import alarm_from, alarm_state, time_from, time_state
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

    def to_state(self) -> State:
        return {
            "began": alarm_state(self.began),
            "ended": None if self.ended is None else time_state(self.ended),
            "began_s": self.began_s,
            "ended_s": self.ended_s,
            "peak": self.peak,
            "peak_at": self.peak_at,
            "fields": [field.to_state() for field in self.fields],
            "contributions": [part.to_state() for part in self.contributions],
            "examples": self.examples,
        }

    @classmethod
    def from_state(cls, state: State) -> "Episode":
        return cls(
            alarm_from(state["began"]),
            state["began_s"],
            None if state["ended"] is None else time_from(state["ended"]),
            state["ended_s"],
            state["peak"],
            state["peak_at"],
            tuple(map(MovedField.from_state, state["fields"])),
            tuple(map(Contribution.from_state, state["contributions"])),
            tuple(state["examples"]),
        )

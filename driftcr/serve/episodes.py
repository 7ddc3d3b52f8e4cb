"""An alarm from its start to its end, and the alarms that are one incident."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from driftcr.data.times import Time, tick
from driftcr.model.estimate import Estimate, Figure
from driftcr.serve.causes import Contribution, MovedField
from driftcr.stream.view import Alarm


@dataclass(frozen=True)
class Episode:
    """Times that end in `_s` are when the daemon saw it happen; a replay has none."""

    began: Alarm
    began_s: float | None = None
    ended: Time | None = None
    ended_s: float | None = None
    # The window's furthest figure, and when that was.
    peak: float | None = None
    peak_at: int = 0
    fields: tuple[MovedField, ...] = ()
    contributions: tuple[Contribution, ...] = ()
    examples: tuple[str, ...] = ()
    # The share since the onset, and the evidence for it, which rises while the move lasts.
    held: tuple[float, float] | None = None

    @property
    def direction(self) -> int:
        began = self.began
        return -1 if began.kind != "misfit" and began.estimate < began.baseline else 1

    @property
    def span(self) -> tuple[int, int]:
        return tick(self.began.time), 2**62 if self.ended is None else tick(self.ended)

    @property
    def onset(self) -> Time:
        return self.began.time if self.began.onset is None else self.began.onset

    @property
    def on_share(self) -> bool:
        return self.began.class_name is not None and self.began.figure is None

    @property
    def reached(self) -> float:
        known = self.began.estimate, self.peak, self.held and self.held[0]
        return self.direction * max(self.direction * each for each in known if each is not None)

    @property
    def size(self) -> float:
        return for_its_size(self.reached - self.began.baseline, self.began.baseline)

    def passed_by(self, value: float) -> bool:
        return self.peak is None or self.direction * (value - self.peak) > 0


def for_its_size(change: float, usual: float) -> float:
    """In deviations of a count. So of two classes, the rarer one is always the news."""
    return float(abs(change) / max(usual, 0.001) ** 0.5)


def figure_of(estimate: Estimate, alarm: Alarm) -> Figure | None:
    """What an alarm watches, in any window."""
    name, figure = alarm.class_name, "amounts" if alarm.figure == "amount" else alarm.figure
    if alarm.kind == "misfit":
        return Figure(estimate.misfit, estimate.misfit, estimate.misfit)
    if name is None:
        ends = [getattr(estimate, f"{figure}{end}") for end in ("", "_lower", "_upper")]
        return None if ends[0] is None else Figure(*ends)
    if name not in estimate.ratios:
        return None
    if figure is None:
        return Figure(estimate.ratios[name], estimate.lower[name], estimate.upper[name])
    if figure == "predicted":
        # It is counted, so it has no interval.
        counted = (estimate.predicted or {}).get(name)
        return None if counted is None else Figure(counted, counted, counted)
    return estimate.figure(figure, name)


def incident(
    firing: Sequence[Episode], ended: Iterable[Episode], classes: Sequence[str]
) -> list[Episode]:
    """One segment's shifts, with those that ended while they were on. The largest comes first."""
    on = [episode for episode in firing if episode.began.kind == "shift"]
    if not on:
        return []
    start, first = min(episode.span[0] for episode in on), on[0].began
    shifts = on + [
        episode
        for episode in ended
        if (episode.began.kind, episode.began.segment) == ("shift", first.segment)
        and type(episode.ended) is type(first.time)
        and episode.span[1] > start
        and episode.began.class_name in classes
    ]
    if len(classes) != 2:
        return sorted(shifts, key=lambda episode: -episode.size)
    # Either of two classes is the other's mirror, whichever alarm is first to fire or to clear.
    earliest = min(shifts, key=lambda episode: (episode.span[0], episode.began.baseline))
    other = next(name for name in classes if name != earliest.began.class_name)
    name = other if earliest.began.baseline > 0.5 else earliest.began.class_name
    lead = max((_told_of(episode, name) for episode in on), key=lambda episode: episode.size)
    if (earliest := _told_of(earliest, name)).direction != lead.direction:
        return [lead]
    examples = earliest.examples or lead.examples
    return [replace(lead, began=earliest.began, began_s=earliest.began_s, examples=examples)]


def _told_of(episode: Episode, name: str | None) -> Episode:
    if (old := episode.began).class_name == name:
        return episode

    def rest(share: float | None) -> float | None:
        return None if share is None else 1 - share

    began = replace(old, class_name=name, baseline=1 - old.baseline, estimate=1 - old.estimate)
    began = replace(began, lower=rest(old.upper), upper=rest(old.lower))
    began = replace(began, since_onset=rest(old.since_onset))
    held = episode.held and (1 - episode.held[0], episode.held[1])
    return replace(episode, began=began, peak=rest(episode.peak), held=held)

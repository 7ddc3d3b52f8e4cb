"""What a checkpoint can still be used for, once the reference or the options have changed."""

from datetime import datetime

from driftcr.data.types import State
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm

_SUMS_DEPEND_ON = {
    "embedding": "embedding",
    "clock": "clock",
    "pane": "pane",
    "time": "time field",
    "segment": "segment field",
}
_BASELINES_DEPEND_ON = {
    "reference": "reference",
    "window": "window",
    "season": "season",
    "baseline": "baseline",
}


def identity(reference: Reference, settings: Settings) -> dict[str, str]:
    options = settings.describe() | {
        "embedding": reference.embedding_fingerprint,
        "reference": reference.fingerprint,
    }
    return {key: options[key] for key in _SUMS_DEPEND_ON | _BASELINES_DEPEND_ON}


def what_is_kept(state: State, now: dict[str, str]) -> tuple[bool, bool, list[str]]:
    """Whether the sums are kept, whether baselines and alarms are, and the reasons in words."""
    # In format 1, one fingerprint stands for the reference and for its embedding.
    then = {"embedding": state["identity"]["reference"]} | state["identity"]
    notices = [
        f"The {words} has changed from {then[key]} to {now[key]}."
        for key, words in (_SUMS_DEPEND_ON | _BASELINES_DEPEND_ON).items()
        if then[key] != now[key] and key != "embedding"
    ]
    if not notices:
        return True, True, []
    if any(then[key] != now[key] for key in _SUMS_DEPEND_ON):
        outcome = (
            "Windows, baselines and alarms start again, with a new warm-up. "
            "The position in the source and the count of events are kept."
        )
        return False, False, [*notices, outcome]
    outcome = (
        "Baselines and alarms start again, with a new warm-up. "
        "The window's events, the position in the source and the count of events are kept."
    )
    return True, False, [*notices, outcome]


def time_state(time: datetime | int) -> str | int:
    return time.isoformat() if isinstance(time, datetime) else time


def time_from(state: str | int) -> datetime | int:
    return datetime.fromisoformat(state) if isinstance(state, str) else state


def alarm_state(alarm: Alarm) -> State:
    return {
        "kind": alarm.kind,
        "firing": alarm.firing,
        "class_name": alarm.class_name,
        "segment": alarm.segment,
        "time": time_state(alarm.time),
        "baseline": alarm.baseline,
        "estimate": alarm.estimate,
        "lower": alarm.lower,
        "upper": alarm.upper,
    }


def alarm_from(state: State) -> Alarm:
    about = state["kind"], state["firing"], state["class_name"], state["segment"]
    numbers = state["baseline"], state["estimate"], state["lower"], state["upper"]
    return Alarm(*about, time_from(state["time"]), *numbers)

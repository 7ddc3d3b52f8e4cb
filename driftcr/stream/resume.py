"""What a checkpoint can still be used for, once the reference or the options have changed."""

from datetime import datetime

from driftcr.data.types import State
from driftcr.errors import InputError
from driftcr.model.reference import Reference
from driftcr.stream.settings import Settings
from driftcr.stream.view import Alarm

FORMAT = 1

_SUMS_DEPEND_ON = {
    "reference": "reference",
    "clock": "clock",
    "pane": "pane",
    "time": "time field",
    "segment": "segment field",
}
_BASELINES_DEPEND_ON = {"window": "window", "season": "season", "baseline": "baseline"}


def identity(reference: Reference, settings: Settings) -> dict[str, str]:
    options = settings.describe() | {"reference": reference.fingerprint}
    return {key: options[key] for key in _SUMS_DEPEND_ON | _BASELINES_DEPEND_ON}


def what_is_kept(state: State, now: dict[str, str]) -> tuple[bool, bool, list[str]]:
    """Whether the sums are kept, whether baselines and alarms are, and the reasons in words."""
    if state["format"] > FORMAT:
        raise InputError("A newer driftcr wrote this state. Upgrade driftcr to resume from it.")
    then = state["identity"]
    notices = [
        f"The {words} has changed from {then[key]} to {now[key]}."
        for key, words in (_SUMS_DEPEND_ON | _BASELINES_DEPEND_ON).items()
        if then[key] != now[key]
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
    return vars(alarm) | {"time": time_state(alarm.time)}


def alarm_from(state: State) -> Alarm:
    fields: State = state | {"time": time_from(state["time"])}
    return Alarm(**fields)

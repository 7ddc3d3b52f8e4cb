"""Labels with a time of their own get in between the panes of a backlog, as they did when live."""

from typing import Protocol

from driftcr.stream.settings import Settings

FOR_EVER = 2**62
# Learning anew at every pane would take most of a replay's time.
_STEPS_A_WINDOW = 5


class DueLabels(Protocol):
    def admit(self, before: int | None) -> int | None:
        """Count the labels that are due before this time. Returns the next `stop_for`."""


def step_of(settings: Settings) -> int:
    return -(-settings.window_panes // _STEPS_A_WINDOW) * settings.pane


def stop_for(due: int, settings: Settings) -> int | None:
    """The start of the first pane that must wait for a label which is due at this time."""
    step = step_of(settings)
    return None if due == FOR_EVER else (due // step + 1) * step - settings.pane

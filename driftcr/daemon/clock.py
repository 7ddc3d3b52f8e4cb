"""The time, as something that a test can replace."""

import time


class Clock:
    def wall_s(self) -> float:
        """Epoch seconds, to compare with events' times."""
        return time.time()

    def steady_s(self) -> float:
        """Seconds that never step, to measure waits."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def stuck_problem(since_turn_s: float, limit_s: float = 60.0) -> str | None:
    """What `/healthz` says of a loop that last turned this long ago."""
    return f"the loop has been stuck for {since_turn_s:.0f} s" if since_turn_s > limit_s else None

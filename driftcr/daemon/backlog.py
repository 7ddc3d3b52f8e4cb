"""Noticing that texts come faster than they are encoded, and saying what would help."""

import logging
import math

from driftcr.io.source import SourceStatus

log = logging.getLogger(__name__)

_SPAN_S = 60.0
# The advice leaves this much of a core busy, so that the backlog goes again.
_LOAD = 0.7
# A lag that grows by less than this part of what was read may be chance.
_LEAST_GROWTH = 0.05


class Backlog:
    def __init__(self) -> None:
        self.advice: str | None = None
        # The time, the records read and the lag, at the start of a span without a rest.
        self._start: tuple[float, int, int] | None = None

    def observe(self, status: SourceStatus, records: int, sample: float, now_s: float) -> None:
        """`records` is how many have been read so far, in the sample or not."""
        lag = sum(status.lag.values())
        if not (status.up and lag):
            self._start = self.advice = None
            return
        began_s, before, lag_before = self._start = self._start or (now_s, records, lag)
        if now_s - began_s < _SPAN_S:
            return
        read, growth, self._start = records - before, lag - lag_before, None
        if not 0 < _LEAST_GROWTH * read < growth:
            self.advice = None
            return
        cores, partitions = (read + growth) / read / _LOAD, len(status.partitions)
        workers = math.ceil(cores)
        self.advice = (
            f"{(read + growth) / (now_s - began_s):,.0f} records come a second, "
            f"and with their text to encode {read / (now_s - began_s):,.0f} are read. "
            f"Give --sample {sample / cores:.2g}"
        ) + (
            f", or run {workers} workers (driftcr sketch)."
            if workers <= partitions
            else f". Workers would need {workers} partitions, and the topic has {partitions}."
        )
        log.warning("Falling behind: %s", self.advice)

"""Labels outlive a refit. An era is the periods that one reference read, in one set of strata."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from driftcr.data.types import Bools, Floats, Ints
from driftcr.labels.evidence import Evidence
from driftcr.labels.series import Series

ALWAYS, NOT_YET = -(2**62), 2**62
# A step across a refit is the references' doing only if the traffic seldom takes one so large.
_USUAL_STEPS, _RECENT_PERIODS = 4.0, 32


class Era(Struct):
    """Its `first` period is partly of the era before, so that one's labels are not used.

    `bands` are the shares that set the strata of `--review`, if it was on.
    """

    first: int
    reference: str
    bands: list[float] | None


class Bridge(NamedTuple):
    """Earlier references' evidence, as the present one would have read it.

    Until that has read a whole period, this holds only for estimates within `reach` of `last`.
    """

    evidence: Evidence
    last: Floats
    reach: Floats

    def holds(self, estimate: Floats) -> bool:
        return bool((np.abs(estimate - self.last) <= self.reach).all())


def era_of(eras: list[Era], periods: Ints) -> Ints:
    return np.maximum(np.searchsorted([era.first for era in eras], periods, "right") - 1, 0)


def outdated(eras: list[Era], periods: Ints) -> Bools:
    return periods < max(_refits(eras), default=ALWAYS)


def bridge(evidence: Evidence, windows: Series, eras: list[Era]) -> Bridge:
    """No event is kept to be read again, but the mix is the same just before a refit and after it.

    So the step in the readings there is how the references differ. `windows` are all that are over.
    """
    k, estimates = evidence.classes, windows.columns["estimate"]
    readings = np.stack([estimates, windows.columns["reading"][:, :k]], axis=1)
    offsets, reach = np.zeros((len(evidence), 2, k)), np.full(k, np.inf)
    for after in np.unique(np.searchsorted(windows.keys, _refits(eras))).tolist():
        if not after:
            continue
        steps = np.abs(np.diff(estimates[max(after - _RECENT_PERIODS, 0) : after], axis=0))
        usual = np.median(steps, axis=0) if len(steps) else windows.columns["margin"][after - 1]
        if after == len(windows):
            reach = _USUAL_STEPS * usual
            continue
        # The first period may be a small part of one, and so the noisier.
        events = windows.columns["events"]
        noise = usual * np.sqrt((1 + max(events[after - 1] / events[after], 1)) / 2)
        step = readings[after] - readings[after - 1]
        if (np.abs(step[0]) > _USUAL_STEPS * noise).any():
            offsets[evidence.periods < windows.keys[after]] += step
    own, sample = evidence.windows, evidence.sample
    reading, sums = own.reading.copy(), sample.sums.copy()
    reading[:, :k] += offsets[:, 1]
    sums[:, :, :k] += sample.counts[:, :, None] * offsets[:, None, 1]
    own = replace(own, reading=reading, estimate=np.clip(own.estimate + offsets[:, 0], 0, 1))
    return Bridge(Evidence(evidence.periods, own, replace(sample, sums=sums)), estimates[-1], reach)


def _refits(eras: list[Era]) -> list[int]:
    return [era.first for before, era in pairwise(eras) if era.reference != before.reference]

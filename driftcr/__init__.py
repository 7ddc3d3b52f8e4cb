"""Class ratios and shift alarms for an unlabelled event stream.

>>> import driftcr
>>> X = [{"amount": i % 7 + 20 * (i % 2)} for i in range(200)]
>>> reference = driftcr.fit(X, ["fine", "fraud"] * 100)
>>> events = [{"amount": 3}] * 90 + [{"amount": 23}] * 10
>>> round(reference.estimate(events).ratios["fraud"], 1)
0.1
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Alarm",
    "DriftcrError",
    "Estimate",
    "InputError",
    "Monitor",
    "Panes",
    "Played",
    "Reference",
    "Sketch",
    "fit",
    "load",
    "replay",
    "sum_panes",
]

if TYPE_CHECKING:
    from driftcr.backfill.api import replay, sum_panes
    from driftcr.backfill.panes import Panes
    from driftcr.backfill.played import Played
    from driftcr.errors import DriftcrError, InputError
    from driftcr.fitting.fit import fit
    from driftcr.model.estimate import Estimate
    from driftcr.model.reference import Reference
    from driftcr.model.reference_file import load
    from driftcr.model.sketch import Sketch
    from driftcr.monitor.monitor import Monitor
    from driftcr.stream.view import Alarm
else:
    # Loaded on first use, so that the command can see to its signals before numpy is imported.
    _HOMES = {
        "Alarm": "driftcr.stream.view",
        "DriftcrError": "driftcr.errors",
        "Estimate": "driftcr.model.estimate",
        "InputError": "driftcr.errors",
        "Monitor": "driftcr.monitor.monitor",
        "Panes": "driftcr.backfill.panes",
        "Played": "driftcr.backfill.played",
        "Reference": "driftcr.model.reference",
        "Sketch": "driftcr.model.sketch",
        "fit": "driftcr.fitting.fit",
        "load": "driftcr.model.reference_file",
        "replay": "driftcr.backfill.api",
        "sum_panes": "driftcr.backfill.api",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'driftcr' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

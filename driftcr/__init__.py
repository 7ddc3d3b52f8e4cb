"""Class ratios and shift alarms for an unlabelled event stream.

>>> import driftcr
>>> X = [{"amount": i % 7 + 20 * (i % 2)} for i in range(200)]
>>> reference = driftcr.fit(X, ["fine", "fraud"] * 100)
>>> events = [{"amount": 3}] * 90 + [{"amount": 23}] * 10
>>> round(reference.estimate(events).ratios["fraud"], 1)
0.1
"""

from driftcr.errors import DriftcrError, InputError
from driftcr.fitting.fit import fit
from driftcr.model.estimate import Estimate
from driftcr.model.reference import Reference
from driftcr.model.sketch import Sketch
from driftcr.storage.reference_file import load
from driftcr.stream.monitor import Monitor
from driftcr.stream.view import Alarm

__all__ = [
    "Alarm",
    "DriftcrError",
    "Estimate",
    "InputError",
    "Monitor",
    "Reference",
    "Sketch",
    "fit",
    "load",
]

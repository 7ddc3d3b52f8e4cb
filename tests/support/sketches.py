"""Sketch records made by hand."""

import numpy as np

from driftcr.scaleout.sketch_record import Header, Recipe
from driftcr.stream.panes import PaneSums

RECIPE = Recipe("0123456789abcdef", 10_000_000, "at", "shop")


def header(**changes):
    usual = {
        "recipe": RECIPE,
        "topic": "events",
        "topic_id": "first",
        "partitions": 2,
        "partition": 0,
        "start": 0,
        "end": 0,
        "valid_us": 12_000_000,
    }
    return Header(**usual | changes)


def sums(panes, width, *, events=50, name="eu"):
    """A row for each of these panes of ten seconds."""
    panes = np.array(panes, np.int64)
    values = np.arange(len(panes) * width, dtype=float).reshape(len(panes), width) / 1024
    counts = np.full(len(panes), events)
    return PaneSums(panes, [name] * len(panes), counts, values)


def times(panes, *, events=50):
    """The times of the events of `sums`."""
    return np.repeat(np.array(panes, np.int64) * RECIPE.pane_us + 7, events)

"""Timed payments with ids, in which a quarter of those that look fine have turned out as fraud."""

import numpy as np

from tests.support.traffic import START_S, traffic

WINDOW_S, EVENTS_A_WINDOW = 100, 200
FLAGS = ["--time", "at", "--pane", "20s", "--window", f"{WINDOW_S}s"]
LOOKS_LIKE, TRUE_SHARE = 0.1, 0.325


def turned_payments(windows, seed=0):
    """The events, and a record of an id and a label for each."""
    events, labels = traffic(windows * EVENTS_A_WINDOW, LOOKS_LIKE, seed)
    turned = np.random.default_rng(seed + 1).random(len(events)) < 0.25
    for i, event in enumerate(events):
        event.update(at=START_S + i * WINDOW_S / EVENTS_A_WINDOW, id=f"p{i}", shop=f"shop {i % 2}")
    verdicts = np.where(turned, "fraud", labels).tolist()
    return events, [{"id": f"p{i}", "verdict": verdict} for i, verdict in enumerate(verdicts)]

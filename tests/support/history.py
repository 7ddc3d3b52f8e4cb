"""Two days of made-up payments in three shops, with a bad afternoon in one, and their results."""

from functools import cache

import numpy as np
import pandas as pd

import driftcr
from tests.support.traffic import START_S

OPTIONS = {"time": "at", "segment": "shop", "pane": "30m", "window": "2h", "warm_up": "8h"}
FLAGS = [part for key, value in OPTIONS.items() for part in ("--" + key.replace("_", "-"), value)]
FIGURES = ["ratio", "lower", "upper", "events", "rejected", "trusted"]


@cache
def history(count=24_000):
    """In time order. One amount in 500 cannot be read. Do not change it."""
    rng = np.random.default_rng(0)
    hours, shop = np.sort(rng.uniform(0, 48, count)), rng.choice(["eu", "us", "asia"], count)
    fraud = rng.random(count) < np.where((shop == "us") & (abs(hours - 37) < 3), 0.7, 0.1)
    amount, speed = (rng.normal(size=(2, count)) + 2.5 * fraud).round(4)
    amount[::500] = np.inf
    online = rng.random(count) < np.where(fraud, 0.8, 0.3)
    fields = {"amount": amount, "speed": speed, "channel": np.where(online, "online", "shop")}
    at = pd.to_datetime(((START_S + 3600 * hours) * 1000).round(), unit="ms", utc=True)
    about = {"at": at, "shop": shop, "id": range(count), "label": np.where(fraud, "fraud", "fine")}
    return pd.DataFrame(fields | about)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def by_a_monitor(reference, frame, **options):
    """The estimates and the alarms of events that come one after another."""
    monitor = driftcr.Monitor(reference, **options)
    updates = monitor.update(frame) + monitor.flush()
    rows = [
        (u.time, u.segment, k, u.ratios[k], u.lower[k], u.upper[k], u.events, u.rejected, u.trusted)
        for u in updates
        if isinstance(u, driftcr.Estimate)
        for k in u.ratios
    ]
    estimates = pd.DataFrame(rows, columns=["time", "segment", "class_name", *FIGURES])
    return estimates, pd.DataFrame([vars(u) for u in updates if isinstance(u, driftcr.Alarm)])


def assert_same(found, expected, figures=FIGURES):
    """Each is a pair of frames: the estimates and the alarms."""
    keys = ["time", "segment", "class_name"]
    assert len(expected[1])
    assert {str(frame.time.dt.tz) for frame in found} == {"UTC"}
    for ours, theirs, more in zip(found, expected, (figures, ["kind", "firing"]), strict=True):
        ours, theirs = (
            frame[keys + more].fillna({"class_name": ""}).sort_values(keys).reset_index(drop=True)
            for frame in (ours, theirs)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=1e-4)


def results(played):
    return played.estimates, played.alarms

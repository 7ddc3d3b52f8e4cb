"""The public labelled sets that the benchmarks run on. docs/results.md credits their makers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Labels = NDArray[np.str_]


class Stream(NamedTuple):
    """How a time-ordered set is cut into a reference and windows."""

    reference_share: float
    window: int
    ignore: tuple[str, ...] = ()


UNORDERED = (
    *("australian", "diabetes", "german", "ionosphere", "saheart", "shuttle", "adult"),
    *("drybean", "letter", "magic", "mammography", "pendigits", "satimage", "spambase"),
)
STREAMS = {
    "airline_tweets": Stream(0.2, 300),
    "bank": Stream(0.3, 500, ("duration", "day", "month")),
    "beijing_pm25": Stream(0.2, 340),
    "chicago_food": Stream(0.2, 300),
    "covid_israel": Stream(0.2, 2000),
    "electricity": Stream(0.2, 340),
    "hotel_cancellations": Stream(0.2, 1000),
    "insects_2016": Stream(0.4, 100),
    "kdd99": Stream(0.2, 5000),
    "occupancy": Stream(0.2, 240),
    "rain_australia": Stream(0.2, 1400),
    "room_count": Stream(0.2, 200),
    "skab_valves": Stream(0.2, 300),
    "spam_email": Stream(0.2, 150),
    "weather": Stream(0.25, 90),
}
# Shipped inside scikit-learn and river; nothing in the method was tuned on them.
HELD_OUT = ("breast_cancer", "digits", "wine", "bananas", "phishing", "segments")


def load(folder: Path | str, name: str) -> tuple[pd.DataFrame, Labels]:
    """The fields and the class names of one set, in the file's order."""
    if name in HELD_OUT:
        return _load_shipped(name)
    frame = pd.read_csv(Path(folder) / f"{name}.csv.gz", dtype={"label": str})
    return frame.drop(columns="label"), frame["label"].to_numpy(dtype=str)


def _load_shipped(name: str) -> tuple[pd.DataFrame, Labels]:
    from river import datasets as river_sets
    from sklearn import datasets as sklearn_sets

    if loader := getattr(sklearn_sets, f"load_{name}", None):
        frame, target = loader(return_X_y=True, as_frame=True)
        return frame, target.to_numpy(dtype=str)
    in_river = {"bananas": "Bananas", "phishing": "Phishing", "segments": "ImageSegments"}
    rows, labels = zip(*getattr(river_sets, in_river[name])(), strict=True)
    return pd.DataFrame(rows), np.array(labels, dtype=str)

"""References and windows, cut the same way for driftcr and for its peers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import driftcr
from benchmarks.data import STREAMS, Labels, load
from driftcr.data.types import Floats, Ints

MAX_REFERENCE_ROWS = 5000
MAX_POOL_ROWS = 10_000
WINDOW = 1000
WINDOWS = 100


@dataclass(frozen=True)
class Trial:
    """Labelled rows to fit on, and windows as row numbers of a pool that is disjoint from them."""

    name: str
    fields: pd.DataFrame
    labels: Labels
    pool: pd.DataFrame
    pool_labels: Labels
    windows: list[Ints]

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.labels.tolist()))

    def shares(self, labels: Labels) -> Floats:
        return np.array([np.mean(labels == name) for name in self.classes])

    def truth(self) -> Floats:
        return np.array([self.shares(self.pool_labels[rows]) for rows in self.windows])

    def estimates(self, reference: driftcr.Reference) -> list[driftcr.Estimate]:
        return [reference.estimate(self.pool.iloc[rows]) for rows in self.windows]


def shuffled_trial(folder: Path, name: str, seed: int) -> Trial:
    """Half of each class to fit on; windows resample the rest at mixes uniform on the simplex."""
    frame, labels = load(folder, name)
    rng = np.random.default_rng(seed)
    share = min(0.5, MAX_REFERENCE_ROWS / len(labels))
    pool_share = min(1.0, MAX_POOL_ROWS / (len(labels) * (1 - share)))
    fitted, pooled = [], []
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        cut = max(round(share * len(rows)), min(5, len(rows) // 2))
        fitted.append(rows[:cut])
        pooled.append(rows[cut:][: max(200, round(pool_share * (len(rows) - cut)))])
    sizes = np.array([len(rows) for rows in pooled])
    windows = []
    for mix in rng.dirichlet(np.ones(len(sizes)), WINDOWS):
        classes = np.repeat(np.arange(len(sizes)), rng.multinomial(WINDOW, mix))
        windows.append((sizes.cumsum() - sizes)[classes] + rng.integers(sizes[classes]))
    fit, pool = rng.permutation(np.concatenate(fitted)), np.concatenate(pooled)
    return Trial(
        f"{name}-{seed}", frame.iloc[fit], labels[fit], frame.iloc[pool], labels[pool], windows
    )


def ordered_trial(folder: Path, name: str) -> Trial:
    """The start of a stream to fit on, and the rest in back-to-back windows."""
    stream = STREAMS[name]
    frame, labels = load(folder, name)
    frame = frame.drop(columns=list(stream.ignore))
    cut = int(stream.reference_share * len(labels))
    starts = range(0, len(labels) - cut - stream.window + 1, stream.window)
    windows = [np.arange(start, start + stream.window) for start in starts]
    return Trial(name, frame.iloc[:cut], labels[:cut], frame.iloc[cut:], labels[cut:], windows)

"""The paper's protocol, with training and test rows kept apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import load
from driftcr.data.types import Floats, Ints

BINARY_SETS = ("australian", "diabetes", "german", "ionosphere", "saheart")
TRUE_SHARES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)
SHUTTLE_CLASS_ROWS = (10, 30, 50, 70, 90)
SEEDS = 10
_CLASS_ROWS = 200
_TEST_EVENTS = 100
_DRAWS_PER_SHARE = 5
_SHUTTLE_TEST_EVENTS = 10_000
_SHUTTLE_MIN_CLASS_ROWS = 150


@dataclass(frozen=True)
class Task:
    """One training set, and test sets given as rows of `pool`. Labels are 0, 1, ..."""

    name: str
    seed: int
    train: pd.DataFrame
    labels: Ints
    pool: pd.DataFrame
    tests: list[Ints]
    truth: Floats

    def encode(self) -> tuple[Floats, Floats, dict[str, slice]]:
        """For the peers: training and pool rows, one-hot and standardised, and their fields."""
        both = pd.concat([self.train, self.pool])
        blocks = [pd.get_dummies(both[[name]]).to_numpy(dtype=float) for name in both]
        edges = np.cumsum([0] + [block.shape[1] for block in blocks])
        fields = {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(both)}
        train, pool = np.split(np.hstack(blocks), [len(self.train)])
        spread = np.where(train.std(axis=0) > 0, train.std(axis=0), 1)
        for name, columns in fields.items():
            if not pd.api.types.is_numeric_dtype(both[name]):
                spread[columns] = 1
        return (train - train.mean(axis=0)) / spread, (pool - train.mean(axis=0)) / spread, fields


def binary_tasks(folder: Path, name: str, seeds: int) -> Iterator[Task]:
    """200 training rows a class, or two thirds of a class that has under 300."""
    frame, class_rows = _load_by_class(folder, name)
    mixes = np.repeat([[1 - share, share] for share in TRUE_SHARES], _DRAWS_PER_SHARE, axis=0)
    sizes = [min(_CLASS_ROWS, 2 * len(rows) // 3) for rows in class_rows]
    for seed in range(seeds):
        yield _task(name, seed, frame, class_rows, sizes, mixes * _TEST_EVENTS)


def shuttle_tasks(folder: Path, rows_per_class: int, seeds: int) -> Iterator[Task]:
    """The four classes that can spare 90 rows, at a mix that is uniform on the simplex."""
    frame, class_rows = _load_by_class(folder, "shuttle")
    class_rows = [rows for rows in class_rows if len(rows) >= _SHUTTLE_MIN_CLASS_ROWS]
    sizes = [rows_per_class] * len(class_rows)
    for seed in range(seeds):
        mix = np.random.default_rng([seed, 1]).dirichlet(np.ones(len(class_rows)), 1)
        counts = mix * _SHUTTLE_TEST_EVENTS
        yield _task(f"shuttle-{rows_per_class}", seed, frame, class_rows, sizes, counts)


def _load_by_class(folder: Path, name: str) -> tuple[pd.DataFrame, list[Ints]]:
    frame, labels = load(folder, name)
    labels = np.asarray(labels)
    return frame, [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _task(
    name: str,
    seed: int,
    frame: pd.DataFrame,
    class_rows: list[Ints],
    sizes: list[int],
    test_counts: Floats,
) -> Task:
    rng = np.random.default_rng(seed)
    parts = [
        np.split(rng.permutation(rows), [n]) for rows, n in zip(class_rows, sizes, strict=True)
    ]
    train, spare = zip(*parts, strict=True)
    counts = np.rint(test_counts).astype(int)
    tests = [
        np.concatenate(
            [rng.choice(rows, n, replace=n > len(rows)) for rows, n in zip(spare, row, strict=True)]
        )
        for row in counts
    ]
    pool = np.unique(np.concatenate(tests))
    return Task(
        name,
        seed,
        frame.iloc[np.concatenate(train)],
        np.repeat(np.arange(len(sizes)), sizes),
        frame.iloc[pool],
        [np.searchsorted(pool, rows) for rows in tests],
        counts / counts.sum(axis=1, keepdims=True),
    )

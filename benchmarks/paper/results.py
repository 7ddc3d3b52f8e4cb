"""Runs each method on each set once, and keeps the errors in a folder."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.paper import mmd
from benchmarks.paper.pe_dr import pe_dr
from benchmarks.paper.protocol import BINARY_SETS, SEEDS, Task, binary_tasks, shuttle_tasks
from benchmarks.paper.svm import smo_mkl, svm_cr
from driftcr.data.types import Floats

FEATURE_COUNTS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
METHODS: dict[str, Callable[[Task], Floats]] = {
    **{name: partial(mmd.product, name) for name in ("auto", "mkl", "cv", "median")},
    "MMD": mmd.exact_cv,
    "MMD-MED": mmd.exact_median,
    "PE-DR": pe_dr,
    "SMO-MKL": smo_mkl,
    "SVM-CR": svm_cr,
    **{f"features-{count}": partial(mmd.random_median, count) for count in FEATURE_COUNTS},
}


@dataclass(frozen=True)
class Results:
    data: Path
    cache: Path
    seeds: int = SEEDS

    def errors(self, method: str, name: str) -> Floats:
        """The absolute error, averaged over classes, as (seeds, test sets)."""
        path = self.cache / f"{method}.{name}.{self.seeds}.npy"
        if not path.exists():
            started = time.process_time()
            errors = [np.abs(METHODS[method](t) - t.truth).mean(axis=1) for t in self._tasks(name)]
            np.save(path, errors)
            print(f"{method} on {name}: {time.process_time() - started:.1f} s", file=sys.stderr)
        return np.load(path)

    def binary_errors(self, method: str) -> Floats:
        """(sets, seeds, test sets), for the five binary sets."""
        return np.array([self.errors(method, name) for name in BINARY_SETS])

    def _tasks(self, name: str) -> Iterator[Task]:
        if name in BINARY_SETS:
            return binary_tasks(self.data, name, self.seeds)
        return shuttle_tasks(self.data, int(name.removeprefix("shuttle-")), self.seeds)

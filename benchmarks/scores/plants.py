"""Bad deploys of a stream's classifier, each at a ladder of strengths."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.quality import as_numbers, production_model
from benchmarks.trials import Trial
from driftcr.data.types import Floats, Ints

KINDS = ("noise", "threshold", "stale")
COST = 0.15
_LADDER = 0.25 * 1.25 ** np.arange(16)


class Deploys:
    """They are judged by the rarest class that has 5% of the reference."""

    def __init__(self, trial: Trial, cache: Path) -> None:
        self._live = np.load(cache / f"{trial.name}.npz")["live"]
        self._truth = trial.pool_labels[:, None] == np.array(trial.classes)
        shares = trial.shares(trial.labels)
        self._target = int(np.where((shares >= 0.05) | (len(shares) == 2), shares, 2).argmin())
        table = as_numbers(pd.concat([trial.fields, trial.pool]))
        past, self._table = np.split(table, [len(trial.labels)])
        self._model = production_model().fit(past, trial.labels)
        some = past[:: 1 + len(past) // 300]
        usual, moved = self._model.predict_proba(some), []
        for column in np.eye(past.shape[1], dtype=bool):
            frozen = self._model.predict_proba(np.where(column, np.median(some, axis=0), some))
            moved.append(np.abs(frozen - usual).mean())
        self._weightiest = np.argsort(moved)[::-1][:3]

    def mildest(self, kind: str, rows: Ints, rng: np.random.Generator) -> Floats | None:
        """The probabilities of the mildest deploy that costs these rows enough, if one does."""
        before = self._figures(self._live[rows], rows)
        if self._truth[rows, self._target].sum() < 20:
            return None
        costly = (
            each
            for each in self._ladder(kind, rows, rng)
            if (before - self._figures(each, rows) >= COST).any()
        )
        return next(costly, None)

    def _ladder(self, kind: str, rows: Ints, rng: np.random.Generator) -> Iterator[Floats]:
        logs = np.log(self._live[rows] + 1e-9)
        if kind == "stale":
            # The model goes on seeing an old value. The events carry the right one.
            for column in self._weightiest:
                table = self._table[rows]
                table[:, column] = self._table[rows[0] - 1, column]
                yield self._model.predict_proba(table)
            return
        step = rng.choice([-1, 1]) * np.eye(logs.shape[1])[self._target]
        step = rng.standard_normal(logs.shape) if kind == "noise" else step
        yield from (softmax(logs + size * step, axis=1) for size in _LADDER)

    def _figures(self, probabilities: Floats, rows: Ints) -> Floats:
        """Precision and recall. A precision of under 10 predictions is NaN."""
        said, true = probabilities.argmax(axis=1) == self._target, self._truth[rows, self._target]
        among = [said.sum() if said.sum() >= 10 else np.nan, max(true.sum(), 1)]
        return (said & true).sum() / np.array(among)

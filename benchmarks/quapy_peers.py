"""QuaPy's quantifiers, with their default settings, on the windows of a trial."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from quapy.method.aggregative import CC, EMQ, PACC, KDEyML
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.trials import Trial
from driftcr.data.types import Floats, Ints

PEERS = ("KDEy-RF", "KDEy-LR", "EMQ-LR", "PACC-LR", "counting")
# A kernel density costs rows x rows, which the longest stream's reference cannot afford.
_MAX_ROWS_PER_CLASS = 10_000


class _RememberingKDEy(KDEyML):
    """KDEy's own numbers, sooner: windows share rows, so each density is computed once."""

    def aggregation_fit(self, classif_predictions: Floats, labels: Ints) -> Any:
        self.known: dict[int, dict[bytes, float]] = {}
        return super().aggregation_fit(classif_predictions, labels)

    def pdf(self, kde: Any, X: Floats, kernel: str, log_densities: bool = False) -> Floats:
        known = self.known.setdefault(id(kde), {})
        keys = [row.tobytes() for row in X]
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            densities = super().pdf(kde, X[list(new.values())], kernel, log_densities)
            known.update(zip(new, densities, strict=True))
        return np.array([known[key] for key in keys])


def peer_estimates(trial: Trial, cache: Path | None) -> dict[str, Floats]:
    """Each peer's ratios for each window, kept in the `cache` folder if there is one."""
    if cache is None:
        return _run_peers(trial)
    path = cache / f"{trial.name}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, **_run_peers(trial))
    return dict(np.load(path))


def _run_peers(trial: Trial) -> dict[str, Floats]:
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    labels = np.searchsorted(trial.classes, trial.labels)
    rows = _thinned(labels)
    values, pool = encoder.fit_transform(trial.fields)[rows], encoder.transform(trial.pool)
    quantifiers = (
        _RememberingKDEy(RandomForestClassifier(random_state=0)),
        *(kind(LogisticRegression(max_iter=1000)) for kind in (_RememberingKDEy, EMQ, PACC, CC)),
    )
    estimates = {}
    with warnings.catch_warnings(action="ignore"):
        for name, quantifier in zip(PEERS, quantifiers, strict=True):
            outputs = quantifier.fit(values, labels[rows]).classify(pool)
            estimates[name] = np.array([quantifier.aggregate(outputs[w]) for w in trial.windows])
    return estimates


def _thinned(labels: Ints) -> Ints:
    """At most so many rows of a class, and at least the five that QuaPy's folds need."""
    rng = np.random.default_rng(0)
    rows = []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))[:_MAX_ROWS_PER_CLASS]
        rows.append(np.resize(members, max(5, len(members))))
    return np.sort(np.concatenate(rows))

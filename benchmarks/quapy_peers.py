"""The peers' estimates for the windows of a trial: QuaPy's quantifiers, and plain classifiers."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from quapy.method.aggregative import CC, EMQ, PACC, KDEyML
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from benchmarks.trials import Trial
from driftcr.data.types import Floats, Ints

# A kernel density costs rows x rows, which the longest streams' references cannot afford.
_MAX_ROWS = 20_000
# Far finer than KDEy's bandwidth of 0.1.
_DENSITY_DECIMALS = 3


class _RememberingKDEy(KDEyML):
    """KDEy's own numbers, sooner: posteriors recur, so each density is computed once."""

    def aggregation_fit(self, classif_predictions: Floats, labels: Ints) -> Any:
        self.known: dict[int, dict[bytes, float]] = {}
        return super().aggregation_fit(classif_predictions, labels)

    def pdf(self, kde: Any, X: Floats, kernel: str, log_densities: bool = False) -> Floats:
        known, X = self.known.setdefault(id(kde), {}), X.round(_DENSITY_DECIMALS)
        keys = [row.tobytes() for row in X]
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            densities = super().pdf(kde, X[list(new.values())], kernel, log_densities)
            known.update(zip(new, densities, strict=True))
        return np.array([known[key] for key in keys])


class _BestCalibrated(ClassifierMixin, BaseEstimator):
    """Of four classifiers, each calibrated on its held-out scores, the one of least log loss."""

    def fit(self, X: Floats, y: Ints) -> "_BestCalibrated":
        self.classes_ = np.unique(y)
        candidates = (
            LogisticRegression(max_iter=1000),
            SVC(C=3),
            ExtraTreesClassifier(random_state=0),
            HistGradientBoostingClassifier(max_iter=50, learning_rate=0.2, l2_regularization=1),
        )
        found = []
        for model in candidates:
            folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
            scores = np.vstack([_scores(clone(model).fit(X[a], y[a]), X[b]) for a, b in folds])
            scores = scores[np.argsort(np.concatenate([held for _, held in folds]))]
            calibration = LogisticRegression(max_iter=300).fit(scores, y)
            found.append((calibration.predict_proba(scores), model, calibration))
        self.held_out_, model, self.calibration_ = min(found, key=lambda f: log_loss(y, f[0]))
        self.model_ = model.fit(X, y)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return self.calibration_.predict_proba(_scores(self.model_, X))


def _scores(model: Any, X: Floats) -> Floats:
    if hasattr(model, "decision_function"):
        return model.decision_function(X).reshape(len(X), -1)
    return np.log(model.predict_proba(X) + 0.01)


# A peer learns from values and labels, and gives what it says of each pool row, and how it turns
# a window's worth of that into shares.
_Fitted = tuple[np.ndarray, Callable[[np.ndarray], Floats]]


def _quapy(kind: type, classifier: Any, values: Floats, labels: Ints, pool: Floats) -> _Fitted:
    quantifier = kind(clone(classifier)).fit(values, labels)
    return quantifier.classify(pool), quantifier.aggregate


def _tuned_kdey(values: Floats, labels: Ints, pool: Floats) -> _Fitted:
    classifier = _BestCalibrated().fit(values, labels)
    quantifier = _RememberingKDEy(classifier, fit_classifier=False, val_split=None)
    quantifier.aggregation_fit(classifier.held_out_, labels)
    return classifier.predict_proba(pool), quantifier.aggregate


def _mean_probability(values: Floats, labels: Ints, pool: Floats) -> _Fitted:
    # Without the penalty, a class of a few rows makes the boosting diverge.
    model = HistGradientBoostingClassifier(l2_regularization=1, random_state=0)
    return model.fit(values, labels).predict_proba(pool), partial(np.mean, axis=0)


_LOGISTIC = LogisticRegression(max_iter=1000)
PEERS = {
    "KDEy-best": _tuned_kdey,
    "KDEy-RF": partial(_quapy, _RememberingKDEy, RandomForestClassifier(random_state=0)),
    "KDEy-LR": partial(_quapy, _RememberingKDEy, _LOGISTIC),
    "EMQ-LR": partial(_quapy, EMQ, _LOGISTIC),
    "PACC-LR": partial(_quapy, PACC, _LOGISTIC),
    "counting": partial(_quapy, CC, _LOGISTIC),
    "mean-GB": _mean_probability,
}


def peer_estimates(trial: Trial, names: Iterable[str], cache: Path | None) -> list[Floats]:
    """Each peer's ratios for each window, kept in the `cache` folder if there is one."""
    found = []
    for name in names:
        path = cache and cache / f"{trial.name}-{name}.npy"
        found.append(np.load(path) if path and path.exists() else _run_peer(trial, name))
        if path and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, found[-1])
    return found


def _run_peer(trial: Trial, name: str) -> Floats:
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
    with warnings.catch_warnings(action="ignore"):
        outputs, aggregate = PEERS[name](values, labels[rows], pool)
        return np.array([aggregate(outputs[window]) for window in trial.windows])


def _thinned(labels: Ints) -> Ints:
    """At most so many rows, at their own mix, with the five of a class that QuaPy's folds need."""
    rng, share = np.random.default_rng(0), min(_MAX_ROWS / len(labels), 1)
    rows = []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        rows.append(np.resize(members, max(5, round(share * len(members)))))
    return np.sort(np.concatenate(rows))

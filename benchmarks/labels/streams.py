"""Error and coverage on the real streams, with labels that come four windows late.

python -m benchmarks.labels.streams DATA_FOLDER [--cache FOLDER] [--lag 4]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import driftcr
from benchmarks.data import STREAMS
from benchmarks.trials import Trial, ordered_trial
from driftcr.data.types import Floats

_REFIT_ROWS, _REFIT_WINDOWS = 5000, 4
_COLUMNS = (
    *("No labels", "Newest labels' mix", "Refitted classifier", "driftcr", "Coverage"),
    *("Half-width", "A tenth of the labels", "Coverage", "Half-width"),
)
_RATES = [4, 7]


def monitored(trial: Trial, reference: driftcr.Reference, lag: int, share: float) -> list[float]:
    """Error, coverage and half-width, when this share of the events get a label."""
    size = len(trial.windows[0])
    monitor = driftcr.Monitor(reference, pane=size, window=size)
    chosen = np.random.default_rng(0).random(len(trial.pool)) < share
    found = []
    for at, rows in enumerate(trial.windows):
        if at >= lag:
            late = trial.windows[at - lag][chosen[trial.windows[at - lag]]]
            monitor.learn(trial.pool.iloc[late], trial.pool_labels[late], late)
        updates = monitor.update(trial.pool.iloc[rows])
        found += [update for update in updates if isinstance(update, driftcr.Estimate)]
    ratios, lower, upper = (
        np.array([[getattr(each, part)[name] for name in trial.classes] for each in found])
        for part in ("ratios", "lower", "upper")
    )
    truth = trial.truth()
    covered = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    return [np.abs(ratios - truth).mean(), covered.mean(), (upper - lower).mean() / 2]


def newest_mix(trial: Trial, lag: int) -> Floats:
    return np.vstack([[trial.shares(trial.labels)] * lag, trial.truth()[:-lag]])


def refitted(trial: Trial, lag: int) -> Floats:
    """The mean probability of boosted trees, fitted for each window on the newest labelled rows."""
    table = pd.get_dummies(pd.concat([trial.fields, trial.pool])).to_numpy(float)
    labels, start = np.concatenate([trial.labels, trial.pool_labels]), len(trial.labels)
    size, shares = len(trial.windows[0]), []
    for at, rows in enumerate(trial.windows):
        end = start + max(at - lag + 1, 0) * size
        past = slice(max(end - max(_REFIT_ROWS, _REFIT_WINDOWS * size), 0), end)
        varied = np.nan_to_num(table[past]).std(axis=0) > 0
        if len(set(labels[past])) == 1:
            shares.append(trial.shares(labels[past]))
            continue
        model = HistGradientBoostingClassifier(max_iter=40, max_leaf_nodes=15, early_stopping=False)
        model.set_params(l2_regularization=1.0).fit(table[past][:, varied], labels[past])
        means = model.predict_proba(table[start + rows][:, varied]).mean(axis=0)
        shares.append(pd.Series(means, model.classes_).reindex(trial.classes, fill_value=0))
    return np.array(shares)


def refitted_once(trial: Trial, lag: int, cache: Path | None) -> Floats:
    if cache is None:
        return refitted(trial, lag)
    if not (file := cache / f"{trial.name}-refitted-{lag}.npy").exists():
        np.save(file, refitted(trial, lag))
    return np.load(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peer's estimates in")
    parser.add_argument("--lag", type=int, default=4, help="the labels' delay, in windows")
    options = parser.parse_args()
    print("| Stream |", " | ".join(_COLUMNS), "|\n|---|" + "--:|" * len(_COLUMNS))
    table = []
    for name in STREAMS:
        trial, lag = ordered_trial(options.folder, name), options.lag
        reference = driftcr.fit(trial.fields, trial.labels, ordered=True)
        peers = newest_mix(trial, lag), refitted_once(trial, lag, options.cache)
        row = [monitored(trial, reference, lag, 0)[0]]
        row += [np.abs(peer - trial.truth()).mean() for peer in peers]
        table.append(row + [x for s in (1, 0.1) for x in monitored(trial, reference, lag, s)])
        _print_row(name, table[-1])
    means = np.exp(np.log(table).mean(axis=0))
    means[_RATES] = np.mean(table, axis=0)[_RATES]
    _print_row("Mean", means.tolist())


def _print_row(name: str, row: list[float]) -> None:
    digits = 4 if name == "Mean" else 3
    cells = (f"{x:.1%}" if at in _RATES else f"{x:.{digits}f}" for at, x in enumerate(row))
    print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

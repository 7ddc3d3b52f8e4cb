"""What the guesses at related rows gain: each fit is made with them, and again without.

python -m benchmarks.related DATA_FOLDER
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import driftcr
from benchmarks.trials import (
    CUTS,
    Trial,
    geometric_mean,
    ordered_trial,
    parts,
    print_head,
    print_row,
    shuffled_trial,
)
from driftcr.fitting import smote
from driftcr.fitting.related import groups

# On the other public sets, as they come, no guess finds anything.
_AS_THEY_COME = ("occupancy", "room_count", "spam_email")
_ALTERED = ("magic", "diabetes", "drybean", "satimage")
_SLACK = 0.02


def oversampled(trial: Trial, rng: np.random.Generator) -> Trial:
    """SMOTE makes 500 rows out of 80 of the rarest class."""
    rows, labels = trial.fields.to_numpy(float)[:1200], trial.labels[:1200]
    rare = min(np.unique(labels), key=lambda name: (labels == name).sum())
    few = rows[labels == rare][:80]
    scaled = few / rows.std(axis=0)
    _, near = KDTree(scaled).query(scaled, 6)
    starts = rng.integers(len(few), size=500)
    ends = near[starts, 1 + rng.integers(5, size=500)]
    made = few[starts] + rng.random((500, 1)) * (few[ends] - few[starts])
    fields = pd.DataFrame(np.vstack([rows[labels != rare], few, made]), columns=trial.pool.columns)
    labels = np.append(labels[labels != rare], [rare] * (len(few) + len(made)))
    return replace(trial, fields=fields, labels=labels)


def jittered(trial: Trial, rng: np.random.Generator) -> Trial:
    """Five copies of each of 400 rows, with noise of 2% of each field's deviation."""
    rows = np.repeat(trial.fields.to_numpy(float)[:400], 5, axis=0)
    rows += rng.normal(size=rows.shape) * 0.02 * rows.std(axis=0)
    fields = pd.DataFrame(rows, columns=trial.pool.columns)
    return replace(trial, fields=fields, labels=np.repeat(trial.labels[:400], 5))


def cases(folder: Path) -> Iterator[tuple[str, Trial, bool]]:
    """The kind of each, and whether it is fitted as ordered."""
    for name in _AS_THEY_COME:
        for trial in (ordered_trial(folder, name, cut) for cut in CUTS):
            if len(trial.classes) > 1:
                yield from ((name, trial, ordered) for ordered in (True, False))
    for name in _ALTERED:
        trial = shuffled_trial(folder, name, 0)
        trial = replace(trial, windows=trial.windows[:30])
        for alter in (oversampled, jittered):
            yield alter.__name__, alter(trial, np.random.default_rng(0)), False


def judge(trial: Trial, ordered: bool) -> tuple[float, float]:
    """The error, and the share of windows in which an interval misses."""
    reference = driftcr.fit(trial.fields, trial.labels, ordered=ordered)
    (ratios, lower, upper), truth = parts(trial.estimates(reference)), trial.truth()
    missed = ((truth < lower - _SLACK) | (truth > upper + _SLACK)).any(axis=1)
    return np.abs(ratios - truth).mean(), missed.mean()


def judge_without_guesses(trial: Trial, ordered: bool) -> tuple[float, float]:
    no_links = np.empty((2, 0), np.int64)
    with (
        patch.object(groups, "tie_links", return_value=no_links),
        patch.object(groups, "twin_links", return_value=no_links),
        patch.object(smote, "without_smote_rows", lambda training: training),
    ):
        return judge(trial, ordered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    found: dict[str, list[tuple[float, ...]]] = {}
    for kind, trial, ordered in cases(parser.parse_args().folder):
        both = *judge(trial, ordered), *judge_without_guesses(trial, ordered)
        found.setdefault(kind, []).append(both)
    print_head("Rows", "Error", "without guesses", "Missed", "without guesses")
    for kind, rows in found.items():
        errors, missed = np.array(rows)[:, ::2], np.array(rows)[:, 1::2]
        print_row(kind, [*geometric_mean(errors), *missed.mean(axis=0)], digits=3)


if __name__ == "__main__":
    main()

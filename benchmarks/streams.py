"""Error, coverage and trust on real time-ordered streams, where more than the mix changes.

python -m benchmarks.streams DATA_FOLDER [--cache FOLDER] [--no-peers] [--cut CUT]
"""

import argparse
from pathlib import Path

import numpy as np

import driftcr
from benchmarks.data import STREAMS
from benchmarks.trials import (
    CUTS,
    Trial,
    geometric_mean,
    ordered_trial,
    parts,
    print_head,
    print_row,
)
from driftcr.data.types import Floats

_PEERS = ("mean-GB", "counting", "KDEy-LR", "EMQ-LR", "PACC-LR")
_SLACK = 0.02


def judge(trial: Trial) -> tuple[float, Floats]:
    """Our error; then the backtest's, the half-width, and four counts of windows."""
    reference = driftcr.fit(trial.fields, trial.labels, ordered=True)
    found, truth = trial.estimates(reference), trial.truth()
    ratios, lower, upper = parts(found)
    missed = ((truth < lower - _SLACK) | (truth > upper + _SLACK)).any(axis=1)
    trusted = np.array([each.trusted for each in found])
    counts = len(found), missed.sum(), trusted.sum(), (missed & trusted).sum()
    expected = reference.describe()["backtest"]["error"]
    return np.abs(ratios - truth).mean(), np.array([expected, (upper - lower).mean() / 2, *counts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peers' estimates in")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--cut", choices=CUTS, default="start", help="where the reference lies")
    options = parser.parse_args()
    peers = () if options.no_peers else _PEERS
    print_head("Stream", "driftcr", "baseline", *peers)
    errors, honesty = [], {}
    for name in STREAMS:
        trial = ordered_trial(options.folder, name, options.cut)
        ours, honesty[name] = judge(trial)
        rivals = [trial.shares(trial.labels), *trial.peers(peers, options.cache)]
        errors.append([ours, *(np.abs(each - trial.truth()).mean() for each in rivals)])
        print_row(name, errors[-1], digits=3)
    print_row("Geometric mean", geometric_mean(errors), digits=3)
    print()
    print_head("Stream", "Backtest's error", "Half-width", "Missed", "Trusted", "Missed if trusted")
    for name, (expected, width, windows, missed, trusted, both) in honesty.items():
        _print_honesty(name, expected, width, missed / windows, trusted, windows, both)
    table = np.array(list(honesty.values()))
    windows, _, trusted, both = table[:, 2:].sum(axis=0)
    rate = np.mean(table[:, 3] / table[:, 2])
    _print_honesty("All", *geometric_mean(table[:, :2]), rate, trusted, windows, both)


def _print_honesty(name: str, *figures: float) -> None:
    row = "{:.3f} | {:.3f} | {:.1%} | {:,.0f} of {:,.0f} | {:.0f}".format(*figures)
    print(f"| {name} | {row} |")


if __name__ == "__main__":
    main()

"""The mean absolute error of the ratios where only the mix changes, beside QuaPy's.

python -m benchmarks.accuracy DATA_FOLDER [--seeds 3] [--cache FOLDER] [--held-out] [--no-peers]
"""

import argparse
from pathlib import Path

import numpy as np

import driftcr
from benchmarks.data import HELD_OUT, UNORDERED
from benchmarks.trials import Trial, geometric_mean, parts, print_head, print_row, shuffled_trial

_PEERS = ("KDEy-best", "KDEy-RF", "KDEy-LR", "EMQ-LR", "PACC-LR", "counting")
_LEAST_ERROR = 0.001


def judge(trial: Trial, seed: int, ordered: bool) -> tuple[float, float]:
    """Our error, and how often an interval holds its share."""
    reference = driftcr.fit(trial.fields, trial.labels, seed=seed, ordered=ordered)
    (ratios, lower, upper), truth = parts(trial.estimates(reference)), trial.truth()
    return np.abs(ratios - truth).mean(), np.mean((lower <= truth) & (truth <= upper))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peers' estimates in")
    parser.add_argument("--held-out", action="store_true", help="sets on which nothing was tuned")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peers = () if options.no_peers else _PEERS
    print_head("Set", "driftcr", "as if ordered", *peers)
    table, coverage = [], []
    for name in HELD_OUT if options.held_out else UNORDERED:
        by_seed = []
        for seed in range(options.seeds):
            trial = shuffled_trial(options.folder, name, seed)
            ours, held = zip(
                *(judge(trial, seed, ordered) for ordered in (False, True)), strict=True
            )
            rivals = trial.peers(peers, options.cache)
            by_seed.append([*ours, *(np.abs(each - trial.truth()).mean() for each in rivals)])
            coverage.append(held)
        table.append(np.maximum(np.mean(by_seed, axis=0), _LEAST_ERROR))
        print_row(name, table[-1])
    means = geometric_mean(table)
    print_row("Geometric mean", means)
    print_row("driftcr over the peer", means[0] / means, digits=2)
    print("\nCoverage: {:.1%}, and {:.1%} as if ordered.".format(*np.mean(coverage, axis=0)))


if __name__ == "__main__":
    main()

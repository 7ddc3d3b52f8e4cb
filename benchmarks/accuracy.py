"""The mean absolute error of the ratios on public sets, beside QuaPy's on the same windows.

python -m benchmarks.accuracy DATA_FOLDER [--seeds 10] [--cache FOLDER] [--held-out]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import driftcr
from benchmarks.data import HELD_OUT, UNORDERED
from benchmarks.quapy_peers import PEERS, peer_estimates
from benchmarks.trials import Trial, shuffled_trial
from driftcr.data.types import Floats

_LEAST_ERROR = 0.001


def errors(trial: Trial, seed: int, cache: Path | None) -> Floats:
    """Ours, then each peer's."""
    reference = driftcr.fit(trial.fields, trial.labels, seed=seed)
    ours = [list(found.ratios.values()) for found in trial.estimates(reference)]
    peers, truth = peer_estimates(trial, cache), trial.truth()
    return np.array([np.abs(each - truth).mean() for each in (ours, *map(peers.get, PEERS))])


def print_row(name: str, figures: Iterable[float], digits: int = 4) -> None:
    print(f"| {name} |", " | ".join(f"{each:.{digits}f}" for each in figures), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peers' estimates in")
    parser.add_argument("--held-out", action="store_true", help="sets on which nothing was tuned")
    options = parser.parse_args()
    print("| Set | driftcr |", " | ".join(PEERS), "|")
    print("|---|" + "--:|" * (1 + len(PEERS)))
    table = []
    for name in HELD_OUT if options.held_out else UNORDERED:
        by_seed = [
            errors(shuffled_trial(options.folder, name, seed), seed, options.cache)
            for seed in range(options.seeds)
        ]
        table.append(np.maximum(np.mean(by_seed, axis=0), _LEAST_ERROR))
        print_row(name, table[-1])
    means = np.exp(np.log(table).mean(axis=0))
    print_row("Geometric mean", means)
    print_row("driftcr over the peer", means[0] / means, digits=2)


if __name__ == "__main__":
    main()

"""Error, coverage and trust on real time-ordered streams, where more than the mix changes.

python -m benchmarks.streams DATA_FOLDER [--cache FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np

import driftcr
from benchmarks.accuracy import print_row
from benchmarks.data import STREAMS
from benchmarks.quapy_peers import PEERS, peer_estimates
from benchmarks.trials import Trial, ordered_trial
from driftcr.data.types import Floats

_SLACK = 0.02


def errors_and_honesty(trial: Trial, cache: Path | None) -> tuple[Floats, str]:
    """Our error, the baseline's and each peer's; and a row on our intervals and trust."""
    found = trial.estimates(driftcr.fit(trial.fields, trial.labels, ordered=True))
    ratios, lower, upper = (
        np.array([list(getattr(each, part).values()) for each in found])
        for part in ("ratios", "lower", "upper")
    )
    truth, peers = trial.truth(), peer_estimates(trial, cache)
    rivals = (ratios, trial.shares(trial.labels), *map(peers.get, PEERS))
    missed = ((truth < lower - _SLACK) | (truth > upper + _SLACK)).any(axis=1)
    trusted, error = np.array([each.trusted for each in found]), np.abs(ratios - truth).mean(axis=1)
    cells = [
        str(len(found)),
        f"{missed.mean():.0%}",
        f"{(upper - lower).mean() / 2:.3f}",
        f"{trusted.mean():.0%}",
        *(f"{error[chosen].mean():.3f}" if chosen.any() else "" for chosen in (trusted, ~trusted)),
    ]
    return np.array([np.abs(each - truth).mean() for each in rivals]), " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the peers' estimates in")
    options = parser.parse_args()
    print("| Stream | driftcr | baseline |", " | ".join(PEERS), "|")
    print("|---|" + "--:|" * (2 + len(PEERS)))
    honesty = {}
    for name in STREAMS:
        trial = ordered_trial(options.folder, name)
        errors, honesty[name] = errors_and_honesty(trial, options.cache)
        print_row(name, errors, digits=3)
    print("\n| Stream | Windows | Missed | Half-width | Trusted | Error if trusted | If not |")
    print("|---|" + "--:|" * 6)
    for name, row in honesty.items():
        print(f"| {name} | {row} |")


if __name__ == "__main__":
    main()

"""A class that the reference never saw takes a tenth of the events: is it seen, and paged?

python -m benchmarks.unknown DATA_FOLDER [--sets NAMES] [--classes N] [--cache FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import driftcr
from benchmarks.data import Labels, load
from benchmarks.trials import print_head
from driftcr.data.types import Floats, Ints

SETS = "pendigits,satimage,drybean,letter,banking77"
_WINDOW, _WINDOWS, _NEW_SHARE = 1000, 20, 0.1
_MOST_ROWS = 6500


def draw(labels: Labels, mix: dict[str, float], events: int, rng: np.random.Generator) -> Ints:
    counts = rng.multinomial(events, np.array(list(mix.values())) / sum(mix.values()))
    parts = [rng.choice(np.flatnonzero(labels == k), n) for k, n in zip(mix, counts, strict=True)]
    return rng.permutation(np.concatenate(parts))


def judge(frame: pd.DataFrame, labels: Labels, new: str, rng: np.random.Generator) -> Floats:
    """By window: the unknown share and trust with the new class, then under other mixes."""
    order = rng.permutation(len(labels))
    fit, pool = np.split(order, [min(len(order) // 2, _MOST_ROWS)])
    fit = fit[labels[fit] != new]
    reference = driftcr.fit(frame.iloc[fit], labels[fit])
    usual = pd.Series(labels[fit]).value_counts(normalize=True).to_dict()
    with_new = usual | {new: _NEW_SHARE / (1 - _NEW_SHARE)}
    found = []
    for shares in rng.dirichlet(np.ones(len(usual)), _WINDOWS):
        mixes = with_new, dict(zip(usual, shares, strict=True))
        windows = (pool[draw(labels[pool], mix, _WINDOW, rng)] for mix in mixes)
        seen, moved = (reference.estimate(frame.iloc[rows]) for rows in windows)
        found.append(
            [seen.unknown, seen.trusted, moved.unknown, moved.trusted, moved.unknown_lower == 0]
        )
    return np.array(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--classes", type=int, default=200, help="leave out only so many a set")
    options = parser.parse_args()
    print_head("Set", "Unknown", "Trusted", "Other mix: 95% under", "Trusted", "Interval holds 0")
    results = {}
    for name in options.sets.split(","):
        rng = np.random.default_rng(0)
        frame, labels = load(options.folder, name)
        left_out = rng.permutation(np.unique(labels))[: options.classes]
        results[name] = np.concatenate([judge(frame, labels, new, rng) for new in left_out])
        _print(name, results[name])
    _print("All", np.concatenate(list(results.values())))


def _print(name: str, found: Floats) -> None:
    seen, trusted, moved, *rates = found.T
    figures = np.median(seen), trusted.mean(), np.quantile(moved, 0.95), *np.mean(rates, axis=1)
    print(f"| {name} |", " | ".join(f"{each:.1%}" for each in figures), "|", flush=True)


if __name__ == "__main__":
    main()

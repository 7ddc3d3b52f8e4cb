"""Error and coverage on the real streams: with 20 labels a window, and with all labels, but late.

python -m benchmarks.labels.streams DATA_FOLDER [--cache FOLDER] [--cut CUT] [--no-peers]

The peer needs `pip install ppi-python`. It installs a package named `tests`, so keep it out of the
environment that runs ours.
"""

import argparse
from pathlib import Path

import numpy as np

import driftcr
from benchmarks.data import STREAMS
from benchmarks.trials import CUTS, Trial, geometric_mean, ordered_trial, parts, print_head
from driftcr.data.frames import as_table
from driftcr.data.types import Floats, Ints
from driftcr.labels.readings import Readings

PANES, FEW, _LAG = 10, 20, 4


def few_labels(windows: list[Ints], seed: int = 0) -> Ints:
    rng = np.random.default_rng(seed)
    return np.sort(np.concatenate([rng.choice(rows, FEW, replace=False) for rows in windows]))


def monitored(trial: Trial, reference: driftcr.Reference, labelled: Ints, delay: int) -> Floats:
    """The shares and their bounds, with each label held back for `delay` events."""
    size = len(trial.windows[0])
    monitor = driftcr.Monitor(reference, pane=size // PANES, window=size, label_delay=delay)
    monitor.learn(trial.pool.iloc[labelled], trial.pool_labels[labelled], labelled)
    updates = monitor.update(trial.pool.iloc[: trial.windows[-1][-1] + 1])
    return parts([u for u in updates if isinstance(u, driftcr.Estimate) and u.time % size == 0])


def known_in_time(trial: Trial, labelled: Ints) -> list[Ints]:
    """Each window's own labels that have come by its end, a pane late."""
    size = len(trial.windows[0])
    return [np.intersect1d(rows[: size - size // PANES], labelled) for rows in trial.windows]


def counted(trial: Trial, labelled: Ints) -> Floats:
    """The labels' shares, and Wilson's intervals."""
    own = known_in_time(trial, labelled)
    shares = np.array([trial.shares(trial.pool_labels[rows]) for rows in own])
    pull = 1.96**2 / np.array([[len(rows)] for rows in own])
    middle, half = shares + pull / 2, np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return np.array([shares, (middle - half) / (1 + pull), (middle + half) / (1 + pull)])


def prediction_powered(trial: Trial, reference: driftcr.Reference, labelled: Ints) -> Floats:
    """ppi-python on each window and class, with the reference's own class probabilities."""
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    posterior = Readings(reference).of_rows(reference.schema.encode(as_table(trial.pool)).rows)
    found = []
    for rows, own in zip(trial.windows, known_in_time(trial, labelled), strict=True):
        for k, name in enumerate(trial.classes):
            guesses = posterior[own, k], posterior[np.setdiff1d(rows, own), k]
            given = [each.astype(float) for each in (trial.pool_labels[own] == name, *guesses)]
            # Its choice of a weight fails where the probabilities do not vary.
            weight = None if np.ptp(posterior[rows, k]) > 1e-6 else 0
            ends = ppi_mean_ci(*given, alpha=0.05, lam=weight)
            found.append(np.hstack([ppi_mean_pointestimate(*given, lam=weight), *ends]))
    return np.clip(found, 0, 1).T.reshape(3, len(trial.windows), -1)


def scores(found: Floats, truth: Floats) -> list[float]:
    ratios, lower, upper = found
    covered = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    return [np.abs(ratios - truth).mean(), covered.mean(), (upper - lower).mean() / 2]


def judge(trial: Trial, reference: driftcr.Reference, *, peers: bool) -> dict[str, list[float]]:
    size, truth, few = len(trial.windows[0]), trial.truth(), few_labels(trial.windows)
    found = {
        "No labels": parts(trial.estimates(reference)),
        "20 labels": monitored(trial, reference, few, size // PANES),
        # A window's labels come as the fourth window after it begins.
        "All, late": monitored(trial, reference, np.concatenate(trial.windows), _LAG * size),
    }
    if peers:
        newest = np.vstack([[trial.shares(trial.labels)] * _LAG, truth[:-_LAG]])
        found["20, counted"] = counted(trial, few)
        found["20, ppi-python"] = prediction_powered(trial, reference, few)
        found["All, late, counted"] = np.array([newest] * 3)
    return {name: scores(each, truth) for name, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the references in")
    parser.add_argument("--cut", choices=CUTS, default="start", help="where the reference lies")
    parser.add_argument("--no-peers", action="store_true")
    options, table = parser.parse_args(), []
    for name in STREAMS:
        trial = ordered_trial(options.folder, name, options.cut)
        found = judge(trial, trial.reference(options.cache), peers=not options.no_peers)
        if not table:
            print_head("Error, and coverage", *found)
        table.append(list(found.values()))
        print(f"| {name} |", *(f"{e:.3f}, {c:.0%} |" for e, c, _ in table[-1]), flush=True)
    errors, coverage, widths = np.transpose(table, (2, 0, 1))
    print("| Error |", *(f"{each:.4f} |" for each in geometric_mean(errors)))
    print("| Coverage |", *(f"{each:.1%} |" for each in coverage.mean(axis=0)))
    print("| Half-width |", *(f"{each:.3f} |" for each in geometric_mean(widths + 1e-9)))


if __name__ == "__main__":
    main()

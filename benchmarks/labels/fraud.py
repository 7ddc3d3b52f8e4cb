"""A rare class, of which a team labels all flagged events and 3% of the rest.

python -m benchmarks.labels.fraud DATA_FOLDER [--seeds 1]

A set's rows are parted in three: to train the team's model, to draw the reference's ten days from,
and to draw live days from. Labels come a day late. After ten days, half of the class learns to look
honest: it takes the fields of the other class. The figures are errors of ten days' mean, in points.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import driftcr
from benchmarks.data import load
from benchmarks.quality import as_numbers, probabilities
from benchmarks.trials import print_head
from driftcr.data.types import Bools, Floats

# The rare class's share.
_SETS = {
    "shuttle": 0.015,
    "adult": 0.03,
    "electricity": 0.02,
    "hotel_cancellations": 0.02,
    "covid_israel": 0.03,
}
_DAY, _DAYS, _REST = 20_000, 10, 0.03
_FIGURES = ("ratios", "precision", "recall")


def traffic(folder: Path, name: str, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
    """The reference's days; then live ones, of which the last ten have the disguise."""
    frame, labels = load(folder, name)
    frame = frame.drop(columns="timestamp", errors="ignore")
    rare, share = labels == pd.Series(labels).value_counts().index[1], _SETS[name]
    parts, truth = rng.integers(3, size=len(frame)), np.where(rare, "fraud", "ok")
    every = np.arange(len(frame))
    score = probabilities(as_numbers(frame), truth, every[parts == 0], every, ["fraud"])[:, 0]
    # It flags as many events as there are frauds.
    weights = np.where(rare, share / rare.mean(), (1 - share) / (1 - rare.mean()))
    least = np.quantile(score, 1 - share, weights=weights, method="inverted_cdf")
    frame["flag"] = np.where(score >= least, "fraud", "ok")
    for part, disguised in ((1, 0), (2, 0), (2, 0.5)):
        fraud = rng.random(_DAY * _DAYS) < share
        looks = fraud & (rng.random(len(fraud)) >= disguised)
        pools = (rng.choice(every[(parts == part) & own], len(fraud)) for own in (rare, ~rare))
        days = frame.iloc[np.where(looks, *pools)].reset_index(drop=True)
        yield days.assign(truth=np.where(fraud, "fraud", "ok"))


def reviewed(days: pd.DataFrame, rest: float, rng: np.random.Generator) -> Bools:
    return (days["flag"] == "fraud").to_numpy() | (rng.random(len(days)) < rest)


def monitored(reference: driftcr.Reference, live: pd.DataFrame, labelled: Bools) -> Floats:
    """(value, lower or upper; figure; day)."""
    monitor = driftcr.Monitor(reference, pane=_DAY, window=_DAY, label_delay=_DAY)
    fields, rows = live.drop(columns="truth"), np.flatnonzero(labelled)
    monitor.learn(fields.iloc[rows], live["truth"].to_numpy()[rows], rows)
    days = [each for each in monitor.update(fields) if isinstance(each, driftcr.Estimate)]
    names = [_FIGURES, *([end, f"precision_{end}", f"recall_{end}"] for end in ("lower", "upper"))]
    return np.array([[[getattr(d, name)["fraud"] for d in days] for name in row] for row in names])


def true_figures(live: pd.DataFrame) -> Floats:
    fraud, flag = ((live[c] == "fraud").to_numpy().reshape(-1, _DAY) for c in ("truth", "flag"))
    hits = (fraud & flag).sum(axis=1)
    return np.array([fraud.mean(axis=1), hits / flag.sum(axis=1), hits / fraud.sum(axis=1)])


def judge(folder: Path, name: str, seed: int) -> dict[str, Floats]:
    """For each use of labels: the errors before and after the disguise, and the coverage."""
    rng = np.random.default_rng(seed)
    past, *later = traffic(folder, name, rng)
    live, known = pd.concat(later, ignore_index=True), reviewed(past, _REST, rng)
    fields, labels = past.drop(columns="truth"), past["truth"].where(known, None)
    reference = driftcr.fit(fields, labels, ordered=True, prediction="flag")
    unweighted = driftcr.fit(fields[known], labels[known], ordered=True, prediction="flag")
    truth, usual = true_figures(live), reviewed(live, _REST, rng)
    found = {
        "Flagged and 3%": monitored(reference, live, usual),
        "Fitted on the labelled rows alone": monitored(unweighted, live, usual),
        "Only flagged": monitored(reference, live, reviewed(live, 0, rng)),
        "No labels": monitored(reference, live, usual & False),
    }
    return {
        use: np.hstack(
            [
                *np.abs((value - truth).reshape(3, 2, _DAYS).mean(axis=2)).T,
                ((lower - 1e-6 <= truth) & (truth <= upper + 1e-6)).mean(axis=1),
            ]
        )
        for use, (value, lower, upper) in found.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    runs = [judge(options.folder, name, seed) for name in _SETS for seed in range(options.seeds)]
    figures = ("share", "precision", "recall")
    print_head(
        "Labels", *(f"{f}, {when}" for when in ("before", "after", "covered") for f in figures)
    )
    for use in runs[0]:
        table = 100 * np.array([run[use] for run in runs])
        means, worst = table.mean(axis=0), table.max(axis=0)
        cells = [f"{mean:.1f} ({most:.1f})" for mean, most in zip(means[:6], worst, strict=False)]
        print(f"| {use} |", " | ".join([*cells, *(f"{mean:.0f}%" for mean in means[6:])]), "|")


if __name__ == "__main__":
    main()

"""A class that the reference never saw takes a tenth of the events: is it seen, and paged?

python -m benchmarks.unknown DATA_FOLDER [--sets NAMES] [--only new|streams|cost]
    [--fits N] [--cache FOLDER]
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import driftcr
from benchmarks.data import STREAMS, Labels, load
from benchmarks.trials import ordered_trial, print_head, print_row
from driftcr.data.types import Floats, Ints
from driftcr.io.decode import Decoder

SETS = "pendigits,satimage,drybean,letter,banking77"
_WINDOW, _WINDOWS, _NEW_SHARE = 1000, 10, 0.1
_MOST_ROWS = 6500
# A monitor sees so many usual events, and then so many with the new class.
_BEFORE, _AFTER = 10_000, 5000
# With more classes than this, several are left out of each fit, and come in one at a time.
_MOST_FITS = 26


def draw(labels: Labels, mix: dict[str, float], events: int, rng: np.random.Generator) -> Ints:
    counts = rng.multinomial(events, np.array(list(mix.values())) / sum(mix.values()))
    parts = [rng.choice(np.flatnonzero(labels == k), n) for k, n in zip(mix, counts, strict=True)]
    return rng.permutation(np.concatenate(parts))


def fitted(cache: Path | None, name: str, *data: object, **options: bool) -> driftcr.Reference:
    if cache is None:
        return driftcr.fit(*data, **options)
    if not (path := cache / f"{name}.ref").exists():
        cache.mkdir(parents=True, exist_ok=True)
        driftcr.fit(*data, **options).save(path)
    return driftcr.load(path)


def pages(monitor: driftcr.Monitor, events: pd.DataFrame) -> list[driftcr.Alarm]:
    return [u for u in monitor.update(events) if isinstance(u, driftcr.Alarm) and u.firing]


def judge(folder: Path, name: str, fits: int, cache: Path | None) -> Iterator[Floats]:
    """For each new class, by window: the unknown share and trust with it, then under other mixes;
    and whether a monitor paged on it, as unknown or at all, and before it."""
    (frame, labels), rng = load(folder, name), np.random.default_rng(0)
    classes = rng.permutation(np.unique(labels))
    groups = np.array_split(classes, len(classes) if len(classes) <= _MOST_FITS else 11)
    for number, left_out in enumerate(groups[:fits]):
        rng = np.random.default_rng(number)
        fit, pool = np.split(rng.permutation(len(labels)), [min(len(labels) // 2, _MOST_ROWS)])
        fit = fit[~np.isin(labels[fit], left_out)]
        reference = fitted(cache, f"{name}-{number}", frame.iloc[fit], labels[fit])
        for new in left_out:
            yield _judge_class(reference, frame.iloc[pool], labels[pool], new, rng)


def _judge_class(
    reference: driftcr.Reference,
    pool: pd.DataFrame,
    labels: Labels,
    new: str,
    rng: np.random.Generator,
) -> Floats:
    def events(mix: dict[str, float], count: int = _WINDOW) -> pd.DataFrame:
        return pool.iloc[draw(labels, mix, count, rng)]

    usual = dict(zip(reference.classes, reference.solver.shares, strict=True))
    with_new = usual | {new: _NEW_SHARE / (1 - _NEW_SHARE)}
    monitor = driftcr.Monitor(reference)
    before = pages(monitor, events(usual, _BEFORE))
    after = [alarm.kind for alarm in pages(monitor, events(with_new, _AFTER))]
    found = []
    for shares in rng.dirichlet(np.ones(len(usual)), _WINDOWS):
        mixes = with_new, dict(zip(usual, shares, strict=True))
        seen, moved = (reference.estimate(events(mix)) for mix in mixes)
        paged = "unknown" in after, bool(after), any(a.kind == "unknown" for a in before)
        found.append([seen.unknown, moved.unknown, seen.trusted, *paged, moved.unknown_lower == 0])
    return np.array(found)


def new_classes(folder: Path, sets: list[str], fits: int, cache: Path | None) -> None:
    titles = "Median unknown", "Other mix: 95% under", "Trusted", "Paged as unknown", "Paged at all"
    print_head("Set", *titles, "Paged before", "Other mix: interval holds 0")
    results = {}
    for name in sets:
        results[name] = np.concatenate(list(judge(folder, name, fits, cache)))
        _print(name, results[name])
    _print("All", np.concatenate(list(results.values())))


def _print(name: str, found: Floats) -> None:
    seen, moved, *rates = found.T
    figures = np.median(seen), np.quantile(moved, 0.95), *np.mean(rates, axis=1)
    print(f"| {name} |", " | ".join(f"{each:.1%}" for each in figures), "|", flush=True)


def streams(folder: Path, cache: Path | None) -> None:
    """No class is new there, so every unknown alarm counts as wrong."""
    print_head("Stream", "Median unknown share", "Unknown alarms in 100 windows", "With no misfit")
    results = []
    for name in STREAMS:
        trial = ordered_trial(folder, name)
        reference = fitted(cache, name, trial.fields, trial.labels, ordered=True)
        updates = driftcr.Monitor(reference).update(trial.pool)
        shares = [u.unknown for u in updates if isinstance(u, driftcr.Estimate)]
        misfit, alarms = False, []
        for alarm in (u for u in updates if isinstance(u, driftcr.Alarm)):
            misfit = alarm.firing if alarm.kind == "misfit" else misfit
            alarms += [not misfit] * (alarm.kind == "unknown" and alarm.firing)
        windows = len(trial.pool) / reference.past.window_events
        results.append(
            [np.median(shares), *(100 * n / windows for n in (len(alarms), sum(alarms)))]
        )
        print_row(name, results[-1], digits=2)
    print_row("Mean", np.mean(results, axis=0), digits=2)


def cost(folder: Path, sets: list[str], cache: Path | None) -> None:
    """From JSON to sums, which is all that each event costs; the best of 15 rounds."""
    print_head("Set", "µs an event", "Without prototypes", "Ratio")
    for name in sets:
        frame, labels = load(folder, name)
        rows = np.random.default_rng(0).permutation(len(labels))[:4096]
        reference = fitted(cache, f"{name}-cost", frame.iloc[rows], labels[rows])
        if reference.schema.encoder:
            continue
        records = frame.iloc[rows].to_json(orient="records", lines=True).encode().splitlines()
        decoder, spent = Decoder(reference.schema), np.empty((15, 2))
        embeddings = reference.embedding, replace(reference.embedding, prototypes=None)
        for at in np.ndindex(spent.shape):
            began = time.process_time()
            found = decoder.decode(records).rows
            embeddings[at[1]].sum_groups(found, np.zeros(len(found), np.int64), 1)
            spent[at] = 1e6 * (time.process_time() - began) / len(records)
        ours, without = spent.min(axis=0)
        print_row(name, [ours, without, ours / without], digits=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", default=SETS, type=lambda names: names.split(","))
    parser.add_argument("--only", choices=["new", "streams", "cost"])
    parser.add_argument("--fits", type=int, default=_MOST_FITS, help="the most for each set")
    parser.add_argument("--cache", type=Path, help="a folder to keep the references in")
    options = parser.parse_args()
    if options.only in (None, "new"):
        new_classes(options.folder, options.sets, options.fits, options.cache)
    if options.only in (None, "streams"):
        streams(options.folder, options.cache)
    if options.only in (None, "cost"):
        cost(options.folder, options.sets, options.cache)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

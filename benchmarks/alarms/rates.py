"""The same incidents at three rates, by the command line: python -m benchmarks.alarms.rates DATA

Reference and stream are stamped evenly, and `fit` and `replay` are given only `--time`. Each replay
holds every fourth of the incidents of `benchmarks.alarms.incidents`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.alarms.contestants import heading, show
from benchmarks.alarms.incidents import Page, _plants, cell, judge_pages
from benchmarks.data import STREAMS
from benchmarks.trials import Trial, ordered_trial

_RATES, _START_S, _REPLAYS = (0.01, 1, 100), 1_767_225_600, 4


def _driftcr(*arguments) -> str:
    command = [sys.executable, "-m", "driftcr", *map(str, arguments), "--time", "at"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _pages(trial: Trial, rows: np.ndarray, rate: float, folder: Path) -> list[Page]:
    events = trial.pool.iloc[rows].assign(at=_START_S + np.arange(len(rows)) / rate)
    events.to_parquet(folder / "events.parquet")
    lines = _driftcr("replay", folder / "model.ref", folder / "events.parquet", "--json")
    return [
        Page(
            round((datetime.fromisoformat(each["time"]).timestamp() - _START_S) * rate),
            trial.classes.index(each["class_name"]),
            each["firing"] * np.sign(each["estimate"] - each["baseline"]),
        )
        for each in map(json.loads, lines.splitlines())
        if each.get("kind") == "shift"
    ]


def _at_rate(trial: Trial, truth: np.ndarray, planted: tuple, rate: float) -> list[float]:
    (k, plants), window, caught = planted, len(trial.windows[0]), []
    stream = np.concatenate(trial.windows)
    with tempfile.TemporaryDirectory() as name:
        folder, times = Path(name), _START_S + np.arange(-len(trial.labels), 0) / rate
        trial.fields.assign(label=trial.labels, at=times).to_parquet(folder / "rows.parquet")
        _driftcr("fit", folder / "rows.parquet", "--label", "label", "-o", folder / "model.ref")
        for first in range(_REPLAYS):
            rows, starts = stream.copy(), list(plants)[first::_REPLAYS]
            for start in starts:
                rows[start : start + 2 * window] = plants[start]
            pages = _pages(trial, rows, rate, folder)
            rises = [page.time for page in pages if page.class_index == k and page.side > 0]
            caught += [any(0 < time - start <= 2 * window for time in rises) for start in starts]
        return [np.mean(caught), *judge_pages(_pages(trial, stream, rate, folder), truth, window)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, results = parser.parse_args().folder, []
    rates = (f"{rate:g} a second" for rate in _RATES)
    heading("Caught / wrong pages in 100 windows / time in alarm.", "stream", *rates)
    for name in STREAMS:
        trial = ordered_trial(folder, name)
        truth = trial.pool_labels[:, None] == np.array(trial.classes)
        if planted := _plants(trial, truth):
            results.append([_at_rate(trial, truth, planted, rate) for rate in _RATES])
            show(name, *map(cell, results[-1]))
    show("mean", *map(cell, np.mean(results, axis=0)))


if __name__ == "__main__":
    main()

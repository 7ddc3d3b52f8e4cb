"""`driftcr tune` on real streams: python -m benchmarks.alarms.tuned DATA_FOLDER

It sees the first third, with labels. Its options then run over the whole stream, and the rest is
judged in stretches of the stream's usual window. A stretch is far from usual if a class's share is
3 robust deviations and 5 points from its median, and calm if all are within one or 2 points.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import pandas as pd

import driftcr
from benchmarks.alarms.contestants import heading, show
from benchmarks.data import STREAMS, load
from benchmarks.trials import ordered_trial
from driftcr.data.events import EventReader
from driftcr.data.frames import as_table
from driftcr.monitor.tracker import Tracker
from driftcr.stream.settings import Settings

_TIMED = (
    *("airline_tweets", "beijing_pm25", "chicago_food", "covid_israel", "hotel_cancellations"),
    *("occupancy", "rain_australia", "room_count", "skab_valves"),
)


def _tune(reference: Path, history: pd.DataFrame, scratch: Path) -> tuple[dict, float]:
    """The options, and the CPU seconds that they took."""
    history.to_csv(scratch / "history.csv", index=False)
    command = [sys.executable, "-m", "driftcr", "tune", reference, scratch / "history.csv"]
    command += ["--time", "timestamp", "--label", "label", "-o", scratch / "tuned.toml"]
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, capture_output=True)
    options = tomllib.loads((scratch / "tuned.toml").read_text())
    return options, sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def _paged(reference: driftcr.Reference, options: dict, frame: pd.DataFrame) -> np.ndarray:
    """For each event, whether a shift alarm was on as its pane ended, and whether any was."""
    tracker = Tracker(reference, Settings.resolve(**options))
    events = EventReader(reference.schema, "timestamp").read(as_table(frame))
    tracker.add(events)
    alarms = tracker.flush(estimates=False)
    changes = np.zeros((2, len(frame) + 1))
    panes = np.maximum.accumulate(events.times_us // tracker.settings.pane)
    for alarm in alarms:
        at = np.searchsorted(panes, tracker.settings.pane_ending(alarm.time))
        changes[int(alarm.kind != "shift") :, at] += 1 if alarm.firing else -1
    return changes.cumsum(axis=1)[:, :-1] > 0


def _judge(labels: np.ndarray, paged: np.ndarray, window: int) -> list[int]:
    """The far stretches with a page and all of them, then the same for the calm ones."""
    count = len(labels) // window
    classes = labels[: count * window, None] == np.unique(labels)
    shares = classes.reshape(count, window, -1).mean(axis=1)
    paged = paged[: count * window].reshape(count, window).any(axis=1)
    moves = np.abs(shares - np.median(shares, axis=0))
    deviation, rest = 1.4826 * np.median(moves, axis=0), np.arange(count) > count / 3
    far = rest & (moves > np.maximum(3 * deviation, 0.05)).any(axis=1)
    calm = rest & (moves <= np.maximum(deviation, 0.02)).all(axis=1)
    return [(paged & far).sum(), far.sum(), (paged & calm).sum(), calm.sum()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the references in")
    arguments = parser.parse_args()
    heading(
        "Stretches with a shift alarm (or any).",
        "stream",
        "options",
        "far",
        "calm",
        "rows",
        "CPU seconds",
    )
    totals = []
    for name in _TIMED:
        frame, labels = load(arguments.folder, name)
        with tempfile.TemporaryDirectory() as scratch:
            if not (path := Path(arguments.cache or scratch, f"{name}.ref")).exists():
                trial = ordered_trial(arguments.folder, name)
                driftcr.fit(trial.fields, trial.labels, ordered=True).save(path)
            history = frame.assign(label=labels)[: len(frame) // 3]
            options, seconds = _tune(path, history, Path(scratch))
            paged = _paged(driftcr.load(path), options, frame)
        totals.append(counts := [_judge(labels, each, STREAMS[name].window) for each in paged])
        chosen = (options.get(key) for key in ("window", "baseline", "season", "false_alarm_every"))
        about = ", ".join(filter(None, chosen))
        cells = (f"{counts[0][at]} ({counts[1][at]}) of {counts[0][at + 1]}" for at in (0, 2))
        show(name, about, *cells, f"{len(history):,}", f"{seconds:.0f}")
    sums = np.sum(totals, axis=0)
    rates = ("{:.0%} ({:.0%})".format(*sums[:, at] / sums[:, at + 1]) for at in (0, 2))
    show("all", "", *rates, "", "")


if __name__ == "__main__":
    main()

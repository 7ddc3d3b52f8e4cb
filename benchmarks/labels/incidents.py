"""What 20 random labels a window add to the alarms, with no option set.

python -m benchmarks.labels.incidents DATA_FOLDER [--cache FOLDER] [--cut CUT]

The incidents and the scores are those of `benchmarks.alarms.incidents`. Labels come a pane late.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import driftcr
from benchmarks.alarms.incidents import Page, _judge, _plants
from benchmarks.data import STREAMS
from benchmarks.labels.streams import FEW
from benchmarks.trials import CUTS, Trial, ordered_trial, print_head
from driftcr.data.types import Ints


class Labelled:
    """A monitor that is told the class of so many `labels` a window."""

    def __init__(self, trial: Trial, reference: driftcr.Reference, labels: int) -> None:
        self._trial, self._reference, self._fed = trial, reference, 0
        pane = driftcr.Monitor(reference).settings.pane
        self._monitor = driftcr.Monitor(reference, label_delay=pane)
        self._chance, self._rng = labels / len(trial.windows[0]), np.random.default_rng(0)

    def fork(self) -> "Labelled":
        return copy.deepcopy(self, {id(each): each for each in (self._trial, self._reference)})

    def feed(self, rows: Ints) -> list[Page]:
        trial, drawn = self._trial, np.flatnonzero(self._rng.random(len(rows)) < self._chance)
        labelled = rows[drawn]
        self._monitor.learn(
            trial.pool.iloc[labelled], trial.pool_labels[labelled], self._fed + drawn
        )
        self._fed += len(rows)
        return [
            Page(
                a.time,
                trial.classes.index(a.class_name),
                a.firing * np.sign(a.estimate - a.baseline),
            )
            for a in self._monitor.update(trial.pool.iloc[rows])
            if isinstance(a, driftcr.Alarm) and a.kind == "shift"
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="a folder to keep the references in")
    parser.add_argument("--cut", choices=CUTS, default="start", help="where the reference lies")
    options, results = parser.parse_args(), []
    print_head("Caught / wrong pages in 100 windows / time in alarm", "No labels", f"{FEW} labels")
    for name, stream in STREAMS.items():
        trial = ordered_trial(options.folder, name, options.cut)
        truth = trial.pool_labels[:, None] == np.array(trial.classes)
        if planted := _plants(trial, truth):
            reference = trial.reference(options.cache)
            monitors = (Labelled(trial, reference, labels) for labels in (0, FEW))
            results.append([_judge(each, truth, stream.window, planted) for each in monitors])
            _print_row(name, results[-1])
    _print_row("Mean", np.mean(results, axis=0).tolist())


def _print_row(name: str, results: list[list[float]]) -> None:
    print(
        f"| {name} |", *("{:.0%} / {:.1f} / {:.0%} |".format(*each) for each in results), flush=True
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

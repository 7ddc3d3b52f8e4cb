"""Incidents planted in real streams: python -m benchmarks.alarms.incidents DATA_FOLDER

The rarest steady class is raised by 5 robust deviations, or 10 points, for two windows, at a dozen
starts, each on a copy of the detector. A page on the untouched stream is wrong if the labels did
not move 2 points that way. The peers watch a boosted classifier's predictions.
"""

import argparse
import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from river import drift
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import driftcr
from benchmarks.alarms.contestants import heading, show
from benchmarks.data import STREAMS
from benchmarks.trials import Trial, ordered_trial

_WARM_UP, _MEMORY, _STARTS = 15, 60, 12


class Page(NamedTuple):
    """A change of state after `time` events. `side` is 1 or -1, or 0 as an alarm clears."""

    time: int
    class_index: int
    side: int


class Ours:
    def __init__(self, trial: Trial, window: int) -> None:
        reference = driftcr.fit(trial.fields, trial.labels, ordered=True)
        self._classes, self._shared = reference.classes, (reference, trial.pool)
        lengths = {"pane": window // 10, "window": window, "warm_up": _WARM_UP * window}
        self._monitor = driftcr.Monitor(
            reference, baseline="recent", false_alarm_every=100 * window, **lengths
        )
        self._pool = trial.pool

    def fork(self) -> "Ours":
        return copy.deepcopy(self, {id(each): each for each in self._shared})

    def feed(self, rows: np.ndarray) -> list[Page]:
        updates = self._monitor.update(self._pool.iloc[rows])
        return [
            Page(
                a.time,
                self._classes.index(a.class_name),
                a.firing * np.sign(a.estimate - a.baseline),
            )
            for a in updates
            if isinstance(a, driftcr.Alarm) and a.kind == "shift"
        ]


class Peer:
    """river's detectors have no state of alarm, so one is taken to last a window."""

    def __init__(self, name: str, predicted: np.ndarray, window: int) -> None:
        self._name, self._predicted, self._window = name, predicted, window
        self._seen = predicted[:0]
        self._on = np.zeros(predicted.shape[1])
        make = {"ADWIN": drift.ADWIN, "PageHinkley": drift.PageHinkley}.get(name)
        self._detectors = [make() for _ in self._on] if make else []

    def fork(self) -> "Peer":
        return copy.deepcopy(self, {id(self._predicted): self._predicted})

    def feed(self, rows: np.ndarray) -> list[Page]:
        start, window = len(self._seen), self._window
        self._seen = seen = np.concatenate([self._seen, self._predicted[rows]])
        if not self._detectors:
            ends = range(max(start, _WARM_UP * window) + window // 10, len(seen) + 1, window // 10)
            return [page for end in ends for page in self._three_sigma(end)]
        pages = []
        for k, detector in enumerate(self._detectors):
            for end, value in enumerate(seen[start:, k].tolist(), start + 1):
                detector.update(value)
                if detector.drift_detected and end > _WARM_UP * window:
                    usual = seen[max(end - _MEMORY * window, 0) : end, k].mean()
                    side = 1 if seen[end - window // 4 : end, k].mean() > usual else -1
                    pages += [Page(end, k, side), Page(end + window, k, 0)]
        return pages

    def _three_sigma(self, end: int) -> list[Page]:
        *past, now = _windows(self._seen, end, self._window)
        moved = now - np.mean(past, axis=0)
        before, self._on = self._on, np.sign(moved) * (np.abs(moved) > 3 * np.std(past, axis=0))
        changed = np.flatnonzero(before != self._on)
        cleared = [Page(end, k, 0) for k in changed if before[k]]
        return cleared + [Page(end, k, self._on[k]) for k in changed if self._on[k]]


def _windows(classes: np.ndarray, end: int, window: int) -> np.ndarray:
    """The shares in the window that ends here, after those of up to 60 before it."""
    count = min(end // window, _MEMORY + 1)
    return classes[end - count * window : end].reshape(count, window, -1).mean(axis=1)


def _plants(trial: Trial, truth: np.ndarray) -> tuple[int, dict[int, np.ndarray]] | None:
    """The class, and by its first row the rows of each incident."""
    shares, rng = trial.truth(), np.random.default_rng(0)
    usual = np.median(shares, axis=0)
    rise = 5 * 1.4826 * np.median(np.abs(shares - usual), axis=0)
    steady = (shares.min(axis=0) > 0) & (usual >= 0.01) & (usual + rise < 0.95)
    if not steady.any():
        return None
    k = int(np.where(steady, usual, np.inf).argmin())

    def raised(at: int) -> np.ndarray:
        rows = trial.windows[at]
        count = min(round((shares[at, k] + max(rise[k], 0.1)) * len(rows)), len(rows))
        own, others = rows[truth[rows, k]], rows[~truth[rows, k]]
        return rng.permutation(np.r_[rng.choice(own, count), rng.choice(others, len(rows) - count)])

    starts = np.linspace(_WARM_UP + 1, len(shares) - 3, _STARTS).astype(int)
    return k, {trial.windows[at][0]: np.r_[raised(at), raised(at + 1)] for at in starts}


def _judge(detector: Ours | Peer, truth: np.ndarray, window: int, planted: tuple) -> list[float]:
    """The share caught, wrong pages in 100 windows, and the share of the time in alarm."""
    (k, plants), pages, caught, done = planted, [], [], 0
    total = len(truth) // window * window
    for start, rows in plants.items():
        pages += detector.feed(np.arange(done, start))
        caught.append(any(p.class_index == k and p.side > 0 for p in detector.fork().feed(rows)))
        done = start
    pages += detector.feed(np.arange(done, total))
    wrong, on = set(), np.zeros(total + window + 1)
    for time, k, side in pages:
        on[time] += 1 if side else -1
        if side:
            *past, now = _windows(truth, time, window)[:, k]
            moves = np.array([now, truth[time - window // 4 : time, k].mean()]) - np.median(past)
            # When one class rises another falls, and both make one page.
            wrong |= {time} if (side * moves).max() < 0.02 else set()
    in_alarm = (on.cumsum()[_WARM_UP * window : total] > 0).mean()
    return [np.mean(caught), 100 * len(wrong) / (total / window - _WARM_UP), in_alarm]


def _predictions(trial: Trial) -> np.ndarray:
    text = trial.fields.select_dtypes(exclude="number").columns
    fields, pool = trial.fields.copy(), trial.pool.copy()
    for name in text:
        codes = {value: code for code, value in enumerate(fields[name].dropna().unique())}
        fields[name], pool[name] = fields[name].map(codes), pool[name].map(codes)
    varied = fields.columns[fields.nunique() > 1]
    model = HistGradientBoostingClassifier(random_state=0).fit(fields[varied], trial.labels)
    return (model.predict(pool[varied])[:, None] == np.array(trial.classes)).astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    peers = ["ADWIN", "PageHinkley", "three sigma"] if options.peers else []
    heading("Caught / wrong pages in 100 windows / time in alarm.", "stream", "driftcr", *peers)
    results = []
    for name, stream in STREAMS.items():
        trial = ordered_trial(options.folder, name)
        truth = trial.pool_labels[:, None] == np.array(trial.classes)
        if planted := _plants(trial, truth):
            predicted = _predictions(trial) if peers else None
            detectors = [Ours(trial, stream.window)]
            detectors += [Peer(peer, predicted, stream.window) for peer in peers]
            results.append([_judge(each, truth, stream.window, planted) for each in detectors])
            show(name, *("{:.0%} / {:.1f} / {:.0%}".format(*each) for each in results[-1]))
    show("mean", *("{:.0%} / {:.1f} / {:.0%}".format(*each) for each in np.mean(results, axis=0)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

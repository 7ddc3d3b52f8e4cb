"""Incidents planted in real streams: python -m benchmarks.alarms.incidents DATA_FOLDER

The rarest steady class is raised by 5 robust deviations, or 10 points, for two windows, at a dozen
starts from the sixth window on, each on a copy of the detector. No option is set. A page on the
untouched stream is wrong unless the labels confirm it, as in a replay's audit. The peers watch a
boosted classifier: ADWIN its predictions, and the threshold its mean probability.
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
from benchmarks.alarms.released import released_pages
from benchmarks.data import STREAMS
from benchmarks.trials import CUTS, Trial, geometric_mean, ordered_trial, parts
from driftcr.data.rows import Rows
from driftcr.evaluation.tally import Tally
from driftcr.evaluation.truth import Truth
from driftcr.stream.settings import Settings

_FIRST, _MEMORY, _STARTS = 5, 60, 12
_DEVIATIONS = 2


class Page(NamedTuple):
    """A change of state after `time` events. `side` is 1 or -1, or 0 as an alarm clears."""

    time: int
    class_index: int
    side: int


class Ours:
    """`forks` keeps the copies that met the incidents, and `estimates` the gauge by time."""

    def __init__(self, trial: Trial) -> None:
        reference = driftcr.fit(trial.fields, trial.labels, ordered=True)
        self.monitor, self._pool = driftcr.Monitor(reference), trial.pool
        self._shared = reference, reference.solver, reference.embedding, trial.pool
        self.classes, self.forks = reference.classes, []
        self.estimates, self.alarms, self.rows = {}, [], np.zeros(0, int)

    def fork(self) -> "Ours":
        fork = copy.copy(self)
        fork.monitor = copy.deepcopy(self.monitor, {id(each): each for each in self._shared})
        fork.estimates, fork.alarms = {}, []
        self.forks.append(fork)
        return fork

    def feed(self, rows: np.ndarray) -> list[Page]:
        updates, self.rows = self.monitor.update(self._pool.iloc[rows]), np.r_[self.rows, rows]
        self.estimates |= {u.time: u for u in updates if isinstance(u, driftcr.Estimate)}
        alarms = [u for u in updates if isinstance(u, driftcr.Alarm)]
        self.alarms += alarms
        return [
            Page(a.time, self.classes.index(a.class_name), side_of(a))
            for a in alarms
            if a.kind == "shift"
        ]


class Recorded:
    """Pages that another process found: those of each stretch of the stream, and each incident."""

    def __init__(self, pages: list[list[tuple]]) -> None:
        self._pages = iter(pages)

    def fork(self) -> "Recorded":
        return self

    def feed(self, _: np.ndarray) -> list[Page]:
        return [Page(*page) for page in next(self._pages)]


class Peer:
    """ADWIN has no state of alarm, so one is taken to last a window."""

    def __init__(self, name: str, probabilities: np.ndarray, window: int) -> None:
        self._adwin, self._window = name == "ADWIN", window
        predicted = probabilities == probabilities.max(axis=1, keepdims=True)
        self._values = predicted.astype(float) if self._adwin else probabilities
        self._seen, self._on = self._values[:0], np.zeros(probabilities.shape[1])
        self._detectors = [drift.ADWIN() for _ in self._on] if self._adwin else []

    def fork(self) -> "Peer":
        return copy.deepcopy(self, {id(self._values): self._values})

    def feed(self, rows: np.ndarray) -> list[Page]:
        start, window = len(self._seen), self._window
        self._seen = seen = np.concatenate([self._seen, self._values[rows]])
        if not self._adwin:
            ends = range(max(start, _FIRST * window) + window // 10, len(seen) + 1, window // 10)
            return [page for end in ends for page in self._threshold(end)]
        pages = []
        for k, detector in enumerate(self._detectors):
            for end, value in enumerate(seen[start:, k].tolist(), start + 1):
                detector.update(value)
                if detector.drift_detected and end > _FIRST * window:
                    usual = seen[max(end - _MEMORY * window, 0) : end, k].mean()
                    side = 1 if seen[end - window // 4 : end, k].mean() > usual else -1
                    pages += [Page(end, k, side), Page(end + window, k, 0)]
        return pages

    def _threshold(self, end: int) -> list[Page]:
        *past, now = _windows(self._seen, end, self._window)
        moved, limit = now - np.mean(past, axis=0), _DEVIATIONS * np.std(past, axis=0)
        before, self._on = self._on, np.sign(moved) * (np.abs(moved) > limit)
        changed = np.flatnonzero(before != self._on)
        cleared = [Page(end, k, 0) for k in changed if before[k]]
        return cleared + [Page(end, k, self._on[k]) for k in changed if self._on[k]]


def side_of(alarm: driftcr.Alarm) -> int:
    return int(alarm.firing * np.sign(alarm.estimate - alarm.baseline))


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

    starts = np.linspace(_FIRST, len(shares) - 3, _STARTS).astype(int)
    return k, {trial.windows[at][0]: np.r_[raised(at), raised(at + 1)] for at in starts}


def _judge(detector, truth: np.ndarray, window: int, planted: tuple) -> list[float]:
    """The share caught, wrong pages in 100 windows, and the share of the time in alarm."""
    (k, plants), pages, caught, done = planted, [], [], 0
    for start, rows in plants.items():
        pages += detector.feed(np.arange(done, start))
        caught.append(any(p.class_index == k and p.side > 0 for p in detector.fork().feed(rows)))
        done = start
    pages += detector.feed(np.arange(done, len(truth) // window * window))
    return [np.mean(caught), *judge_pages(pages, truth, window)]


def judge_pages(pages: list[Page], truth: np.ndarray, window: int) -> tuple[float, float]:
    pane, total = window // 10, len(truth) // window * window
    tally, panes = Tally(truth.shape[1], 1), np.arange(total) // pane
    classes = np.where(truth.any(axis=1), truth.argmax(axis=1), -1)[:total]
    rows = Rows(np.column_stack([classes, 0 * classes, np.ones(total)]), np.zeros((total, 0), bool))
    sums = tally.sum_groups(rows, panes, total // pane)
    settings = Settings.resolve(pane=pane, window=window, baseline="recent")
    labels = Truth(np.unique(panes), sums, tally, settings, None)
    on, confirmed = np.zeros(total + 1), {}
    for time, k, side in pages:
        on[min(time, total)] += 1 if side else -1
        if side and time > _FIRST * window:
            # When one class rises another falls, and both make one page.
            right = labels.confirms((time - 1) // pane, k, side)
            confirmed[time] = confirmed.get(time, False) or right
    wrong = sum(not right for right in confirmed.values())
    return 100 * wrong / (total / window - _FIRST), (on.cumsum()[_FIRST * window : -1] > 0).mean()


def _gauge(ours: Ours, truth: np.ndarray, k: int) -> list[float]:
    """Of incidents: the part shown, agreement with the alarm, and how often the interval held.

    Then, on the untouched stream: the error, the half-width, and trusted windows that were missed.
    """
    name, window, shown, agreed, held = ours.classes[k], ours.monitor.settings.window, [], [], []
    for fork in ours.forks:
        last = fork.estimates[end := max(fork.estimates)]
        true = truth[fork.rows[:end][-window:], k].mean()
        held.append(last.lower[name] - 0.02 <= true <= last.upper[name] + 0.02)
        if alarm := next((a for a in fork.alarms if a.class_name == name and side_of(a) > 0), None):
            rise = last.ratios[name] - ours.estimates[end].ratios[name]
            shown.append(rise / (true - truth[:end][-window:, k].mean()))
            agreed.append(
                min(fork.estimates[alarm.time].ratios[name], last.ratios[name]) > alarm.baseline
            )
    gauge = [each for time, each in ours.estimates.items() if time % window == 0]
    true = np.array([truth[each.time - window : each.time].mean(axis=0) for each in gauge])
    ratios, lower, upper = parts(gauge)
    missed = ((true < lower - 0.02) | (true > upper + 0.02)).any(axis=1)
    trusted = [each.trusted for each in gauge]
    return [
        *((np.median(shown), np.mean(agreed)) if shown else (np.nan, np.nan)),
        np.mean(held),
        np.abs(ratios - true).mean(),
        (upper - lower).mean() / 2,
        missed[trusted].mean() if any(trusted) else np.nan,
    ]


def _probabilities(trial: Trial) -> np.ndarray:
    text = trial.fields.select_dtypes(exclude="number").columns
    fields, pool = trial.fields.copy(), trial.pool.copy()
    for name in text:
        codes = {value: code for code, value in enumerate(fields[name].dropna().unique())}
        fields[name], pool[name] = fields[name].map(codes), pool[name].map(codes)
    varied = fields.columns[fields.nunique() > 1]
    model = HistGradientBoostingClassifier(random_state=0).fit(fields[varied], trial.labels)
    return model.predict_proba(pool[varied])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--cut", choices=CUTS, default="start", help="where the reference lies")
    options = parser.parse_args()
    peers = ["2.0", "ADWIN", "two deviations"] if options.peers else []
    heading("Caught / wrong pages in 100 windows / time in alarm.", "stream", "driftcr", *peers)
    results, gauges = [], {}
    for name, stream in STREAMS.items():
        trial = ordered_trial(options.folder, name, options.cut)
        truth = trial.pool_labels[:, None] == np.array(trial.classes)
        if planted := _plants(trial, truth):
            detectors = [ours := Ours(trial)]
            if peers:
                detectors.append(Recorded(released_pages(trial, planted[1])))
                probabilities = _probabilities(trial)
                detectors += [Peer(peer, probabilities, stream.window) for peer in peers[1:]]
            results.append([_judge(each, truth, stream.window, planted) for each in detectors])
            gauges[name] = _gauge(ours, truth, planted[0])
            show(name, *(cell(each) for each in results[-1]))
    show("mean", *(cell(each) for each in np.mean(results, axis=0)))
    columns = "shown", "agrees", "held", "error", "half-width", "trusted and missed"
    heading("The gauge. Errors and widths are averaged geometrically.", "stream", *columns)
    mean = np.nanmean(table := np.array(list(gauges.values())), axis=0)
    mean[3:5] = geometric_mean(table[:, 3:5])
    for name, figures in (gauges | {"mean": mean}).items():
        show(name, *(f"{figure:.3f}" for figure in figures))


def cell(figures) -> str:
    return "{:.0%} / {:.1f} / {:.0%}".format(*figures)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

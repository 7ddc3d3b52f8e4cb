"""False alarms on streams whose mix has not moved by as much as the tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np

import driftcr
from benchmarks.alarms.contestants import BUDGET, PEERS, STRICT, World, fired, heading, show
from benchmarks.alarms.traffic import RARE, USUAL, daily_mix, draw
from driftcr.data.events import EventReader
from driftcr.data.frames import as_table
from driftcr.monitor.tracker import Tracker
from driftcr.stream.settings import Settings

_RUNS = 10
_BATCH = 200_000
_PER_SECOND = 2
_DAY = 86_400 * _PER_SECOND


@dataclass(frozen=True)
class Kind:
    """`mix` takes the events' numbers. The runs spread evenly, in ratio, over `bursts`."""

    mix: Callable[[np.ndarray], np.ndarray] = lambda _: USUAL
    bursts: tuple[float, float] = (1, 1)
    segments: int = 0
    warm_up: int = STRICT["warm_up"]
    options: dict = field(default_factory=lambda: STRICT)


def _moved(before: np.ndarray, change: list[float], at: int) -> Callable:
    return lambda numbers: before + (numbers[:, None] >= at) * np.array(change)


_SEASONAL = {"pane": "1m", "window": "1h", "season": "1d", "tolerance": 0}
_SEASONAL["false_alarm_every"] = timedelta(seconds=BUDGET / _PER_SECOND)
_LONG = {"window": 100_000, "false_alarm_every": BUDGET}
KINDS = {
    "independent": Kind(),
    "bursts of mean 10 to 100": Kind(bursts=(10, 100)),
    "a 1% class": Kind(lambda _: RARE),
    "20 segments": Kind(segments=20, options=STRICT | {"pane": 200, "window": 10_000}),
    "daily cycle": Kind(lambda at: daily_mix(at / _PER_SECOND), warm_up=_DAY, options=_SEASONAL),
    "half the default tolerance": Kind(
        _moved(RARE, [-0.01, 0.00875, 0.00125], 100_000), warm_up=100_000, options=_LONG
    ),
}


def report(world: World, events: int) -> None:
    heading(
        f"False alarms per million events on {world.name}; the budget is 1.",
        *("traffic", "events", "alarms", "driftcr", *PEERS),
    )
    for seed, (name, kind) in enumerate(KINDS.items()):
        bursts = np.geomspace(*kind.bursts, _RUNS)
        runs = [
            _run(world, kind, np.random.default_rng([seed, run]), burst, events // _RUNS, run == 0)
            for run, burst in enumerate(bursts)
        ]
        ours, rates = [run[0] for run in runs], [f"{rate:,.0f}" for rate in runs[0][1:]]
        show(name, f"{events:,}", sum(ours), f"{sum(ours) / events * 1e6:.2f}", *rates)


def on_real_rows(world: World, mix: np.ndarray, events: int) -> int:
    """False alarms in one run on independent rows."""
    rng, monitor = np.random.default_rng(5), driftcr.Monitor(world.reference, **STRICT)
    sizes = [STRICT["warm_up"]] + [_BATCH] * (events // _BATCH)
    batches = (world.source.events(rng, draw(rng, mix, size)) for size in sizes)
    return sum(len(fired(monitor.update(rows))) for rows in batches)


def _run(
    world: World, kind: Kind, rng: np.random.Generator, burst: float, events: int, compare: bool
) -> tuple:
    """Our alarms, and the peers' per million. They are slow, so get only one run's first batch."""
    # The Monitor's own tracker, spared the estimates, which alarms do not use.
    tracker = Tracker(world.reference, Settings.resolve(**kind.options))
    reader, ours, peers = EventReader(world.reference.schema), 0, []
    total = kind.warm_up + events
    for start in range(0, total, _BATCH):
        numbers = np.arange(start, min(start + _BATCH, total))
        rows = world.source.events(rng, draw(rng, kind.mix(numbers), len(numbers), burst))
        times = 1_767_225_600 + numbers / _PER_SECOND if "season" in kind.options else None
        segments = rng.integers(kind.segments, size=len(numbers)) if kind.segments else None
        tracker.add(reader.read(as_table(rows), times, segments))
        ours += len(fired(tracker.advance(estimates=False)))
        if compare and not peers:
            peers = [len(list(world.peer_alarms(peer, rows))) * 1e6 / len(rows) for peer in PEERS]
    return ours, *peers

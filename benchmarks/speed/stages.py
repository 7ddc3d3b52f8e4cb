"""The stages of the loop, one at a time, beside other tools that look at each event."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
from river.drift import ADWIN
from sklearn.kernel_approximation import RBFSampler

from benchmarks.speed.workload import Workload, best_of, cpu_s, print_table
from driftcr.io.decode import Decoder
from driftcr.model.embedding import Embedding
from driftcr.model.tolerance import Tolerance

_BATCH = 2000
_PANE = 100
_SLOW_PEER_EVENTS = 500


def stages(workload: Workload, rounds: int) -> None:
    reference, payloads = workload.reference, workload.payloads
    embedding, decoder = reference.embedding, Decoder(reference.schema)
    starts = range(0, len(payloads), _BATCH)
    batches = [decoder.decode(payloads[i : i + _BATCH]).rows for i in starts]
    panes, pane_count = np.arange(_BATCH) // _PANE, _BATCH // _PANE
    sums = embedding.sum_groups(batches[0], panes, pane_count)
    counts, band = np.full(pane_count, _PANE), Tolerance.parse(None)
    sampler = RBFSampler(n_components=_feature_count(embedding), random_state=0).fit(
        workload.values
    )

    def each_batch(work: Callable[[int], object]) -> Callable[[], float]:
        def run() -> None:
            for start in starts:
                work(start)

        return lambda: 1e6 * cpu_s(run) / len(payloads)

    def parse(start: int) -> None:
        for payload in payloads[start : start + _BATCH]:
            json.loads(payload)

    sampler_name = f"RBFSampler, {_feature_count(embedding)} features"
    trials = {
        "json.loads": each_batch(parse),
        "decode": each_batch(lambda i: decoder.decode(payloads[i : i + _BATCH])),
        "embed": each_batch(
            lambda i: embedding.sum_groups(batches[i // _BATCH], panes, pane_count)
        ),
        f"solve, every {_PANE} events": each_batch(
            lambda _: reference.solver.solve(counts, sums, band)
        ),
        sampler_name: each_batch(
            lambda i: sampler.transform(workload.values[i : i + _BATCH]).sum(0)
        ),
        "river's ADWIN on every number": partial(_adwin_us, workload.values),
    }
    if (frouros_us := _frouros_trial(workload.values)) is not None:
        trials["frouros's streaming MMD, window of 100"] = frouros_us
    costs = best_of(rounds, trials)
    print_table(f"Stages, {workload.name}", costs, "json.loads")
    print(f"\nembed / RBFSampler: {costs['embed'] / costs[sampler_name]:.2f}")


def _adwin_us(values: np.ndarray) -> float:
    rows = values[: 10 * _SLOW_PEER_EVENTS].tolist()
    detectors = [ADWIN() for _ in rows[0]]

    def run() -> None:
        for row in rows:
            for detector, value in zip(detectors, row, strict=True):
                detector.update(value)

    return 1e6 * cpu_s(run) / len(rows)


def _frouros_trial(values: np.ndarray) -> Callable[[], float] | None:
    try:
        from frouros.detectors.data_drift import MMDStreaming
    except ImportError:
        print("\nfrouros is left out. To add it: pip install --no-deps frouros tqdm requests")
        return None
    detector = MMDStreaming(window_size=100)
    detector.fit(X=values[-_SLOW_PEER_EVENTS:])

    def run() -> None:
        for row in values[:_SLOW_PEER_EVENTS]:
            detector.update(value=row)

    run()
    return lambda: 1e6 * cpu_s(run) / _SLOW_PEER_EVENTS


def _feature_count(embedding: Embedding) -> int:
    """The nonlinear features that `auto` works out for each event, hidden ones included."""
    discriminants = sum(
        len(view.bias) * view.width + sum(scorer.units for scorer in view.scorers.values())
        for view in embedding.discriminants.views
    )
    return discriminants + embedding.wide.width + embedding.probes.width

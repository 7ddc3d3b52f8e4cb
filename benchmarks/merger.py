"""The merger's CPU per sketch record, and what one merger serves: python -m benchmarks.merger"""

import argparse
import math
import tempfile
import uuid
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed.workload import DRIFTCR, Workload, best_of, build_workload, process_cpu_s
from driftcr.daemon.state_folder import StateFolder
from driftcr.io.decode import Decoder
from driftcr.scaleout.shard import default_flush_s
from driftcr.scaleout.sketch_record import Header, Recipe, encode
from driftcr.stream.panes import sum_rows
from driftcr.stream.settings import Settings
from tests.support.broker import Broker

_START_S = 1_767_225_600
_PARTITIONS = 32
# Segments, and the records that each partition gets.
_CASES = {1: 1000, 10: 200, 100: 30}
_EVENTS_PER_ROW = 50
# The rest of the core is for scrapes, and for catching up after a restart.
_CORE_SHARE = 0.5
_FLAGS = ["--listen", "127.0.0.1:0", "--exit-at-end"]
_SETTINGS = Settings.resolve(timed=True, segment="shop")
_FLUSH_S = default_flush_s(_SETTINGS)


def write_sketches(
    workload: Workload, broker: Broker, segments: int, flushes: int
) -> tuple[str, int, float]:
    """A topic as workers with default settings fill it, its events, and a record's bytes."""
    reference, count = workload.reference, segments * _EVENTS_PER_ROW
    events = Decoder(reference.schema).decode(workload.repeated(count))
    shops = [f"shop {i % segments}" for i in range(count)]
    recipe, partitions, values = Recipe.of(reference, _SETTINGS), [], []
    for flush in range(flushes):
        # Flushes are not aligned with panes, so every other record has rows of two.
        seconds = _START_S + (flush + 0.5 + np.arange(count) / count) * _FLUSH_S
        times = (seconds * 1e6).astype(int)
        sums = sum_rows(reference.embedding, _SETTINGS, events.rows, times, shops)
        offsets = (flush * count, (flush + 1) * count)
        for partition in range(_PARTITIONS):
            header = Header(recipe, "in", None, _PARTITIONS, partition, *offsets, 10**7, 0)
            records = encode(header, sums, times)
            values += records
            partitions += [partition] * len(records)
    topic = broker.create_topic(partitions=_PARTITIONS)
    broker.produce(topic, values, partition=partitions)
    written = flushes * _PARTITIONS
    return topic, count * written, sum(map(len, values)) / written


def merger_cpu_s(workload: Workload, url: str, events: int) -> float:
    with tempfile.TemporaryDirectory() as state:
        options = ["--source", url, "--format", "sketch", "--segment", "shop", "--state", state]
        cost = process_cpu_s([*DRIFTCR, "run", workload.reference_file, *options, *_FLAGS])
        counted = StateFolder(Path(state)).read().summary["events"]
    if counted != events:
        raise RuntimeError(f"The merger counted {counted:,} of {events:,} events.")
    return cost


def mergers(workload: Workload, broker: Broker, rounds: int) -> None:
    print(f"\nThe merger on kafka-python, {workload.name}, start-up taken off\n")
    print("| Segments | kB a record | ms a record | Partitions on half a core |\n|--:|--:|--:|--:|")
    start_up = partial(merger_cpu_s, workload, broker.url(broker.create_topic()), 0)
    for segments, flushes in _CASES.items():
        topic, events, size = write_sketches(workload, broker, segments, flushes)
        whole = partial(merger_cpu_s, workload, broker.url(topic), events)
        costs = best_of(rounds, {"whole": whole, "start-up": start_up})
        record_s = (costs["whole"] - costs["start-up"]) / flushes / _PARTITIONS
        served = math.floor(_CORE_SHARE * _FLUSH_S / record_s)
        print(f"| {segments} | {size / 1e3:.0f} | {record_s * 1e3:.2f} | {served:,} |", flush=True)
        broker.delete_topic(topic)


def workers(workload: Workload, broker: Broker, count: int, rounds: int) -> None:
    topic, sink, numbers = (
        broker.create_topic(partitions=4),
        broker.create_topic(),
        np.arange(count),
    )
    times_ms = _START_S * 1000 + numbers // 100
    broker.produce(topic, workload.repeated(count), partition=numbers % 4, timestamps_ms=times_ms)

    def cpu_s(command: str, client: str) -> float:
        options = ["--source", broker.url(topic), "--kafka-client", client, *_FLAGS]
        options += ["--name", uuid.uuid4().hex]
        options += ["--sink", broker.url(sink)] if command == "sketch" else []
        return process_cpu_s([*DRIFTCR, command, workload.reference_file, *options])

    print(f"\nA worker, {count:,} events of {workload.name}, start-up included\n")
    print("| Client | µs an event | Ratio to `run` | Events a second on one core |")
    print("|---|--:|--:|--:|")
    for client in "kafka-python", "confluent":
        costs = best_of(rounds, {name: partial(cpu_s, name, client) for name in ("sketch", "run")})
        event_s, ratio = costs["sketch"] / count, costs["sketch"] / costs["run"]
        print(f"| {client} | {event_s * 1e6:.1f} | {ratio:.2f} | {1 / event_s:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="for the worker's cost")
    parser.add_argument("--rounds", type=int, default=3, help="the best round counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        workload = build_workload(Path(name), 20, as_vector=False)
        with Broker(name) as broker:
            mergers(workload, broker, options.rounds)
            workers(workload, broker, options.events, options.rounds)


if __name__ == "__main__":
    main()

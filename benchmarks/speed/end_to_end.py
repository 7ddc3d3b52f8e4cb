"""Whole processes, start-up included, beside loops that only read and parse."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import DRIFTCR, Workload, best_of, cpu_s, print_table, process_cpu_s
from driftcr.daemon.state_folder import StateFolder
from driftcr.io.kafka.options import KafkaOptions
from driftcr.io.kafka.source import KafkaSource
from tests.support.broker import Broker

_BARE = [sys.executable, Path(__file__).with_name("bare.py")]
_CLIENTS = ("kafka-python", "confluent")
_PARTITIONS = 3
_EVENTS_PER_S = 1000


def replay(workload: Workload, folder: Path, count: int, rounds: int) -> None:
    file = workload.write(folder / "events.jsonl", count)
    command = [*DRIFTCR, "replay", workload.reference_file, file]
    trials = {
        "json.loads loop": partial(process_cpu_s, [*_BARE, file]),
        "replay": partial(process_cpu_s, command),
        "replay --json": partial(process_cpu_s, [*command, "--json"]),
    }
    costs = {name: 1e6 * cost / count for name, cost in best_of(rounds, trials).items()}
    print_table(f"A file of {count:,} events, {workload.name}", costs, "json.loads loop")


def kafka(workload: Workload, broker: Broker, count: int, rounds: int) -> None:
    topic = broker.create_topic(partitions=_PARTITIONS, settings={"retention.ms": "-1"})
    numbers = np.arange(count)
    broker.produce(
        topic,
        workload.repeated(count),
        partition=numbers % _PARTITIONS,
        timestamps_ms=1_767_225_600_000 + numbers * 1000 // _EVENTS_PER_S,
    )
    peer = "kafka-python poll and json.loads loop"
    trials = {peer: partial(process_cpu_s, [*_BARE, broker.address, topic, count])}
    for client in _CLIENTS:
        url = broker.url(topic)
        trials[f"run on {client}"] = partial(_daemon_cpu_s, workload, url, client, count)
        trials[f"its fetching alone, on {client}"] = partial(cpu_s, partial(_fetch, url, client))
    costs = {name: 1e6 * cost / count for name, cost in best_of(rounds, trials).items()}
    print_table(f"A topic of {count:,} events, {workload.name}", costs, peer)
    broker.delete_topic(topic)


def _daemon_cpu_s(workload: Workload, url: str, client: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as state:
        options = ["--source", url, "--kafka-client", client, "--state", state, "--exit-at-end"]
        cost = process_cpu_s(
            [*DRIFTCR, "run", workload.reference_file, *options, "--listen", "127.0.0.1:0"]
        )
        counted = StateFolder(Path(state)).read().summary["events"]
    if counted != count:
        raise RuntimeError(f"The daemon counted {counted:,} of {count:,} events.")
    return cost


def _fetch(url: str, client: str) -> None:
    source = KafkaSource(url, KafkaOptions(client=client), to_end=True)
    source.seek(None)
    while not source.status().ended:
        source.poll(0.2)
    source.close()

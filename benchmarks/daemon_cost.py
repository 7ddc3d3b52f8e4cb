"""The daemon's CPU on a real broker, beside that of another checkout such as the last release.

Usage: python -m benchmarks.daemon_cost OTHER_CHECKOUT
"""

import contextlib
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import best_of, build_workload, checkout_cpu_s
from benchmarks.usage import used_cpu_s
from driftcr.io.kafka.options import CHOICES
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.traffic import START_S

_BACKLOG, _PARTITIONS, _FIELDS, _ROUNDS = 400_000, 6, 20, 3
_LIVE_PER_S, _LIVE_S = 200, 30


def _backlog_s(checkout: Path, reference: Path, url: str, client: str) -> float:
    with tempfile.TemporaryDirectory() as state:
        flags = ["--source", url, "--kafka-client", client, "--state", state, "--exit-at-end"]
        return checkout_cpu_s(checkout, "run", reference, *flags, "--listen", "127.0.0.1:0")


def _live_s(broker: Broker, payloads: list[bytes], references: dict[Path, Path]) -> dict:
    """All the daemons follow one topic at once."""
    topic, producer = broker.create_topic(partitions=_PARTITIONS), broker.producer()
    with contextlib.ExitStack() as running:
        daemons = {
            (checkout, client): running.enter_context(
                Daemon(ref, "--source", broker.url(topic), "--kafka-client", client, cwd=checkout)
            )
            for checkout, ref in references.items()
            for client in CHOICES["client"]
        }
        for daemon in daemons.values():
            daemon.wait_for_log("Connected to")
        before = {key: used_cpu_s(daemon.process.pid) for key, daemon in daemons.items()}
        for i in range(_LIVE_PER_S * _LIVE_S):
            producer.produce(topic, payloads[i], partition=i % _PARTITIONS)
            time.sleep(1 / _LIVE_PER_S)
        producer.flush()
        return {
            key: used_cpu_s(daemon.process.pid) - before[key] for key, daemon in daemons.items()
        }


def main() -> None:
    other, this = Path(sys.argv[1]).resolve(), Path.cwd()
    with tempfile.TemporaryDirectory() as name, Broker(name) as broker:
        workload = build_workload(Path(name), _FIELDS, as_vector=False)
        references = {other: Path(name, "other.ref"), this: Path(name, "this.ref")}
        for checkout, reference in references.items():
            checkout_cpu_s(
                checkout, "fit", workload.labelled_file, "--label", "label", "-o", reference
            )
        payloads, numbers = workload.payloads, np.arange(_BACKLOG)
        topic = broker.create_topic(partitions=_PARTITIONS)
        broker.produce(
            topic,
            payloads * (_BACKLOG // len(payloads)),
            partition=numbers % _PARTITIONS,
            timestamps_ms=1000 * START_S + numbers,
        )
        trials = {
            (checkout, client): partial(_backlog_s, checkout, ref, broker.url(topic), client)
            for client in CHOICES["client"]
            for checkout, ref in references.items()
        }
        costs = {
            f"A backlog of {_BACKLOG:,} events": best_of(_ROUNDS, trials),
            f"{_LIVE_PER_S} events a second, for {_LIVE_S} s": _live_s(
                broker, payloads, references
            ),
        }
    print("| Traffic | Client | CPU s, other | CPU s, this | Ratio |\n|---|---|--:|--:|--:|")
    for traffic, cost in costs.items():
        for client in CHOICES["client"]:
            theirs, ours = cost[other, client], cost[this, client]
            print(f"| {traffic} | {client} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()

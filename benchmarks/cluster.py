"""Faults on a cluster of three brokers: is every record counted once, and none late?

A daemon, and two workers with their merger, run on each client through the same faults.
"""

import contextlib
import signal
import tempfile
import threading
import time
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicPartition

import driftcr
from driftcr.io.kafka.options import CHOICES
from tests.support.cluster import BROKERS, Cluster
from tests.support.daemon import Daemon, wait_for
from tests.support.traffic import as_payloads, traffic

# Two replicas each, so that two failures in turn can lose records. Only broker 1 is in the URL.
_REPLICAS = [[1, 2], [2, 1], [2, 3], [3, 2], [1, 3], [3, 1]]
_EVENTS_PER_S = 50
_FROZEN_S = 55
_SETTLE_S = 10
_PATIENCE_S = 300


class Traffic:
    """Events at a steady rate, stamped as they are made, until `finish`."""

    def __init__(self, cluster: Cluster, topic: str, partitions: list[int]) -> None:
        self.acknowledged = 0
        # With its defaults, this producer would itself wait a minute for a frozen broker.
        self._producer = cluster.producer(socket_timeout_ms=3000, request_timeout_ms=3000)
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(topic, partitions), daemon=True)
        self._thread.start()

    def finish(self) -> int:
        self._finishing.set()
        self._thread.join()
        if self._producer.flush(_PATIENCE_S):
            raise RuntimeError("The cluster did not take every record.")
        return self.acknowledged

    def _run(self, topic: str, partitions: list[int]) -> None:
        payloads, sent = as_payloads(traffic(1000, 0.3)[0]), 0
        while not self._finishing.wait(1 / _EVENTS_PER_S):
            payload, partition = payloads[sent % len(payloads)], partitions[sent % len(partitions)]
            self._producer.produce(topic, payload, partition=partition, on_delivery=self._count)
            self._producer.poll(0)
            sent += 1

    def _count(self, error: KafkaError | None, _: object) -> None:
        self.acknowledged += error is None


class Trial:
    def __init__(self, cluster: Cluster, folder: Path, running: contextlib.ExitStack) -> None:
        self.cluster = cluster
        self.topic = cluster.place_topic(_REPLICAS, {"unclean.leader.election.enable": "true"})
        self.acknowledged = 0
        self._running = running
        self._reference = folder / "payments.ref"
        driftcr.fit(*traffic(2000, 0.3)).save(self._reference)
        self.counters: dict[str, Daemon] = {}
        self.readers: dict[str, list[Daemon]] = {}
        self._daemon_flags = {}
        for client in CHOICES["client"]:
            source, sink = cluster.url(self.topic), cluster.url(cluster.place_topic([[3, 2, 1]]))
            flags = ["--kafka-client", client, "--name", client]
            name = f"daemon, {client}"
            self._daemon_flags[name] = [*flags, "--source", source, "--state", folder / client]
            self._start_daemon(name)
            name = f"workers, {client}"
            self.readers[name] = [
                self._start(*flags, "--source", source, "--sink", sink, command="sketch")
                for _ in range(2)
            ]
            self.counters[name] = self._start(*flags, "--source", sink, "--format", "sketch")
        for process in self.processes:
            process.wait_for_log("Serving on", _PATIENCE_S)
            wait_for(
                lambda process=process: time.sleep(1) or process.get("/readyz")[0] == 200,
                _PATIENCE_S,
            )

    @property
    def processes(self) -> set[Daemon]:
        return {*self.counters.values(), *(p for some in self.readers.values() for p in some)}

    @contextlib.contextmanager
    def traffic(self, partitions: list[int] | None = None):
        events = Traffic(self.cluster, self.topic, partitions or list(range(len(_REPLICAS))))
        time.sleep(_SETTLE_S / 2)
        yield
        time.sleep(_SETTLE_S)
        self.acknowledged += events.finish()

    def restart_daemons(self) -> None:
        for name in self._daemon_flags:
            self.counters[name].stop()
            self._start_daemon(name)
        for name in self._daemon_flags:
            self.counters[name].wait_for_log("Serving on", _PATIENCE_S)

    def wait_in_sync(self) -> None:
        self.cluster.wait_for_partitions(
            self.topic, lambda found: all(len(p.isrs) == 2 for p in found.values())
        )

    def catch_up(self, names: list[str] | None = None) -> None:
        def done(process: Daemon) -> bool:
            seen = [process.value(f"driftcr_events{kind}_total") for kind in ("", "_rejected")]
            return sum(filter(None, seen)) >= self.acknowledged

        with contextlib.suppress(AssertionError):
            chosen = [self.counters[name] for name in names or self.counters]
            wait_for(lambda: time.sleep(1) or all(map(done, chosen)), _PATIENCE_S)

    def report(self, fault: str) -> None:
        self.catch_up()
        cells = []
        for name, counter in self.counters.items():
            late = counter.value("driftcr_events_rejected_total", reason="late")
            lost = [
                r.value("driftcr_incidents_total", kind="offsets_lost") for r in self.readers[name]
            ]
            cells.append(
                f"{counter.value('driftcr_events_total'):,.0f} / {late:.0f} / {sum(lost):.0f}"
            )
        row = [fault, f"{self.acknowledged:,}", f"{self._surviving():,}", *cells]
        print("| " + " | ".join(row) + " |", flush=True)

    def _surviving(self) -> int:
        settings = {"group.id": "audit", "enable.partition.eof": True, "enable.auto.commit": False}
        with contextlib.closing(Consumer(self.cluster.client_settings() | settings)) as consumer:
            consumer.assign([TopicPartition(self.topic, p, 0) for p in range(len(_REPLICAS))])
            count, ended = 0, set()
            while len(ended) < len(_REPLICAS):
                for message in consumer.consume(10_000, 0.5):
                    if not message.error():
                        count += 1
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
        return count

    def _start_daemon(self, name: str) -> None:
        self.counters[name] = self._start(*self._daemon_flags[name])
        self.readers[name] = [self.counters[name]]

    def _start(self, *flags: object, command: str = "run") -> Daemon:
        return self._running.enter_context(Daemon(self._reference, *flags, command=command))


def _faults(trial: Trial) -> None:
    cluster = trial.cluster
    with trial.traffic(), cluster.frozen(3):
        time.sleep(_FROZEN_S)
    trial.wait_in_sync()
    trial.report(f"A leader frozen for {_FROZEN_S} s")

    with trial.traffic():
        cluster.kill(1)
        time.sleep(_SETTLE_S)
        trial.restart_daemons()
    trial.report("The URL's broker, a leader, killed; the daemons restarted")

    # Broker 1 has missed records of partitions 0 and 1, which now have no leader at all.
    with trial.traffic([2, 3, 4, 5]):
        cluster.kill(2)
    daemons = [name for name in trial.counters if name.startswith("daemon")]
    trial.catch_up(daemons)
    counts = [f"{trial.counters[name].value('driftcr_events_total'):,.0f}" for name in daemons]
    print(
        f"| Two partitions without a leader | {trial.acknowledged:,} | | "
        + " | | ".join(counts)
        + " | |",
        flush=True,
    )

    cluster.revive(1)
    cluster.wait_for_partitions(trial.topic, lambda found: found[0].leader == found[1].leader == 1)
    with trial.traffic():
        cluster.revive(2)
    trial.report("A second leader killed, and an unclean election")

    with trial.traffic():
        for node in BROKERS:
            trial.wait_in_sync()
            cluster.kill(node, signal.SIGTERM)
            cluster.revive(node)
    trial.report("A rolling restart")


def _stop_all(trial: Trial) -> float:
    """Seconds from SIGTERM until the last process has ended, with every broker frozen."""
    with contextlib.ExitStack() as frozen:
        for node in BROKERS:
            frozen.enter_context(trial.cluster.frozen(node))
        time.sleep(1)
        began_s = time.monotonic()
        for process in trial.processes:
            process.process.terminate()
        if any(process.process.wait(_PATIENCE_S) for process in trial.processes):
            raise RuntimeError("A process failed as it stopped.")
        return time.monotonic() - began_s


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder) as cluster,
        contextlib.ExitStack() as running,
    ):
        trial = Trial(cluster, Path(folder), running)
        print("Totals so far. Each pipeline shows counted / late / incidents of lost offsets.\n")
        print("| After | Acknowledged | In the log | " + " | ".join(trial.counters) + " |")
        print("|---" * (3 + len(trial.counters)) + "|", flush=True)
        _faults(trial)
        print(f"\nWith every broker frozen, SIGTERM ended all in {_stop_all(trial):.0f} s.")


if __name__ == "__main__":
    main()

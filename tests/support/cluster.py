"""A real Kafka cluster on loopback: one controller and three brokers."""

import contextlib
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.broker import PATIENCE_S, SINGLE_NODE, Broker, free_port, launch

CONTROLLER, BROKERS = 9, (1, 2, 3)


class Cluster(Broker):
    """`address` is that of broker 1 alone. The helpers of Broker talk to all that are up."""

    def __init__(self, folder, *, session_timeout_ms=9000):
        super().__init__(folder)
        self.addresses = {node: f"127.0.0.1:{free_port()}" for node in (CONTROLLER, *BROKERS)}
        self.address = self.addresses[1]
        self._processes = {}
        self._settings = SINGLE_NODE | {
            "controller.quorum.bootstrap.servers": self.addresses[CONTROLLER],
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "broker.session.timeout.ms": session_timeout_ms,
            "unclean.leader.election.interval.ms": 1000,
            "auto.leader.rebalance.enable": "false",
        }

    def start(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._launch, (CONTROLLER, *BROKERS)))
        self.admin = AdminClient(self.client_settings())
        self._wait_until(lambda found: set(found.brokers) == set(BROKERS))

    def stop(self):
        for node in list(self._processes):
            self.kill(node)
        self.admin = None

    def kill(self, node, how=signal.SIGKILL):
        """With SIGTERM, a broker first hands its partitions over."""
        process = self._processes.pop(node)
        process.send_signal(how)
        process.wait()

    def revive(self, *nodes):
        """Start brokers that are dead, and wait until the cluster has taken them back."""
        for node in nodes:
            self._launch(node)
        for node in nodes:
            self._wait_until(lambda found, node=node: node in found.brokers, asking=node)

    @contextlib.contextmanager
    def frozen(self, node):
        os.kill(self._processes[node].pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._processes[node].pid, signal.SIGCONT)

    def client_settings(self):
        servers = ",".join(self.addresses[node] for node in BROKERS)
        return super().client_settings() | {"bootstrap.servers": servers}

    def place_topic(self, replicas, settings=None):
        """Create a topic with these brokers for each partition, of which the first leads it."""
        name = f"topic-{uuid.uuid4().hex[:12]}"
        topic = NewTopic(name, len(replicas), replica_assignment=replicas, config=settings or {})
        self.admin.create_topics([topic])[name].result()
        self.end_offsets(name, len(replicas))
        return name

    def wait_for_partitions(self, topic, holds):
        """Until `holds` is true of the topic's partitions, which have a `leader` and `isrs`."""
        self._wait_until(lambda found: holds(found.topics[topic].partitions))

    def _launch(self, node):
        role, listener = (
            ("broker", "PLAINTEXT") if node in BROKERS else ("controller", "CONTROLLER")
        )
        folder = self.folder / str(node)
        folder.mkdir(exist_ok=True)
        settings = self._settings | {
            "process.roles": role,
            "node.id": node,
            "listeners": f"{listener}://{self.addresses[node]}",
            "log.dirs": folder / "data",
        }
        quorum = "--no-initial-controllers" if node in BROKERS else "--standalone"
        self._processes[node] = launch(folder, settings, [quorum])

    def _wait_until(self, holds, asking=None):
        only = {"bootstrap.servers": self.addresses[asking]} if asking else {}
        deadline = time.monotonic() + 2 * PATIENCE_S
        while time.monotonic() < deadline:
            with contextlib.suppress(KafkaException, KeyError):
                if holds(AdminClient(self.client_settings() | only).list_topics(timeout=2)):
                    return
            time.sleep(0.2)
        raise RuntimeError(f"The cluster did not get there in time. Its logs are in {self.folder}")

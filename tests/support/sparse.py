"""The same live events on one partition and on 200, read in every way at once."""

import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from tests.support.daemon import Daemon, wait_for
from tests.support.traffic import as_payloads, traffic

PARTITIONS, PATIENCE_S = 200, 150
ALONE = "1 partition"


@dataclass
class Seen:
    # From the shift to the alarm, by the wall clock.
    alarm_s: float | None = None
    most_lag_s: float = 0.0
    counted: int = 0
    late: int = 0


class Readers(ExitStack):
    """`pane_flags` are for workers too."""

    def __init__(self, broker, reference_file, pane_flags, flags):
        super().__init__()
        self.topics = [broker.create_topic(partitions=count) for count in (1, PARTITIONS)]
        one, many, sink = map(broker.url, [*self.topics, broker.create_topic()])
        common = [reference_file, *pane_flags, "--name", uuid.uuid4().hex]
        sources = {
            ALONE: [one],
            "kafka-python": [many, "--kafka-client", "kafka-python"],
            "confluent": [many, "--kafka-client", "confluent"],
            "a worker and a merger": [sink, "--format", "sketch"],
        }
        self.daemons = {
            name: self.enter_context(Daemon(*common, *flags, "--source", *source))
            for name, source in sources.items()
        }
        worker = Daemon(*common, "--source", many, "--sink", sink, command="sketch")
        for daemon in (self.enter_context(worker), *self.daemons.values()):
            wait_for(lambda daemon=daemon: daemon.get("/readyz")[0] == 200, PATIENCE_S)
        self.seen = {name: Seen() for name in self.daemons}
        self.sent = 0
        self._producer = broker.producer()
        self._rng = np.random.default_rng(0)

    def send(self, count, fraud_share, fast_s=0):
        for payload in as_payloads(traffic(count, fraud_share, seed=self.sent)[0]):
            now_ms = round((time.time() + fast_s) * 1000)
            partitions = (0, int(self._rng.integers(PARTITIONS)))
            for topic, partition in zip(self.topics, partitions, strict=True):
                self._producer.produce(topic, payload, partition=partition, timestamp=now_ms)
        self.sent += count
        self._producer.poll(0)

    def look(self, shifted_at_s=None):
        for name, daemon in self.daemons.items():
            seen, samples = self.seen[name], daemon.metrics()

            def most(metric, samples=samples):
                return max((s.value for s in samples if s.name == f"driftcr_{metric}"), default=0)

            seen.most_lag_s = max(seen.most_lag_s, most("results_lag_seconds"))
            seen.counted, seen.late = int(most("events_total")), int(most("events_rejected_total"))
            if most("shift_alarm") and seen.alarm_s is None:
                seen.alarm_s = -1 if shifted_at_s is None else time.monotonic() - shifted_at_s

    def shift(self, per_second, patience_s):
        """Send mostly fraud until all have raised the alarm."""
        began_s = time.monotonic()
        while any(seen.alarm_s is None for seen in self.seen.values()):
            assert time.monotonic() < began_s + patience_s, self.seen
            self.send(per_second, 0.9)
            time.sleep(1)
            self.look(began_s)
        assert self._producer.flush(PATIENCE_S) == 0

        def all_read():
            self.look()
            return all(seen.counted + seen.late == self.sent for seen in self.seen.values())

        wait_for(all_read, PATIENCE_S)

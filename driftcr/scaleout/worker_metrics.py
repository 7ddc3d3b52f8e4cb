"""A worker's metrics. Its counts have names of their own, so that no query counts events twice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from driftcr.serve.metrics import Families


@dataclass(frozen=True)
class WorkerStatus:
    """Counts are of committed transactions, since the process began."""

    name: str
    topic: str
    problem: str | None
    incidents: Mapping[str, int]
    rejected: Mapping[str, int]
    lag: Mapping[int, int] = field(default_factory=dict)
    events: int = 0
    transactions: int = 0
    failed_transactions: int = 0
    last_transaction_s: float | None = None


def render_worker_metrics(status: WorkerStatus) -> bytes:
    return generate_latest(_WorkerCollector(status))


class _WorkerCollector(Collector):
    def __init__(self, status: WorkerStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, families = self._status, Families(self._status.name)
        one, each = families.one, families.each
        yield one("worker_events_total", "Events that this worker has published.", status.events)
        yield each(
            "worker_events_rejected_total",
            "Events that this worker has left out.",
            "reason",
            status.rejected,
        )
        yield one("worker_partitions", "Partitions that this worker reads.", len(status.lag))
        yield each(
            "worker_transactions_total",
            "Transactions of sketches and offsets. A rebalance may fail one.",
            "outcome",
            {"committed": status.transactions, "failed": status.failed_transactions},
        )
        yield one(
            "worker_last_transaction_timestamp_seconds",
            "When the last transaction was committed.",
            status.last_transaction_s,
        )
        yield one("source_up", "1 while both topics can be used.", status.problem is None)
        yield each("incidents_total", "Mishaps that the worker got past.", "kind", status.incidents)
        lag = {str(partition): records for partition, records in sorted(status.lag.items())}
        meaning = "Offsets between the worker and the end of the partition."
        yield each("consumer_lag_records", meaning, "partition", lag, topic=status.topic)
        yield from families.process()

"""How a worker is doing, and its metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from driftcr.serve.metrics import Metric, by_partition, render, render_process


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
    skipped: int = 0
    transactions: int = 0
    failed_transactions: int = 0
    last_transaction_s: float | None = None


# A worker's counts have names of their own, so that no query counts events twice.
# fmt: off
_METRICS: list[Metric[WorkerStatus]] = [
    Metric("worker_events_total", "Events that this worker has published.",
           lambda w: w.events),
    Metric("worker_events_rejected_total", "Events that this worker has left out.",
           lambda w: w.rejected, by="reason"),
    Metric("worker_events_skipped_total", "Events that this worker has filtered out on purpose.",
           lambda w: w.skipped),
    Metric("worker_partitions", "Partitions that this worker reads.",
           lambda w: len(w.lag)),
    Metric("worker_transactions_total",
           "Transactions of sketches and offsets. A rebalance may fail one.",
           lambda w: {"committed": w.transactions, "failed": w.failed_transactions}, by="outcome"),
    Metric("worker_last_transaction_timestamp_seconds", "When the last transaction was committed.",
           lambda w: w.last_transaction_s),
    Metric("source_up", "1 while both topics can be used.",
           lambda w: w.problem is None),
    Metric("incidents_total", "Mishaps that the worker got past.",
           lambda w: w.incidents, by="kind"),
    Metric("consumer_lag_records", "Offsets between the worker and the end of the partition.",
           lambda w: by_partition(w.topic, w.lag), by="topic partition"),
]
# fmt: on


def render_worker_metrics(status: WorkerStatus) -> bytes:
    families = [render(metric, status, monitor=status.name) for metric in _METRICS]
    return b"".join(families) + render_process([status.name])

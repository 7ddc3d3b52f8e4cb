"""`--results` on a topic."""

import contextlib
import math
from collections.abc import Sequence

from driftcr.io.deadline import in_background
from driftcr.io.kafka.client import ClientError, Producer, RecordRefusedError, in_time
from driftcr.io.kafka.cluster import Cluster
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.sinks import Record

_STEP_S = 0.2
# A batch may have to wait for an election.
_DELIVERY_TIMEOUTS = 3
_GROWTH = 1.2


class ResultsTopic:
    """A `Destination`. After an outage, a record that was under way may be written twice.

    A batch that fails is halved, so it gets under any size limit or quota that one record can.
    """

    def __init__(self, url: str, options: KafkaOptions, *, timeout_s: float = 5.0) -> None:
        self._cluster = Cluster(Address.parse(url), options, timeout_s)
        self.name = str(self._cluster.address)
        self._patience_s = _DELIVERY_TIMEOUTS * timeout_s
        self._producer: Producer | None = None
        self._most: int | None = None

    @property
    def problem(self) -> str | None:
        return self._cluster.problem

    def deliver(self, records: Sequence[Record]) -> None:
        """Raises InputError if the login was refused before it ever worked."""
        try:
            if self._producer is None and self._cluster.wait(_STEP_S):
                self._producer = in_time(self._patience_s, self._connect)
                if not records:
                    self._cluster.worked()
            if self._producer is not None and records:
                self._send(self._producer, records[: self._most])
        except ClientError as error:
            self.close()
            self._cluster.failed(error)

    def close(self) -> None:
        if self._producer:
            in_background(self._producer.close)
            self._producer = None

    def _send(self, producer: Producer, batch: Sequence[Record]) -> None:
        most, self._most = self._most, max(1, len(batch) // 2)
        try:
            in_time(self._patience_s, lambda: producer.deliver(batch))
        except RecordRefusedError as error:
            self.close()
            # The brokers refuse a batch as a whole, whichever record is at fault.
            if len(batch) == 1:
                batch[0].refusal = self._cluster.redact(error)
        else:
            self._most = math.ceil(_GROWTH * most) if most == len(batch) else most
            self._cluster.worked()

    def _connect(self) -> Producer:
        contact = self._cluster.connect(self._cluster.address.topic)
        with contextlib.closing(contact.admin):
            return contact.client.producer()

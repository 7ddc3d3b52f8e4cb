"""Records to a topic, at least once, without ever making the caller wait for a broker."""

import contextlib
import itertools
import threading
from collections import deque

from driftcr.io.deadline import in_background
from driftcr.io.kafka.client import ClientError, Producer, in_time
from driftcr.io.kafka.cluster import Cluster
from driftcr.io.kafka.options import Address, KafkaOptions

_MAX_BUFFER_BYTES = 16 * 2**20
# Under the default limits of brokers and clients, so that no record can block those after it.
_MAX_RECORD_BYTES = 990_000
# What Python takes to hold a record, beside its bytes.
_RECORD_OVERHEAD_BYTES = 130
_BATCH_RECORDS = 1000
_STEP_S = 0.2
# A batch may have to wait for an election.
_DELIVERY_TIMEOUTS = 3


class KafkaWriter:
    """Keeps each record until the brokers have acknowledged it. Records of one key keep their
    order, though after an outage some may be written twice."""

    def __init__(
        self,
        url: str,
        options: KafkaOptions,
        *,
        max_bytes: int = _MAX_BUFFER_BYTES,
        timeout_s: float = 5.0,
    ) -> None:
        self._cluster = Cluster(Address.parse(url), options, timeout_s)
        self._timeout_s = timeout_s
        self._room_bytes = max_bytes
        self._waiting: deque[tuple[bytes, bytes]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._error: Exception | None = None
        self._producer: Producer | None = None
        threading.Thread(target=self._run, name="driftcr-kafka-writer", daemon=True).start()

    @property
    def name(self) -> str:
        return str(self._cluster.address)

    @property
    def problem(self) -> str | None:
        """Why nothing can be written just now, with no secret in it."""
        return self._cluster.problem

    def send(self, key: bytes, value: bytes) -> bool:
        """False if the record is not taken, since the buffer is full or it is over 990 kB."""
        size = _size(key, value)
        with self._changed:
            if size > min(self._room_bytes, _MAX_RECORD_BYTES):
                return False
            self._room_bytes -= size
            self._waiting.append((key, value))
            self._changed.notify_all()
        return True

    def flush(self, timeout_s: float) -> bool:
        """Whether every record taken so far is acknowledged.

        Raises InputError if the login was refused before it ever worked.
        """
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting or self._error, timeout_s)
            if self._error:
                raise self._error
            return not self._waiting

    def close(self) -> None:
        """Drops what is not yet acknowledged: flush first."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        try:
            while not self._closed:
                try:
                    self._turn()
                except ClientError as error:
                    self._drop_producer()
                    self._cluster.failed(error)
        except Exception as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()
        finally:
            self._drop_producer()

    def _turn(self) -> None:
        if self._producer is None:
            if self._cluster.wait(_STEP_S):
                self._producer = in_time(_DELIVERY_TIMEOUTS * self._timeout_s, self._connect)
                if not self._waiting:
                    self._cluster.worked()
            return
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            batch = list(itertools.islice(self._waiting, _BATCH_RECORDS))
        if self._closed:
            return
        producer = self._producer
        in_time(_DELIVERY_TIMEOUTS * self._timeout_s, lambda: producer.deliver(batch))
        self._cluster.worked()
        with self._changed:
            self._room_bytes += sum(_size(*self._waiting.popleft()) for _ in batch)
            self._changed.notify_all()

    def _connect(self) -> Producer:
        contact = self._cluster.connect(self._cluster.address.topic)
        with contextlib.closing(contact.admin):
            return contact.client.producer()

    def _drop_producer(self) -> None:
        if self._producer:
            in_background(self._producer.close)
            self._producer = None


def _size(key: bytes, value: bytes) -> int:
    return len(key) + len(value) + _RECORD_OVERHEAD_BYTES

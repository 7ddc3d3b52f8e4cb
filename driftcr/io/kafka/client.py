"""What is asked of a Kafka client library. Adapters translate; they decide nothing.

Every call returns or raises a ClientError within about the client's timeout.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple, Protocol, TypeVar

from driftcr.data.types import Ints
from driftcr.io.deadline import within
from driftcr.io.sinks import Record
from driftcr.io.source import Chunk

T = TypeVar("T")

# Kafka's stand-ins for a time: the start of a log, and how far a reader of committed records gets.
EARLIEST, LATEST = -2, -1
# The broker gathers records for this long, or up to this size, so that batches are worth a call.
FETCH_WAIT_MS = 100
FETCH_MIN_BYTES = 65_536
FETCH_MAX_BYTES = 16 * 2**20
# Under the limits of Kafka's brokers and of Azure's Event Hubs.
MAX_REQUEST_BYTES = 1_000_000
# How long the open transaction of a dead worker can hold up the merger.
TRANSACTION_TIMEOUT_MS = 15_000
SESSION_TIMEOUT_MS = 15_000
# How soon a group notices new partitions.
GROUP_METADATA_AGE_MS = 2000
_ASK_ANOTHER_AFTER_S = 0.5


class ClientError(Exception):
    """Kafka did not do as asked. The message is for a person, once secrets are taken out."""


class UnreachableError(ClientError):
    """No broker answered."""


class RefusedError(ClientError):
    """A password, certificate or permission was refused, which trying again seldom mends."""


class MissingTopicError(ClientError):
    """The cluster has no such topic."""


class RecordRefusedError(ClientError):
    """A batch is too large, or holds a record that the brokers find invalid."""


class OutOfRangeError(ClientError):
    """The broker has no record at an offset that was asked for."""


class TruncatedError(OutOfRangeError):
    """Logs part from what was read of them. `ends` says at which offsets, or -1 if not known."""

    def __init__(self, ends: Mapping[int, int]) -> None:
        super().__init__(f"the logs of these partitions were cut at these offsets: {ends}")
        self.ends = ends


def unreachable(cause: object) -> ClientError:
    return UnreachableError(
        f"no usable answer from Kafka ({cause}). "
        "Check that it is up, and that the address and the TLS and SASL options suit its listener"
    )


def bad_login(cause: object) -> RefusedError:
    return RefusedError(
        "authentication failed: "
        f"check the SASL user name, password or token, and the mechanism ({cause})"
    )


def bad_certificate(cause: object) -> RefusedError:
    return RefusedError(f"TLS failed: check --kafka-tls-ca and the client certificate ({cause})")


def forbidden(cause: object) -> RefusedError:
    return RefusedError(f"not authorized: check this user's ACLs ({cause})")


def microseconds(times_ms: Ints) -> Ints:
    """Record timestamps, of which an absurd one stays absurd instead of wrapping around."""
    times_us: Ints = times_ms.clip(-1, 2**52) * 1000
    return times_us


class Topic(NamedTuple):
    """`id` tells a topic from an earlier one of its name. Kafka before 2.8 has none."""

    id: str | None
    # The broker that leads each partition, if any does.
    leaders: dict[int, int | None]
    # HOST:PORT of the brokers that are up.
    brokers: dict[int, str]

    @property
    def partitions(self) -> int:
        return len(self.leaders)


class Commit(NamedTuple):
    """A group's next offset in a partition, and the text stored beside it."""

    offset: int
    note: str = ""


class Fetched(NamedTuple):
    """Records, and for each partition where known: the offset just past them and past any
    transaction markers, the leader epoch just before that offset, and the end of the log with
    open transactions included."""

    chunks: list[Chunk]
    offsets: dict[int, int]
    epochs: dict[int, int]
    high_watermarks: dict[int, int]


class Assignment(NamedTuple):
    """One generation's share of the topic. `proof` lets Kafka fence it once it is out of date."""

    partitions: frozenset[int]
    proof: object


class Admin(Protocol):
    """Questions about the topic, on a connection that no fetch holds up."""

    def topic(self) -> Topic: ...

    def topic_names(self) -> list[str]: ...

    def offsets(
        self, leader: int, partitions: Collection[int], time_ms: int
    ) -> Future[dict[int, int]]:
        """The first offset at or after a time, or -1 if there is none.

        It does not wait, and the future never fails: a partition without an answer is left out.
        """

    def commit(self, offsets: Mapping[int, int]) -> None:
        """May be called from another thread than the rest."""

    def group_members(self) -> set[str]:
        """The client ids of the group's members."""

    def close(self) -> None: ...


class Reader(Protocol):
    """Committed records of fixed partitions. After an error it is of no more use."""

    def fetch(self, timeout_s: float) -> Fetched: ...

    def pause(self, partitions: frozenset[int]) -> None:
        """Pause these, and resume the others."""

    def close(self) -> None: ...


class Member(Protocol):
    """A place in the consumer group. It reads no records."""

    def assignment(self) -> Assignment | None:
        """Join or stay in the group. The same object until a rebalance, and None during one."""

    def commits(self, partitions: Collection[int]) -> dict[int, Commit]:
        """The group's offsets, once no open transaction can change them."""

    def close(self) -> None: ...


class Writer(Protocol):
    """A transactional producer. After an error it is of no more use."""

    def write(
        self,
        records: Sequence[tuple[int, bytes]],
        commits: Mapping[int, Commit],
        assignment: Assignment,
    ) -> None:
        """Store (partition, value) records and the group's offsets, all or none."""

    def close(self) -> None: ...


class Producer(Protocol):
    """A plain producer. After an error it is of no more use."""

    def deliver(self, records: Sequence[Record]) -> None:
        """Mark each as stored once all replicas have it. It has no time limit."""

    def close(self) -> None: ...


class Client(Protocol):
    """Opens connections for one topic."""

    def admin(self) -> Admin: ...

    def reader(self, offsets: Mapping[int, int], epochs: Mapping[int, int]) -> Reader: ...

    def member(self, client_id: str) -> Member: ...

    def writer(self, transactional_id: str, source_topic: str) -> Writer: ...

    def producer(self) -> Producer: ...


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def in_time(timeout_s: float, action: Callable[[], T]) -> T:
    """An action that takes longer is left behind, so its client must not be used again."""
    try:
        return within(timeout_s, action)
    except TimeoutError as error:
        raise unreachable(error) from None


def first_answer(
    ask: Callable[[], Future[T]],
    explain: Callable[[BaseException | None], ClientError],
    timeout_s: float,
) -> T:
    """For a question that any broker can answer: ask again while one is slow or fails.

    `explain` is given the failure, or None if no answer has come.
    """
    deadline_s = time.monotonic() + timeout_s
    pending: set[Future[T]] = set()
    while True:
        pending.add(ask())
        done, pending = wait(pending, min(timeout_s, _ASK_ANOTHER_AFTER_S), FIRST_COMPLETED)
        for answer in done:
            if answer.exception() is None:
                return answer.result()
        error = explain(done.pop().exception() if done else None)
        if isinstance(error, RefusedError | MissingTopicError) or time.monotonic() > deadline_s:
            raise error
        time.sleep(0.05)

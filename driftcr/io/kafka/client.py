"""What is asked of a Kafka client library. Adapters translate; they decide nothing.

Every call returns or raises a ClientError within about the client's timeout.
"""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import NamedTuple, Protocol

from driftcr.data.types import Ints
from driftcr.io.source import Chunk

MAX_POLL_RECORDS = 5000
# The broker gathers records for this long, or up to this size, so that batches are worth a call.
FETCH_WAIT_MS = 100
FETCH_MIN_BYTES = 65_536
FETCH_MAX_BYTES = 16 * 2**20
# How long the open transaction of a dead worker can hold up the merger.
TRANSACTION_TIMEOUT_MS = 15_000
SESSION_TIMEOUT_MS = 15_000
# How soon a group notices new partitions.
GROUP_METADATA_AGE_MS = 2000


class ClientError(Exception):
    """Kafka did not do as asked. The message is for a person, once secrets are taken out."""


class RefusedError(ClientError):
    """A password, certificate or permission was refused, which trying again seldom mends."""


class MissingTopicError(ClientError):
    """The cluster has no such topic."""


class OutOfRangeError(ClientError):
    """The broker has no record at an offset that was asked for."""


def unreachable(cause: object) -> ClientError:
    return ClientError(
        f"no usable answer from Kafka ({cause}). "
        "Check that it is up, and that the address and the TLS and SASL options suit its listener"
    )


def bad_login(cause: object) -> RefusedError:
    return RefusedError(
        f"authentication failed: check the SASL user name, password and mechanism ({cause})"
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
    partitions: int


class Commit(NamedTuple):
    """A group's next offset in a partition, and the text stored beside it."""

    offset: int
    note: str = ""


class Fetched(NamedTuple):
    """Records, and for each partition where known: the offset just past them and past any
    transaction markers, and the end of the log with open transactions included."""

    chunks: list[Chunk]
    offsets: dict[int, int]
    high_watermarks: dict[int, int]


class Assignment(NamedTuple):
    """One generation's share of the topic. `proof` lets Kafka fence it once it is out of date."""

    partitions: frozenset[int]
    proof: object


class Admin(Protocol):
    """Questions about the topic, on a connection that no fetch holds up."""

    def topic(self) -> Topic: ...

    def topic_names(self) -> list[str]: ...

    def first_offsets(self, partitions: Collection[int]) -> dict[int, int]: ...

    def end_offsets(self, partitions: Collection[int]) -> dict[int, int]:
        """How far a reader of committed records can get."""

    def offsets_at(self, partitions: Collection[int], time_ms: int) -> dict[int, int]:
        """The first offset at or after a time, for the partitions that have one."""

    def commit(self, offsets: Mapping[int, int]) -> None: ...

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


class Client(Protocol):
    """Opens connections for one topic."""

    def admin(self) -> Admin: ...

    def reader(self, offsets: Mapping[int, int]) -> Reader: ...

    def member(self, client_id: str) -> Member: ...

    def writer(self, transactional_id: str, source_topic: str) -> Writer: ...


def within(timeout_s: float, action: Callable[[], None]) -> None:
    """An action that takes longer is left behind, so its client must not be used again."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            action()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=run, name="kafka-transaction", daemon=True).start()
    if not wait([outcome], timeout_s).done:
        raise unreachable(f"a transaction took over {timeout_s:g} s")
    outcome.result()

"""The daemon's folder: its lock, two checkpoints and their references, and requests."""

import fcntl
import logging
import re
import urllib.parse
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct, field

from driftcr.daemon.checkpoints import Checkpoint
from driftcr.daemon.handover import Backfilled
from driftcr.errors import DriftcrError, InputError
from driftcr.model.reference import Reference, as_fitted
from driftcr.storage import formats, records
from driftcr.storage.atomic import OWNER_ONLY_FOLDER, READABLE, write_atomically
from driftcr.storage.container import DamagedError

log = logging.getLogger(__name__)

CHECKPOINT, IDS = "checkpoint", "ids"


class RebaselineRequest(Struct):
    segment: str | None
    class_name: str | None = field(default=None, name="class")


def monitor_folder(name: str) -> str:
    """The name of a monitor's folder within the state folder of several.

    >>> monitor_folder("fraud-eu"), monitor_folder("../a b")
    ('fraud-eu', '%2E.%2Fa%20b')
    """
    return re.sub(r"^\.", "%2E", urllib.parse.quote(name, safe=""))


class StateFolder:
    """Only the holder of `locked()` may recover, save or take requests; anyone may read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.incidents = Counter({"checkpoint_damaged": 0, "checkpoint_lost": 0})
        self._undeletable: set[Path] = set()
        # The references of the last two checkpoints that this process has written.
        self._references: list[Path] = []
        self._lock = path / "lock"
        self._current = path / CHECKPOINT
        self._previous = path / "checkpoint.previous"

    @contextmanager
    def locked(self) -> Iterator["StateFolder"]:
        """Hold the folder. The kernel lets go of the lock however the process ends."""
        try:
            self.path.mkdir(OWNER_ONLY_FOLDER, parents=True, exist_ok=True)
            lock = self._lock.open("a")
        except OSError as error:
            raise InputError(f"Cannot keep state in {self.path}: {error.strerror}.") from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"The state folder {self.path} is locked: another driftcr is using it. "
                    "Stop that one, or give this one its own --state."
                ) from None
            yield self

    def has_checkpoint(self) -> bool:
        return self._current.exists() or self._previous.exists()

    def fresh_backfill(self) -> Backfilled | None:
        """If the one checkpoint is a replay's."""
        with suppress(DamagedError):
            if not self._previous.exists() and (stored := _read_checkpoint(self._current)):
                return None if stored[1].loop.feeds else stored[1].loop.intake.backfilled
        return None

    def reference_file(self, fingerprint: str) -> Path:
        return self.path / f"reference-{fingerprint}.ref"

    def keep(self, reference: Reference) -> None:
        """Before each `save`, so that a backup has the reference that was in use."""
        if not (file := self.reference_file(reference.fingerprint)).exists():
            write_atomically(file, records.encode(formats.REFERENCE, as_fitted(reference)))
        if len(self._references) == 2:
            for old in set(self.path.glob("reference-*.ref")) - {file, *self._references}:
                old.unlink()
        self._references = [*self._references[-1:], file]

    def save(self, checkpoint: Checkpoint) -> None:
        pieces = records.encode(formats.CHECKPOINT, checkpoint)
        write_atomically(self._current, pieces, keep_old_as=self._previous)

    def recover(self) -> Checkpoint | None:
        """The newest whole checkpoint. Damaged ones are reported and set aside, never deleted."""
        damaged = False
        for file in (self._current, self._previous):
            try:
                stored = _read_checkpoint(file)
            except DamagedError as error:
                damaged = True
                self._set_aside(file, error)
                continue
            if stored is not None:
                if file == self._previous:
                    log.warning("Falling back to the previous checkpoint, %s", file)
                return stored[1]
        if damaged:
            self.incidents["checkpoint_lost"] += 1
            log.error(
                "No whole checkpoint is left in %s. Counts, baselines and the position in the "
                "source all start again, as on a first start",
                self.path,
            )
        return None

    def read(self) -> Checkpoint:
        """The checkpoint that a daemon would resume from. Changes nothing."""
        return self.read_with_bytes()[1]

    def read_with_bytes(self) -> tuple[bytes, Checkpoint]:
        problem = InputError(f"{self.path} holds no checkpoint yet.{self._monitors_within()}")
        for file in (self._current, self._previous):
            try:
                if (stored := _read_checkpoint(file)) is not None:
                    return stored
            except DamagedError as error:
                log.warning("%s", error)
                problem = InputError(f"{self.path} holds no whole checkpoint.")
        raise problem

    def request_rebaseline(self, segment: str | None, class_name: str | None = None) -> None:
        if not self._lock.exists() and not self._current.exists():
            hint = self._monitors_within()
            raise InputError(f"{self.path} is not the --state folder of a driftcr daemon.{hint}")
        request = self.path / f"rebaseline-{uuid.uuid4().hex}.request"
        # It may be root who asks.
        records.write_file(
            formats.REQUEST, RebaselineRequest(segment, class_name), request, mode=READABLE
        )

    def rebaseline_requests(self) -> Iterator[tuple[str | None, str | None]]:
        """The segment and class of each request, which is removed once it is dealt with."""
        for request in sorted(set(self.path.glob("rebaseline-*.request")) - self._undeletable):
            try:
                data = records.read_file(formats.REQUEST, request)
                asked = records.decode(formats.REQUEST, RebaselineRequest, data, str(request))
            except InputError as error:
                log.error("Dropping a request that cannot be read: %s", error)
            else:
                yield asked.segment, asked.class_name
            try:
                request.unlink(missing_ok=True)
            except OSError as error:
                self._undeletable.add(request)
                log.error("Cannot remove %s, so a restart will act on it again: %s", request, error)

    def _monitors_within(self) -> str:
        folders = ", ".join(sorted(str(lock.parent) for lock in self.path.glob("*/lock")))
        return f" Name one monitor's folder: {folders}." if folders else ""

    def _set_aside(self, file: Path, error: DamagedError) -> None:
        # Left in place, it would push the last good checkpoint out at the next save.
        kept = file.with_name(f"{file.name}.damaged")
        self.incidents["checkpoint_damaged"] += 1
        log.error("%s It is kept as %s", error, kept.name)
        try:
            file.replace(kept)
        except OSError as failure:
            log.error("Cannot set %s aside: %s", file, failure.strerror)


def _read_checkpoint(file: Path) -> tuple[bytes, Checkpoint] | None:
    try:
        data = file.read_bytes()
        return data, records.decode(formats.CHECKPOINT, Checkpoint, data, str(file))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DriftcrError(f"Cannot read {file}: {error.strerror}.") from error

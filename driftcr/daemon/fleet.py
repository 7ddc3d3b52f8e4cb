"""Many monitors in one thread, each in its turn. One that fails is set aside and tried again."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from driftcr.daemon.clock import Clock, stuck_problem
from driftcr.daemon.feed import TURN_S
from driftcr.daemon.service import LINGER_S, Daemon
from driftcr.errors import DriftcrError
from driftcr.io.logs import about_monitor

log = logging.getLogger(__name__)

_FIRST_RETRY_S, _LAST_RETRY_S = 5.0, 300.0
# The wait for a fetch that is under way: short, or a backlog would be read slowly.
_NAP_S = 0.005


class Plan(Protocol):
    """One monitor's options. Equal plans describe the same monitor."""

    def check(self) -> None:
        """Raise what `open` would, as far as that can be known while another holds its state."""

    def open(self) -> AbstractContextManager[Daemon]: ...


@dataclass
class FleetMember:
    """A monitor is running (`daemon`), or has a `problem`, or has reached its end."""

    plan: Plan
    daemon: Daemon | None = None
    problem: str | None = "not started yet"
    ended: bool = False
    retry_at_s: float = 0.0
    retry_after_s: float = _FIRST_RETRY_S
    resources: ExitStack = field(default_factory=ExitStack)


class Fleet:
    """One thread calls `run`. Other threads and signal handlers may call the rest.

    `read_plans` reads the config, at the start and after each `reload`.
    """

    def __init__(self, read_plans: Callable[[], Mapping[str, Plan]], clock: Clock) -> None:
        # Replaced whole and never changed, since HTTP threads go through it.
        self.members = {name: FleetMember(plan) for name, plan in read_plans().items()}
        self._read_plans = read_plans
        self._clock = clock
        self._stop_wanted = self._reload_wanted = False
        self._turned_at_s = clock.steady_s()

    def run(self, *, exit_at_end: bool = False) -> None:
        """Until `stop`, or until every monitor has reached its end."""
        try:
            self._start_due()
            while not self._stop_wanted and self._has_work(exit_at_end):
                self.turn(exit_at_end=exit_at_end)
        finally:
            for name, member in self.members.items():
                self._finish(name, member)
        if failed := [f"{name}: {m.problem}" for name, m in self.members.items() if m.problem]:
            raise DriftcrError("\n".join(["Some monitors failed.", *failed]))

    def turn(self, *, exit_at_end: bool = False) -> None:
        if self._reload_wanted:
            self._reload_wanted = False
            self._reconfigure()
        self._start_due()
        for name, member in self.members.items():
            if (daemon := member.daemon) is not None and not (member.ended or self._stop_wanted):
                with self._guarded(name, member):
                    self._give_turn(daemon)
                    if daemon.at_end(exit_at_end):
                        member.ended = True
                        daemon.finish(at_end=True)
                        member.resources.close()
                self._turned_at_s = self._clock.steady_s()
        running = [m.daemon for m in self.members.values() if m.daemon and not m.ended]
        if not any(daemon.busy for daemon in running):
            self._clock.sleep(LINGER_S if all(daemon.resting for daemon in running) else _NAP_S)
        self._turned_at_s = self._clock.steady_s()

    def _give_turn(self, daemon: Daemon) -> None:
        """A busy monitor gets as long as one that encodes text takes, however quick its turns."""
        began_s = self._clock.steady_s()
        daemon.turn(0.0)
        encodes = any(m.daemon and m.daemon.encoding for m in self.members.values())
        while encodes and daemon.busy and self._clock.steady_s() - began_s < TURN_S:
            daemon.turn(0.0)

    def stop(self) -> None:
        self._stop_wanted = True

    def reload(self) -> None:
        self._reload_wanted = True

    def monitors(self) -> dict[str, Daemon | str]:
        """Each by name, or why it is not running."""
        return {name: m.daemon or m.problem or "stopped" for name, m in self.members.items()}

    def health_problem(self) -> str | None:
        return stuck_problem(self._clock.steady_s() - self._turned_at_s)

    def _has_work(self, exit_at_end: bool) -> bool:
        # Only a run that is meant to end gives up on a failed monitor.
        return any(not m.ended and (m.daemon or not exit_at_end) for m in self.members.values())

    def _start_due(self) -> None:
        """Before any of them polls, so that those at one place in a topic share its consumer."""
        for name, member in self.members.items():
            due = member.daemon is None and self._clock.steady_s() >= member.retry_at_s
            if due and not (member.ended or self._stop_wanted):
                with self._guarded(name, member):
                    member.daemon = member.resources.enter_context(member.plan.open())
                    member.problem = None
                self._turned_at_s = self._clock.steady_s()

    def _finish(self, name: str, member: FleetMember) -> None:
        if member.daemon is not None and not member.ended:
            with self._guarded(name, member), member.resources:
                member.daemon.finish(at_end=False)

    def _reconfigure(self) -> None:
        try:
            plans = self._read_plans()
        except DriftcrError as error:
            log.error("The old config stays in use: %s", error)
            for member in self.members.values():
                if member.daemon is not None:
                    member.daemon.note_incident("config_refused")
            return
        for name in self.members.keys() - plans.keys():
            self._finish(name, self.members[name])
            log.info("Removed the monitor", extra={"fields": {"monitor": name}})
        self.members = {name: self._member_for(name, plan) for name, plan in plans.items()}

    def _member_for(self, name: str, plan: Plan) -> FleetMember:
        member = self.members.get(name)
        if member is None or member.daemon is None or member.ended:
            return FleetMember(plan)
        if plan == member.plan:
            member.daemon.reload()
            return member
        try:
            plan.check()
        except DriftcrError as error:
            member.daemon.note_incident("config_refused")
            log.error("The old options stay in use: %s", error, extra={"fields": {"monitor": name}})
            return member
        self._finish(name, member)
        return FleetMember(plan)

    @contextmanager
    def _guarded(self, name: str, member: FleetMember) -> Iterator[None]:
        """A failure may have left the sums half changed, so it goes back to its checkpoint."""
        with about_monitor(name):
            try:
                yield
            except Exception as error:
                known = isinstance(error, DriftcrError | OSError)
                member.daemon, member.problem = None, str(error) if known else repr(error)
                now_s = self._clock.steady_s()
                if now_s - member.retry_at_s > _LAST_RETRY_S:
                    member.retry_after_s = _FIRST_RETRY_S
                member.retry_at_s = now_s + member.retry_after_s
                member.retry_after_s = min(2 * member.retry_after_s, _LAST_RETRY_S)
                log.error("The monitor has failed: %s", member.problem, exc_info=not known)
                member.resources.close()

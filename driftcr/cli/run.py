"""`driftcr run`."""

import logging
import signal
from collections.abc import Callable
from dataclasses import replace

from driftcr.cli.command import command
from driftcr.config.options import Config
from driftcr.io.logs import configure_logging

log = logging.getLogger(__name__)


@command("[REF]")
def run(config: Config, ref: str | None) -> None:
    """Monitor a stream, and serve its ratios and alarms over HTTP.

    With [monitors.NAME] sections in the config, it runs them all. SIGTERM stops it cleanly.
    SIGHUP reads the references again, and those sections.
    """
    from threadpoolctl import threadpool_limits

    configure_logging(config.log_format, config.log_level)
    # Blocks are small, so BLAS threads would only fight the consumer for the CPU.
    with threadpool_limits(1):
        (_run_many if config.monitors else _run_one)(config, ref)


def on_signals(stop: Callable[[], None], reload: Callable[[], None]) -> None:
    """A SIGHUP that came during the start has been held back, and is answered now."""
    signal.signal(signal.SIGTERM, lambda *_: stop())
    signal.signal(signal.SIGINT, lambda *_: stop())
    signal.signal(signal.SIGHUP, lambda *_: reload())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])


def _run_one(config: Config, ref: str | None) -> None:
    from driftcr.config.plan import MonitorPlan
    from driftcr.config.wiring import reference_path
    from driftcr.daemon.clock import Clock
    from driftcr.daemon.service import serve

    plan = MonitorPlan(replace(config, reference=reference_path(config, ref)), Clock())
    with plan.open() as daemon:
        on_signals(daemon.stop, daemon.reload)
        with serve(daemon, *config.listen) as server:
            log.info("Serving on %s", server.url)
            daemon.run(exit_at_end=config.exit_at_end)


def _run_many(config: Config, ref: str | None) -> None:
    from driftcr.config.plan import MonitorPlan, plan_fleet
    from driftcr.daemon.clock import Clock
    from driftcr.daemon.fleet import Fleet
    from driftcr.io.kafka.shared import SharedTopics
    from driftcr.serve.http import Server
    from driftcr.serve.site import Site

    clock, topics = Clock(), SharedTopics()

    def read_plans() -> dict[str, MonitorPlan]:
        assert config.read_again is not None
        return plan_fleet(config.read_again(), ref, clock, topics)

    fleet = Fleet(read_plans, clock)
    on_signals(fleet.stop, fleet.reload)
    site = Site(fleet.monitors, fleet.health_problem, fleet=True)
    with Server(*config.listen, site.routes()) as server:
        log.info("Serving on %s", server.url)
        fleet.run(exit_at_end=config.exit_at_end)

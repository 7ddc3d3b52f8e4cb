"""`driftcr run`."""

import logging
import signal
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from driftcr.cli.command import command
from driftcr.config.options import Config
from driftcr.errors import InputError
from driftcr.io.logs import configure_logging

log = logging.getLogger(__name__)


@command("[REF]")
def run(config: Config, ref: str | None) -> None:
    """Monitor a stream, and serve its ratios and alarms over HTTP.

    SIGTERM stops it cleanly. SIGHUP reads the reference again.
    """
    from threadpoolctl import threadpool_limits

    from driftcr.config.wiring import build_intake, build_settings, build_source
    from driftcr.daemon.checkpoints import Checkpoints
    from driftcr.daemon.clock import Clock
    from driftcr.daemon.loop import Loop
    from driftcr.daemon.service import Daemon, serve
    from driftcr.storage.reference_file import load
    from driftcr.storage.state_folder import StateFolder

    configure_logging(config.log_format, config.log_level)
    # The reference is about to be read anyway, and the default action is to die.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    path = reference_path(config, ref)
    settings = build_settings(config, live=True)
    reference = load(path)
    clock = Clock()
    with ExitStack() as stack:
        # Blocks are small, so BLAS threads would only fight the consumer for the CPU.
        stack.enter_context(threadpool_limits(1))
        checkpoints = None
        if config.state is not None:
            folder = stack.enter_context(StateFolder(config.state).locked())
            checkpoints = Checkpoints(folder, config.checkpoint_every, clock)
        source = build_source(config, reference)
        stack.callback(source.close)
        loop = Loop(reference, settings, source, partial(build_intake, config, settings), clock)
        daemon = Daemon(config.name, loop, checkpoints, clock, partial(load, path))
        signal.signal(signal.SIGTERM, lambda *_: daemon.stop())
        signal.signal(signal.SIGINT, lambda *_: daemon.stop())
        signal.signal(signal.SIGHUP, lambda *_: daemon.reload())
        server = stack.enter_context(serve(daemon, *config.listen))
        log.info("Serving on %s", server.url)
        log.info("Reading %s", source.name, extra={"fields": settings.describe()})
        if checkpoints is None:
            log.warning("There is no --state folder, so a restart begins from nothing")
        daemon.run(exit_at_end=config.exit_at_end)


def reference_path(config: Config, argument: str | None) -> Path:
    path = Path(argument) if argument else config.reference
    if path is None:
        raise InputError(
            "Name the reference: as an argument, in DRIFTCR_REFERENCE, or as `reference` in the "
            "config file. `driftcr fit` makes one."
        )
    return path

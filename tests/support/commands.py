"""Running a command in this process, which saves the second that a new one takes to start."""

import logging
import signal

import pytest
from click.testing import CliRunner

from driftcr.cli import main


def call_driftcr(*arguments, status=0):
    """Run a command to its end, check its exit status, and put back the handlers it replaces."""
    signals = {s: signal.getsignal(s) for s in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    handlers, level = logging.root.handlers, logging.root.level
    logging.root.handlers = []
    try:
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    finally:
        logging.root.handlers = handlers
        logging.root.setLevel(level)
        for number, handler in signals.items():
            signal.signal(number, handler)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def call(tmp_path, monkeypatch):
    """`call_driftcr`, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return call_driftcr

"""The `driftcr` command, which `python -m driftcr` is too."""

import signal
import sys


def main() -> None:
    # SIGHUP kills by default, and the imports take a while. It waits until a daemon can answer.
    if sys.argv[1:2] in (["run"], ["sketch"]):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from driftcr import cli

    cli.main()


if __name__ == "__main__":
    main()

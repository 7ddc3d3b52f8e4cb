"""The `driftcr` command, which `python -m driftcr` is too: what must precede the imports."""

import gc
import os
import signal
import sys

# Larger than any array that a batch of events needs.
_BATCH_BYTES = 8 << 20


def main() -> None:
    # SIGHUP kills by default, and the imports take a while. It waits until a daemon can answer.
    if sys.argv[1:2] in (["run"], ["sketch"]):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    # Every command works on one thread, and OpenBLAS's others would spin as numpy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What the imports make lives for good, so the collector need never look at it.
    gc.disable()
    from driftcr import cli

    gc.freeze()
    gc.enable()
    # glibc keeps freed memory up to the size of the largest block freed so far. Otherwise it would
    # hand each batch's arrays back to the kernel, and fault them in again for the next.
    bytes(_BATCH_BYTES)
    cli.main()


if __name__ == "__main__":
    main()

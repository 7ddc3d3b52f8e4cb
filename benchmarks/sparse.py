"""Two events a second on 200 partitions of a real broker, beside the same on one partition.

One batch in ten is two minutes fast. The daemons are stopped for 100 s, and later the broker is
frozen for 55 s. Then fraud goes from 30% to 90%. It takes about ten minutes.
"""

import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import driftcr
from tests.support.broker import Broker
from tests.support.sparse import Readers
from tests.support.traffic import traffic

_PER_SECOND = 2


def send_for(readers: Readers, seconds: int, *, watched: bool) -> None:
    for second in range(seconds):
        readers.send(_PER_SECOND, 0.3, fast_s=120 * (second % 50 >= 45))
        time.sleep(1)
        if watched and second % 3 == 0:
            readers.look()


@contextmanager
def stopped(readers: Readers) -> Iterator[None]:
    for daemon in readers.daemons.values():
        daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for daemon in readers.daemons.values():
            daemon.process.send_signal(signal.SIGCONT)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        reference = Path(name, "payments.ref")
        driftcr.fit(*traffic(2000, 0.3, seed=100)).save(reference)
        with Readers(broker, reference, [], ["--warm-up", "5m"]) as readers:
            send_for(readers, 90, watched=True)
            for fault, seconds in ((stopped(readers), 100), (broker.frozen(), 55)):
                with fault:
                    send_for(readers, seconds, watched=False)
                send_for(readers, 60, watched=False)
            readers.shift(_PER_SECOND, 600)
    print(f"{readers.sent:,} events\n")
    print(
        "| Reader | Counted | Late | Most lag, faults apart | Alarm after |\n|---|--:|--:|--:|--:|"
    )
    for reader, seen in readers.seen.items():
        figures = f"{seen.counted:,} | {seen.late} | {seen.most_lag_s:.0f} s | {seen.alarm_s:.0f} s"
        print(f"| {reader} | {figures} |")


if __name__ == "__main__":
    main()

"""The memory that ten million pending ids take, in the id store alone, and then their labels.

python -m benchmarks.labels.pending [--ids 10000000]
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.usage import memory_mb
from driftcr.daemon.id_store import IdStore
from driftcr.data.matching import JoinRule
from driftcr.data.types import Ints
from driftcr.labels.readings import EventReadings

_BATCH, _CLASSES, _CHECKPOINT_EVERY = 2000, 3, 1_000_000


def batches(count: int) -> Iterator[tuple[int, Ints]]:
    rng = np.random.default_rng(0)
    return ((at, rng.integers(2**63, size=_BATCH)) for at in range(0, count, _BATCH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, default=10_000_000)
    count = parser.parse_args().ids
    zeros, readings = np.zeros(_BATCH, np.int64), np.zeros((_BATCH, _CLASSES), np.float32)
    before_mb = memory_mb(os.getpid(), "VmRSS")
    with tempfile.TemporaryDirectory() as folder:
        rule, outcomes = JoinRule(timed=False, dated=False), Counter[str]()
        store = IdStore(Path(folder), "abc", _CLASSES, rule)
        for step in ("ids", "labels"):
            began_s, joined = time.process_time(), 0
            for at, keys in batches(count):
                if step == "ids":
                    store.add_events(EventReadings(keys, at + zeros, ["all"], zeros, readings))
                else:
                    store.add_labels(keys, zeros)
                due = (at + _BATCH) % _CHECKPOINT_EVERY == 0
                if (store.full or due) and (labels := store.join(count, count, outcomes)):
                    joined += len(labels.times)
                if due:
                    store.saved(store.to_state())
            print(
                f"{count:,} {step}: {(time.process_time() - began_s) / count * 1e6:.2f} µs each, "
                f"{memory_mb(os.getpid(), 'VmHWM') - before_mb:.0f} MB more at the peak, "
                f"{len(store):,} kept, {joined:,} joined",
                flush=True,
            )


if __name__ == "__main__":
    main()

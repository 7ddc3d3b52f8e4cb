"""The size and the pause of a checkpoint with 256 segments, for an ordinary window and a week."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import Workload, build_workload
from driftcr.daemon.state_folder import StateFolder
from driftcr.io.decode import Decoder
from driftcr.io.source import Chunk
from driftcr.monitor.tracker import Tracker
from driftcr.stream.settings import Settings

_SEGMENTS, _START_US = 256, 1_767_225_600 * 10**6
# Panes with events in each window. A week's steps are 128 panes long, so these fill every one.
_BUSY_PANES = 720


def fill(workload: Workload, window: str) -> Tracker:
    settings = Settings.resolve(timed=True, segment="shop", window=window)
    tracker = Tracker(workload.reference, settings)
    chunk = Chunk(workload.repeated(_SEGMENTS), range(_SEGMENTS))
    shops = [f"shop {i}" for i in range(_SEGMENTS)]
    events = replace(Decoder(workload.reference.schema).decode(chunk), segments=shops)
    every = max(settings.window // _BUSY_PANES, settings.pane)
    for time_us in range(_START_US, _START_US + settings.window * 11 // 10, every):
        tracker.add(replace(events, times_us=np.full(_SEGMENTS, time_us)))
        tracker.advance(estimates=False)
    return tracker


def main() -> None:
    print("| Window | Checkpoint | Pause: CPU | With the disk |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        workload = build_workload(Path(name), 20, as_vector=False)
        for window in ("15m", "7d"):
            tracker, path = fill(workload, window), Path(name, window)
            with StateFolder(path).locked() as folder:
                cpu_s, wall_s = time.process_time(), time.perf_counter()
                folder.save(tracker.to_state())
                cpu_s, wall_s = time.process_time() - cpu_s, time.perf_counter() - wall_s
            size = (path / "checkpoint").stat().st_size
            print(
                f"| {window} | {size / 1e6:.0f} MB | {cpu_s:.2f} s | {wall_s:.2f} s |", flush=True
            )


if __name__ == "__main__":
    main()

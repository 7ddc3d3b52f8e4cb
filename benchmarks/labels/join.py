"""What joining labels by id costs a whole `driftcr run`, beside the same run without labels.

python -m benchmarks.labels.join [--events 10000000] [--folder DIR]
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed.workload import DRIFTCR, Workload, build_workload
from driftcr.daemon.state_folder import StateFolder

_BLOCK = 100_000


def write_files(workload: Workload, folder: Path, count: int) -> None:
    """Events of 20 fields with an id of 32 digits, and labels for all, a tenth and none of them."""
    rng = np.random.default_rng(0)
    (folder / "none.jsonl").touch()
    with (
        (folder / "events.jsonl").open("wb") as events,
        (folder / "all.jsonl").open("wb") as every,
        (folder / "tenth.jsonl").open("wb") as tenth,
    ):
        for _ in range(count // _BLOCK):
            ids = [b'{"id":"%s",' % rng.bytes(16).hex().encode() for _ in range(_BLOCK)]
            payloads = workload.repeated(_BLOCK)
            events.writelines(i + p[1:] + b"\n" for i, p in zip(ids, payloads, strict=True))
            classes = rng.choice([b"a", b"b", b"c"], _BLOCK, p=[0.7, 0.2, 0.1]).tolist()
            labels = [i + b'"label":"%s"}\n' % c for i, c in zip(ids, classes, strict=True)]
            every.writelines(labels)
            tenth.writelines(labels[::10])


def run(workload: Workload, folder: Path, state: str, labels: str | None) -> tuple[float, float]:
    """CPU seconds, and peak resident megabytes."""
    command = [*DRIFTCR, "run", workload.reference_file, "--source", folder / "events.jsonl"]
    command += ["--state", folder / state, "--exit-at-end", "--listen", "127.0.0.1:0"]
    command += ["--pane", "1000", "--window", "50000", "--log-level", "error"]
    command += ["--labels", folder / f"{labels}.jsonl", "--id", "id"] if labels else []
    # By way of a small process, since a child inherits its parent's peak memory.
    launch = "import subprocess as s, sys, resource as r; s.run(sys.argv[1:], check=True); "
    launch += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    before = os.times()
    peak_kb = subprocess.check_output([DRIFTCR[0], "-c", launch, *map(str, command)])
    return sum(os.times()[2:4]) - sum(before[2:4]), int(peak_kb) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="where to write 400 bytes for each event")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        workload = build_workload(folder, 20, as_vector=False)
        write_files(workload, folder, options.events)
        plain_s, plain_mb = run(workload, folder, "plain", None)
        print(f"Without labels: {plain_s:.1f} s of CPU and {plain_mb:.0f} MB.\n")
        print("| Labels | CPU, as a ratio | More memory | Learned |\n|---|--:|--:|--:|")
        before_s = {}
        for title, state, labels in (
            ("None yet: every id is pending", "late", "none"),
            ("All, once the last event is in (both runs)", "late", "all"),
            ("All, beside the events", "all", "all"),
            ("A tenth, beside the events", "tenth", "tenth"),
        ):
            cpu_s, peak_mb = run(workload, folder, state, labels)
            before_s[state] = cpu_s = cpu_s + before_s.get(state, 0)
            outcomes = StateFolder(folder / state).read().loop.tracker.learner.outcomes
            cells = f"{cpu_s / plain_s:.2f} | {peak_mb - plain_mb:.0f} MB | {outcomes['learned']:,}"
            print(f"| {title} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

"""Reading takes time and memory in proportion to the input, at ten times the usual size.

python -m benchmarks.limits [--million]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.usage import memory_mb
from driftcr.fitting.training import read_training
from driftcr.io.decode import Decoder
from driftcr.io.file_source import FileSource
from driftcr.io.labelled_files import read_labelled

_BLOCK_ROWS = 10_000


def write_csv(path: Path, rows: int, fields: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(",".join(["label", *(f"f{n}" for n in range(fields))]) + "\n")
        for start in range(0, rows, _BLOCK_ROWS):
            labels = rng.integers(0, 2, (min(_BLOCK_ROWS, rows - start), 1))
            values = rng.normal(0.3 * labels, 1, (len(labels), fields))
            np.savetxt(file, np.hstack([labels, values]), ["%d"] + ["%.4f"] * fields, ",")


def write_json(path: Path, rows: int, make: Callable[[np.random.Generator], dict]) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for row in range(rows):
            file.write(json.dumps({"label": row % 2, "x": rng.normal(), **make(rng)}) + "\n")


def numbers(rng: np.random.Generator, count: int) -> list[float]:
    return rng.normal(size=count).round(4).tolist()


def fields(rng: np.random.Generator, count: int) -> dict[str, float]:
    return {f"f{n}": value for n, value in enumerate(numbers(rng, count))}


def nested(rng: np.random.Generator, depth: int) -> dict:
    return fields(rng, 2) | ({"in": nested(rng, depth - 1)} if depth > 1 else {})


def each_event(
    rows: int, make: Callable[[np.random.Generator, int], dict]
) -> Callable[[Path, int], None]:
    return lambda path, size: write_json(path, rows, lambda rng: make(rng, size))


# What grows, its usual size, and how to write a file of that size.
CASES = {
    "rows of CSV": (50_000, lambda path, size: write_csv(path, size, 20)),
    "rows of JSON": (50_000, lambda path, size: write_json(path, size, lambda r: fields(r, 20))),
    "fields of CSV": (200, lambda path, size: write_csv(path, 5_000, size)),
    "fields of JSON": (200, each_event(5_000, fields)),
    "numbers in a vector": (384, each_event(3_000, lambda rng, size: {"v": numbers(rng, size)})),
    "levels of nesting": (3, each_event(20_000, nested)),
    "categories": (1_000, each_event(200_000, lambda rng, n: {"c": f"c{rng.integers(n)}"})),
    "bytes of text": (10_000, each_event(2_000, lambda rng, n: {"t": rng.bytes(n // 2).hex()})),
}


def measure(path: str) -> tuple[float, float, float]:
    """Reads the file for a fit and then as events. Runs in a process of its own."""
    idle_mb, start = memory_mb(os.getpid(), "VmHWM"), time.process_time()
    table, labels, _ = read_labelled(path, label="label")
    decoder = Decoder(read_training(table, labels).schema)
    middle = time.process_time()
    with closing(FileSource(path)) as source:
        while not source.status().ended:
            for chunk in source.poll(1):
                assert not decoder.decode(chunk.records).rejects
    return middle - start, time.process_time() - middle, memory_mb(os.getpid(), "VmHWM") - idle_mb


def least_of_three(path: Path) -> np.ndarray:
    command = [sys.executable, "-m", "benchmarks.limits", "--measure", path]
    return np.min([json.loads(subprocess.check_output(command)) for _ in range(3)], axis=0)


def show_growth(path: Path) -> None:
    print("| What grows | Usual | Reading for a fit | Reading events | Memory for a fit |")
    print("|---|---|---|---|---|")
    for name, (usual, write) in CASES.items():
        costs = []
        for size in (usual, 10 * usual):
            write(path, size)
            costs.append(least_of_three(path))
        growth = " | ".join(f"{ratio:.1f}" for ratio in costs[1] / costs[0])
        print(f"| {name} | {usual:,} | {growth} |", flush=True)


def show_million(path: Path) -> None:
    write_csv(path, 1_000_000, 50)
    arguments = ["-m", "driftcr", "fit", path, "--label", "label", "-o", f"{path}.ref"]
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The fit failed.")
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"Fitting a million rows of 50 fields: {seconds:.0f} s of CPU, {peak:,.0f} MB at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true", help="fit a million rows instead")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    with tempfile.TemporaryDirectory() as folder:
        (show_million if options.million else show_growth)(Path(folder) / "data")


if __name__ == "__main__":
    main()

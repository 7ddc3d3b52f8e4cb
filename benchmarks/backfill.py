"""A year of shuffled Parquet through `replay`, beside DuckDB and Evidently; and the same on Spark.

python -m benchmarks.backfill lake [--rows N] [--folder KEEP] [--evidently PYTHON] [--pane D]
python -m benchmarks.backfill spark
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import driftcr
from benchmarks.trials import print_head
from benchmarks.usage import memory_mb

_FIELDS, _FILE_ROWS = 20, 500_000
_START_S, _YEAR_S, _DAY_S = 1_767_225_600, 365 * 86_400, 86_400
_OPTIONS = {"time": "at", "pane": "1d", "window": "2d", "segment": "shop"}
_DUCKDB = """import duckdb, sys
duckdb.sql("set threads = 2")
query = "select epoch_ms(t.at) // 3600000, avg(columns('x.*')) from read_parquet(?) t group by 1"
duckdb.execute(query, [sys.argv[1] + "/*"]).fetchall()"""
_EVIDENTLY = """import sys, pandas, evidently, evidently.presets
read = lambda name: pandas.read_parquet(f"{sys.argv[1]}/{name}.parquet").filter(like="x")
rows = pandas.concat([read(0), read(1)])
evidently.Report([evidently.presets.DataDriftPreset()]).run(rows, rows[:10_000])"""


def events(count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """In no order. Fraud goes from 10% to 30% for three days of the year."""
    rng = np.random.default_rng(seed)
    seconds = rng.uniform(0, _YEAR_S, count)
    fraud = rng.random(count) < np.where(abs(seconds / _DAY_S - 201.5) < 1.5, 0.3, 0.1)
    values = rng.standard_normal((_FIELDS, count), np.float32) + np.float32(0.5) * fraud
    frame = pd.DataFrame({f"x{at}": column for at, column in enumerate(values)})
    frame["at"] = pd.to_datetime((1000 * (_START_S + seconds)).astype(int), unit="ms", utc=True)
    frame["shop"] = rng.integers(3, size=count)
    return frame, np.where(fraud, "fraud", "fine")


def fitted() -> driftcr.Reference:
    return driftcr.fit(*events(10_000, 10**6), ignore=["at", "shop"])


def write_lake(folder: Path, rows: int, file_rows: int = _FILE_ROWS) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for at in range(rows // file_rows):
            events(file_rows, at)[0].to_parquet(folder / f"{at}.parquet", use_dictionary=False)
    return folder


def family(pid: int) -> list[int]:
    found = [pid]
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found += [each for child in listing.read_text().split() for each in family(int(child))]
    return found


def measure(command: list[object], cores: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak MB of all its processes together."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    began, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0.0
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    while process.poll() is None:
        with suppress(OSError, TypeError):
            peak = max(peak, sum(memory_mb(pid, "VmRSS") for pid in family(process.pid)))
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - began, sum(os.times()[2:4]) - before, peak


def on_a_lake(folder: Path, rows: int, pane: str, evidently: str | None) -> None:
    lake = write_lake(folder / f"lake-{rows}", rows)
    fitted().save(folder / "model.ref")
    replay = [sys.executable, "-m", "driftcr", "replay", folder / "model.ref", lake, "--time", "at"]
    replay += ["--pane", pane, "--window", "1d"]
    runs = [
        ("DuckDB's group-by mean", rows, 2, [sys.executable, "-c", _DUCKDB, lake]),
        ("`replay`", rows, 2, replay),
        ("`replay`", rows, 1, replay),
    ]
    if evidently:
        runs.append(
            ("Evidently's drift report", 2 * _FILE_ROWS, 2, [evidently, "-c", _EVIDENTLY, lake])
        )
    print_head("", "Rows", "Cores", "Seconds", "CPU seconds", "Peak MB")
    for name, count, cores, command in runs:
        figures = "{:.1f} | {:.1f} | {:,.0f}".format(*measure(command, cores))
        print(f"| {name} | {count:,} | {cores} | {figures} |", flush=True)


def on_spark(folder: Path) -> None:
    from driftcr.backfill.spark import Cluster
    from tests.support.history import assert_same, results
    from tests.support.spark import PROCESSES, killed_once, local_spark

    reference, collect, received = fitted(), Cluster.collect, []

    def counted(*arguments: object) -> object:
        return (received.append(len(data)) or data for data in collect(*arguments))

    Cluster.collect = counted
    print_head("Rows", "Form", "Bytes to the driver", "Alarms", "Largest gap to the sorted file")
    with local_spark(PROCESSES, folder) as spark:
        for rows in (200_000, 2_000_000):
            lake = write_lake(folder / f"spark-{rows}", rows, 100_000)
            frame = pd.read_parquet(lake)
            frame.sort_values("at").to_parquet(folder / "sorted.parquet")
            wanted = results(driftcr.replay(reference, folder / "sorted.parquet", **_OPTIONS))
            marker = folder / f"killed-{rows}"
            table = killed_once(spark.read.parquet(str(lake)), marker)
            for form, data in ("Lake", lake), ("Frame", frame), ("Spark, a task killed", table):
                received.clear()
                found = results(driftcr.replay(reference, data, **_OPTIONS))
                if data is table:
                    assert marker.exists()
                    found = [each.toArrow().to_pandas() for each in found]
                    found = [each.assign(time=each.time.dt.tz_convert("UTC")) for each in found]
                assert_same(found, wanted)
                gap = np.abs(found[0].ratio - wanted[0].ratio).max()
                print(f"| {rows:,} | {form} | {sum(received):,} | {len(found[1])} | {gap:.0e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["lake", "spark"])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--pane", default="1h")
    parser.add_argument("--folder", type=Path, help="where to keep the lake between runs")
    parser.add_argument("--evidently", metavar="PYTHON", help="a Python that has Evidently")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if options.what == "lake":
            on_a_lake(folder, options.rows, options.pane, options.evidently)
        else:
            on_spark(folder)


if __name__ == "__main__":
    main()

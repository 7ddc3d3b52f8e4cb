"""The CPU of a whole `replay` over that of a bare json.loads loop, for three kinds of traffic."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

import driftcr
from benchmarks.speed.workload import DRIFTCR, best_of, build_workload, process_cpu_s

_FIELDS, _START_S = 20, 1_767_225_600
_BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'):\n    json.loads(line)"


def busy(folder: Path) -> list[object]:
    """1,000,000 events of 3 classes"""
    workload = build_workload(folder, _FIELDS, as_vector=False)
    return [workload.reference_file, workload.write(folder / "busy.jsonl", 1_000_000)]


def thin(folder: Path) -> list[object]:
    """300,000 events at 2 a second, 20 segments"""
    workload, file = build_workload(folder, _FIELDS, as_vector=False), folder / "thin.jsonl"
    shops = np.random.default_rng(0).integers(20, size=300_000).tolist()
    with file.open("wb") as stream:
        for at, (payload, shop) in enumerate(
            zip(workload.repeated(len(shops)), shops, strict=True)
        ):
            stream.write(b'%s,"at":%.1f,"shop":"s%d"}\n' % (payload[:-1], _START_S + at / 2, shop))
    return [workload.reference_file, file, "--time", "at", "--segment", "shop"]


def many_classes(folder: Path) -> list[object]:
    """300,000 events of 200 classes, --json"""
    rng = np.random.default_rng(0)
    centres, names = rng.normal(size=(200, _FIELDS)) * 0.6, [f"f{i}" for i in range(_FIELDS)]

    def draw(count: int) -> tuple[list[dict[str, float]], np.ndarray]:
        classes = rng.integers(len(centres), size=count)
        values = (centres[classes] + rng.normal(size=(count, _FIELDS))).round(4)
        return [dict(zip(names, row, strict=True)) for row in values.tolist()], classes

    reference, file = folder / "many.ref", folder / "many.jsonl"
    driftcr.fit(*draw(20_000)).save(reference)
    file.write_bytes(msgspec.json.Encoder().encode_lines(draw(300_000)[0]))
    return [reference, file, "--pane", 1000, "--window", 50_000, "--json"]


def main() -> None:
    kinds = {kind.__name__: kind for kind in (busy, thin, many_classes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=kinds, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Traffic | `replay` | `json.loads` | Ratio |\n|---|--:|--:|--:|")
    for name in options.only or kinds:
        with tempfile.TemporaryDirectory() as folder:
            arguments = kinds[name](Path(folder))
            commands = {
                "ours": [*DRIFTCR, "replay", *arguments],
                "bare": [sys.executable, "-c", _BARE, arguments[1]],
            }
            trials = {who: partial(process_cpu_s, command) for who, command in commands.items()}
            ours, bare = best_of(options.rounds, trials).values()
        print(
            f"| {kinds[name].__doc__} | {ours:.2f} s | {bare:.2f} s | {ours / bare:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Events to time, and a way to time them."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

import driftcr

DRIFTCR = [sys.executable, "-m", "driftcr"]
_CLASSES = np.array(["a", "b", "c"])
_CLUSTERS = 4
_DISTINCT_EVENTS = 20_000


@dataclass(frozen=True)
class Workload:
    """Three classes of four clusters each, so that no linear model will do."""

    name: str
    values: np.ndarray
    labels: np.ndarray
    payloads: list[bytes]
    reference: driftcr.Reference
    reference_file: Path
    # The reference's rows, with their class in `label`.
    labelled_file: Path

    def repeated(self, count: int) -> list[bytes]:
        return [self.payloads[i % len(self.payloads)] for i in range(count)]

    def write(self, file: Path, count: int) -> Path:
        with file.open("wb") as stream:
            stream.writelines(payload + b"\n" for payload in self.repeated(count))
        return file


def build_workload(folder: Path, numbers: int, *, as_vector: bool) -> Workload:
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(len(_CLASSES), _CLUSTERS, numbers)) * 3 / numbers**0.5

    def draw(count: int) -> tuple[np.ndarray, list[dict], np.ndarray]:
        classes = rng.choice(len(_CLASSES), count, p=[0.7, 0.2, 0.1])
        noise = rng.normal(size=(count, numbers))
        values = (centres[classes, rng.integers(_CLUSTERS, size=count)] + noise).round(4)
        if as_vector:
            return values, [{"embedding": row} for row in values.tolist()], _CLASSES[classes]
        names = [f"f{i}" for i in range(numbers)]
        events = [dict(zip(names, row, strict=True)) for row in values.tolist()]
        return values, events, _CLASSES[classes]

    _, known, labels = draw(5000)
    reference = driftcr.fit(known, labels)
    file, labelled = folder / f"{numbers}.ref", folder / f"{numbers}-labelled.jsonl"
    reference.save(file)
    rows = [row | {"label": label} for row, label in zip(known, labels.tolist(), strict=True)]
    labelled.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    values, events, labels = draw(_DISTINCT_EVENTS)
    name = f"{numbers}-number vector" if as_vector else f"{numbers} fields"
    payloads = list(map(msgspec.json.encode, events))
    return Workload(name, values, labels, payloads, reference, file, labelled)


def cpu_s(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def process_cpu_s(command: Sequence[object]) -> float:
    """User and system time of a whole process, its start-up included."""
    before = os.times()
    result = subprocess.run(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    if result.returncode:
        raise RuntimeError(result.stderr)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def checkout_cpu_s(checkout: Path, *arguments: object) -> float:
    """Of the driftcr command in this or another checkout, such as the last release's."""
    with contextlib.chdir(checkout):
        return process_cpu_s([*DRIFTCR, *arguments])


def best_of(rounds: int, trials: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """The trials take turns, so that a busy moment of the machine favours none."""
    results = [{name: trial() for name, trial in trials.items()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in trials}


def print_table(title: str, costs_us: Mapping[str, float], peer: str) -> None:
    print(f"\n{title}\n\n| | µs an event | Ratio |\n|---|--:|--:|")
    for name, cost in costs_us.items():
        print(f"| {name} | {cost:.2f} | {cost / costs_us[peer]:.2f} |", flush=True)

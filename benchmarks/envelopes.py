"""The CPU of a replay through --unwrap and --where, beside flat events of the same size."""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.speed.workload import best_of, build_workload, cpu_s
from driftcr.cli import main as driftcr

_EVENTS = 200_000
_ROUNDS = 5
_SOURCE = {"connector": "postgresql", "db": "shop", "table": "payments", "lsn": 24023128}
_SCHEMA = {"type": "struct", "fields": [{"type": "double", "field": f"f{i}"} for i in range(20)]}


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _debezium(event: dict) -> dict:
    return {"before": None, "after": event, "source": _SOURCE, "op": "c", "ts_ms": 1767225600000}


# The options, the events in a record, and how they are wrapped.
ENVELOPES: dict[str, tuple[str, int, Callable[[list[dict]], dict]]] = {
    "A filter alone": ("--where type=payment", 1, lambda es: es[0] | {"type": "payment"}),
    "Debezium": ("--unwrap after --where op=c,r", 1, lambda es: _debezium(es[0])),
    "Kafka Connect": ("--unwrap payload", 1, lambda es: {"schema": _SCHEMA, "payload": es[0]}),
    "Debezium with its schema": (
        "--unwrap payload.after --where op=c,r",
        1,
        lambda es: {"schema": _SCHEMA, "payload": _debezium(es[0])},
    ),
    "CloudEvents": (
        "--unwrap data --where type=payment",
        1,
        lambda es: {"specversion": "1.0", "type": "payment", "source": "/till", "data": es[0]},
    ),
    "KServe, 8 objects": ("--unwrap instances", 8, lambda es: {"instances": es}),
    "KServe, 8 arrays": (
        "--unwrap instances",
        8,
        lambda es: {"instances": [list(event.values()) for event in es]},
    ),
    "SageMaker": (
        "--unwrap captureData.endpointInput.data",
        1,
        lambda es: {
            "captureData": {"endpointInput": {"encoding": "JSON", "data": _text(es[0])}},
            "eventMetadata": {"inferenceTime": "2026-01-01T00:00:00Z"},
        },
    ),
}


def write_pair(folder: Path, events: list[dict], name: str, count: int) -> tuple[Path, Path]:
    """The flat events, filled up with one unread field to the same bytes; and the wrapped ones."""
    _, batch, wrap = ENVELOPES[name]
    records = [_text(wrap(events[at : at + batch])) for at in range(0, len(events), batch)]
    extra = (sum(map(len, records)) - sum(len(_text(event)) for event in events)) // len(events)
    filler = {"note": "x" * (extra - 10)} if extra > 10 else {}
    files = folder / "flat.jsonl", folder / "wrapped.jsonl"
    for file, lines in zip(files, ([_text(e | filler) for e in events], records), strict=True):
        file.write_text("".join(line + "\n" for line in lines) * (count // len(events)))
    return files


def _replay(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as said:
        driftcr(["replay", *map(str, arguments)], standalone_mode=False)
    if f"{_EVENTS:,} events" not in said.getvalue():
        raise RuntimeError(said.getvalue())


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        workload = build_workload(Path(name), 20, as_vector=False)
        events = list(map(json.loads, workload.payloads))
        replay = partial(_replay, workload.reference_file)
        print("| Envelope | Flat, µs an event | Wrapped | Ratio |\n|---|--:|--:|--:|")
        for envelope, (options, _, _) in ENVELOPES.items():
            flat, wrapped = write_pair(Path(name), events, envelope, _EVENTS)
            trials = {
                "flat": partial(cpu_s, partial(replay, flat)),
                "wrapped": partial(cpu_s, partial(replay, wrapped, *options.split())),
            }
            before, after = (1e6 * cost / _EVENTS for cost in best_of(_ROUNDS, trials).values())
            print(f"| {envelope} | {before:.2f} | {after:.2f} | {after / before:.2f} |", flush=True)


if __name__ == "__main__":
    main()

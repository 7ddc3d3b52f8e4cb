"""A small schema with every kind of field, and short ways to read files and payloads by it."""

import json
from contextlib import closing

import numpy as np

from driftcr.data.frames import as_table
from driftcr.data.table import Table
from driftcr.fitting.infer import infer_schema
from driftcr.io.decode import Decoder
from driftcr.io.file_source import FileSource

CITIES = ["Zürich", "São Paulo", "New York, NY", 'The "Big" Smoke']


def orders(count, seed=0):
    """Flat events with a gap in a number and in a category."""
    rng = np.random.default_rng(seed)
    return [
        {
            "amount": round(float(rng.lognormal(7, 1)), 2),
            "city": CITIES[rng.integers(4)],
            "items": int(rng.poisson(3)),
            "member": bool(rng.random() < 0.5),
            "plan": [None, "basic", "pro"][rng.integers(3)],
            "score": None if row % 9 == 4 else round(float(rng.normal()), 3),
        }
        for row in range(count)
    ]


def infer(X, **options):
    """The schema and the notices, for rows whose classes alternate."""
    table = as_table(X)
    return infer_schema(table, ["ab"[row % 2] for row in range(len(table))], **options)


def nested_schema():
    """Numbers x and user.age, a category, and a vector of three."""
    rng = np.random.default_rng(0)
    events = [
        {"x": x, "kind": "abc"[row % 3], "user": {"age": age}, "v": vector}
        for row, (x, age, *vector) in enumerate(rng.normal(size=(60, 5)).tolist())
    ]
    return infer(events)[0]


def event(**changes):
    """A payload that `nested_schema` reads."""
    return json.dumps(
        {"x": 1.5, "kind": "a", "user": {"age": 2}, "v": [1, 2, 3]} | changes
    ).encode()


def reasons(events):
    return [(reject.position, reject.reason) for reject in events.rejects]


def chunks_of(path):
    with closing(FileSource(path)) as source:
        while not source.status().ended:
            yield from source.poll(1)


def read_file(path, schema):
    """The encoded rows, and the line and reason of each reject."""
    decoder, rows, rejects = Decoder(schema), [np.zeros((0, schema.width), np.float32)], []
    for chunk in chunks_of(path):
        events = decoder.decode(chunk.records)
        rows.append(events.rows.values)
        rejects += [(chunk.places[r.position], r.reason) for r in events.rejects]
    return np.concatenate(rows), rejects


def column_of(chunks, name):
    """One column of some chunks of JSON or CSV, as numbers."""
    return [
        float(cell)
        for chunk in chunks
        for cell in (
            chunk.records.find(name)
            if isinstance(chunk.records, Table)
            else [json.loads(record)[name] for record in chunk.records]
        )
    ]

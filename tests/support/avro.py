"""Avro records of the nested schema."""

from io import BytesIO

import fastavro
import numpy as np

from tests.support.reading import nested_schema


def record(name, **fields):
    listing = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listing}


SCHEMA = nested_schema()
USER = record("User", age="int")
FIELDS = {
    "x": ["null", "double"],
    "kind": {"type": "enum", "name": "Kind", "symbols": ["a", "b"]},
    "v": {"type": "array", "items": "float"},
    "t": {"type": "long", "logicalType": "timestamp-millis"},
}
WRITER = record("Event", **FIELDS, user=USER)
EVENTS = [
    {"x": x, "kind": "b", "v": [1, 2, 3], "t": 1_700_000_000_123, "user": {"age": 2}}
    for x in (1.5, None)
]


def encode(event, schema=WRITER, schema_id=None):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, event)
    return (b"" if schema_id is None else b"\0" + schema_id.to_bytes(4)) + stream.getvalue()


def assert_reads_as(events, dicts):
    assert not events.rejects
    np.testing.assert_array_equal(events.rows.values, SCHEMA.encode(dicts).rows.values)

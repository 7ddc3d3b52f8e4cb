import json
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from threading import Thread

import fastavro
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcr.errors import InputError
from driftcr.io.decode import Decoder, DecoderUnavailableError
from driftcr.io.records import Reading
from tests.support.reading import nested_schema, reasons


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


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        reply = self.server.schemas.get(self.path)
        self.send_response(self.server.failure or (200 if reply else 404))
        self.end_headers()
        self.wfile.write(json.dumps(reply or {"error_code": 40403}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.failure = [], None
        server.schemas = {
            "/schemas/ids/1": {"schema": json.dumps(WRITER)},
            "/schemas/ids/2": {"schema": json.dumps(record("Event", x="double"))},
            "/schemas/ids/3": {"schema": "message Event {}", "schemaType": "PROTOBUF"},
            "/schemas/ids/4": {
                "schema": json.dumps(record("Event", **FIELDS, user="User")),
                "references": [{"name": "User", "subject": "a/user", "version": 2}],
            },
            "/subjects/a%2Fuser/versions/2": {"schema": json.dumps(USER)},
        }
        url = f"http://me:p%40ss@127.0.0.1:{server.server_port}"
        server.decoder = Decoder(SCHEMA, Reading(format="avro", schema_registry=url))
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def by_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("avro") / "event.avsc"
    path.write_text(json.dumps(WRITER))
    return Decoder(SCHEMA, Reading(format="avro", avro_schema=path), time="t")


@pytest.mark.parametrize("schema_id", [None, 7])
def test_a_schema_file_reads_bare_and_framed_records(by_file, schema_id):
    events = by_file.decode([encode(event, schema_id=schema_id) for event in EVENTS])
    assert_reads_as(events, EVENTS)
    assert events.times_us.tolist() == [1_700_000_000_123_000] * 2


@given(st.integers(0, 40), st.integers(0, 40), st.binary(max_size=12))
def test_damaged_records_never_raise(by_file, at, cut, noise):
    payload = encode(EVENTS[0])
    events = by_file.decode([payload[:at] + noise + payload[at + cut :], payload])
    assert events.kept[-1] == 1
    assert np.isfinite(events.rows.values).all()


def test_a_record_that_holds_itself_may_not_go_on_for_ever(tmp_path):
    link = record("Link", back=["null", "Event"])
    schema = record("Event", link=link, x="int") | {"namespace": "shop"}
    (tmp_path / "event.avsc").write_text(json.dumps(schema))
    decoder = Decoder(SCHEMA, Reading(format="avro", avro_schema=tmp_path / "event.avsc"))
    events = decoder.decode([b"\2" * depth + b"\0" * (depth + 2) for depth in (5, 100_000)])
    assert reasons(events) == [(1, "too_deep")]


def test_each_schema_is_fetched_once_with_the_login(registry):
    newer = encode({"x": 4.0}, record("Event", x="double"), 2)
    events = registry.decoder.decode([encode(EVENTS[0], schema_id=1), newer] * 3)
    assert_reads_as(events, [EVENTS[0], {"x": 4.0}] * 3)
    login = f"Basic {b64encode(b'me:p@ss').decode()}"
    assert registry.requests == [("/schemas/ids/1", login), ("/schemas/ids/2", login)]


def test_schemas_may_refer_to_others(registry):
    assert_reads_as(registry.decoder.decode([encode(EVENTS[0], schema_id=4)]), EVENTS[:1])


def test_unknown_and_foreign_schemas_reject_their_events(registry):
    payloads = [encode(EVENTS[0], schema_id=schema_id) for schema_id in (9, 9, 3, 2, None)]
    events = registry.decoder.decode(payloads)
    assert reasons(events) == list(enumerate(["unknown_schema"] * 3 + ["malformed"] * 2))
    assert "PROTOBUF" in events.rejects[2].detail
    assert len(registry.requests) == 3


@pytest.mark.parametrize(("status", "message"), [(503, "HTTP 503"), (401, "password")])
def test_an_outage_rejects_nothing(registry, status, message):
    payloads, registry.failure = [encode(EVENTS[0], schema_id=1)], status
    with pytest.raises(DecoderUnavailableError, match=message) as error:
        registry.decoder.decode(payloads)
    assert "p%40ss" not in str(error.value)
    registry.failure = None
    assert_reads_as(registry.decoder.decode(payloads), EVENTS[:1])


def test_a_wrong_address_is_refused_without_showing_its_password():
    with pytest.raises(InputError, match="percent-encoded") as error:
        Decoder(SCHEMA, Reading(format="avro", schema_registry="http://me:se/cret@127.0.0.1"))
    assert "cret" not in str(error.value)

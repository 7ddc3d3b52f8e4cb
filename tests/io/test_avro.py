import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcr.io.decode import Decoder
from driftcr.io.records import RecordOptions
from tests.support.avro import EVENTS, SCHEMA, WRITER, assert_reads_as, encode, record
from tests.support.reading import reasons


@pytest.fixture(scope="module")
def by_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("avro") / "event.avsc"
    path.write_text(json.dumps(WRITER))
    return Decoder(SCHEMA, RecordOptions(format="avro", avro_schema=path), time="t")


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
    decoder = Decoder(SCHEMA, RecordOptions(format="avro", avro_schema=tmp_path / "event.avsc"))
    events = decoder.decode([b"\2" * depth + b"\0" * (depth + 2) for depth in (5, 100_000)])
    assert reasons(events) == [(1, "too_deep")]


def read_with(tmp_path, schema, payloads, **named):
    (tmp_path / "event.avsc").write_text(json.dumps(schema))
    reading = RecordOptions(format="avro", avro_schema=tmp_path / "event.avsc")
    return Decoder(SCHEMA, reading, **named).decode(payloads)


def test_a_default_that_does_not_match_its_type_is_no_matter(tmp_path):
    schema = record("Event", x="double")
    schema["fields"][0]["default"] = None
    events = read_with(tmp_path, schema, [encode({"x": 4.0}, record("Event", x="double"))])
    assert_reads_as(events, [{"x": 4.0}])


@pytest.mark.parametrize(
    ("base", "logical", "bad"),
    [("string", "uuid", "n/a"), ("long", "timestamp-millis", 2**62), ("int", "date", -(2**31))],
)
def test_a_bad_logical_value_matters_only_if_its_field_is_used(tmp_path, base, logical, bad):
    payloads = [encode({"x": 4.0, "t": bad}, record("Event", x="double", t=base))]
    schema = record("Event", x="double", t={"type": base, "logicalType": logical})
    assert_reads_as(read_with(tmp_path, schema, payloads), [{"x": 4.0}])
    assert reasons(read_with(tmp_path, schema, payloads, time="t")) == [(0, "bad_time")]


def test_a_decimal_is_a_number(tmp_path):
    cents = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    payloads = [encode({"x": (150).to_bytes(2)}, record("Event", x="bytes"))]
    assert_reads_as(read_with(tmp_path, record("Event", x=cents), payloads), [{"x": 1.5}])

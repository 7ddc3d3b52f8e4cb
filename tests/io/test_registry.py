"""Avro, JSON and Protobuf behind a schema registry's header, with a stand-in for the registry."""

import json
import ssl
import struct
import threading
import uuid
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcr.config.load import load_config
from driftcr.config.wiring import record_options
from driftcr.errors import InputError
from driftcr.io.credentials import basic_login
from driftcr.io.decode import Decoder
from driftcr.io.payloads.parser import BadPayloadError, DecoderUnavailableError
from driftcr.io.payloads.protobuf import protobuf_reader
from driftcr.io.payloads.registry import Registry, RegistryLogin
from driftcr.io.records import RecordOptions
from tests.support.avro import EVENTS, FIELDS, SCHEMA, USER, WRITER, assert_reads_as, encode, record
from tests.support.commands import call_driftcr
from tests.support.daemon import run_driftcr, wait_for
from tests.support.reading import reasons
from tests.support.secure_broker import make_certificates
from tests.support.traffic import as_payloads, traffic
from tests.support.web import json_server

GUID = uuid.UUID(int=7)
SMALL = record("Small", x="double")
PROTO = """
syntax = "proto3";
package shop;
import "shop/user.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "confluent/type/variant.proto";
import "confluent/types/decimal.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
message First { double x = 1; }
message Second {
  message Event {
    enum Kind { a = 0; b = 1; }
    optional double x = 1 [(confluent.field_meta).doc = "The amount"];
    Kind kind = 2;
    repeated float v = 3;
    User user = 4;
    google.protobuf.Timestamp t = 5;
    google.protobuf.Int64Value big = 6;
    confluent.type.Decimal price = 7;
    map<string, User> others = 8;
    repeated Event parts = 9;
    google.type.Date day = 10;
  }
}
"""
USER_PROTO = 'syntax = "proto3"; package shop; message User { int64 age = 1; }'
# The path to Second.Event: two indexes, 1 and 0.
NESTED = b"\4\2\0"


def field(number, value):
    """Protobuf's wire format, for small numbers, doubles and short bytes."""
    if isinstance(value, float):
        return bytes([number << 3 | 1]) + struct.pack("<d", value)
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


MESSAGE = field(2, 1) + field(3, struct.pack("<3f", 1, 2, 3)) + field(4, field(1, 2))


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def refers(name, subject):
    return {"name": name, "subject": subject, "version": 2}


SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(WRITER)},
    "/schemas/ids/2": {"schema": json.dumps(SMALL)},
    "/schemas/ids/3": {"schema": "<schema/>", "schemaType": "XML"},
    "/schemas/ids/4": {
        "schema": json.dumps(record("Event", **FIELDS, user="User")),
        "references": [refers("User", "a/user")],
    },
    "/schemas/ids/5": {
        "schema": '["Event", "Small"]',
        "references": [refers("Event", "event"), refers("Small", "gone")],
    },
    "/schemas/ids/6": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/7": {
        "schema": PROTO,
        "schemaType": "PROTOBUF",
        "references": [refers("shop/user.proto", "user-proto")],
    },
    "/schemas/ids/8": {"schema": "message {", "schemaType": "PROTOBUF"},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(SMALL)},
    "/subjects/a%2Fuser/versions/2": {"schema": json.dumps(USER)},
    "/subjects/event/versions/2": {"schema": json.dumps(WRITER)},
    "/subjects/gone/versions/2?deleted=true": {"schema": json.dumps(SMALL)},
    "/subjects/user-proto/versions/2": {"schema": USER_PROTO, "schemaType": "PROTOBUF"},
}


def look_up(request):
    if request.path in SCHEMAS:
        return 200, SCHEMAS[request.path]
    return 404, {"error_code": 40403}


def decodes(parse, payload):
    with suppress(DecoderUnavailableError):
        return parse(payload)


@pytest.fixture
def registry():
    with json_server(lambda r: (server.failure, {}) if server.failure else look_up(r)) as server:
        server.failure = None
        url = server.url.replace("//", "//me:p%40ss@")
        server.decoder = Decoder(SCHEMA, RecordOptions(format="avro", schema_registry=url))
        yield server


def test_each_schema_is_fetched_once_with_the_login(registry):
    events = registry.decoder.decode(
        [encode(EVENTS[0], schema_id=1), encode({"x": 4.0}, SMALL, 2)] * 3
    )
    assert_reads_as(events, [EVENTS[0], {"x": 4.0}] * 3)
    asked = [(request.path, request.headers["Authorization"]) for request in registry.requests]
    assert asked == [(f"/schemas/ids/{n}", basic_login("me", "p@ss")) for n in (1, 2)]


def test_schemas_may_refer_to_others(registry):
    assert_reads_as(registry.decoder.decode([encode(EVENTS[0], schema_id=4)]), EVENTS[:1])


def test_a_union_of_references_of_which_one_is_soft_deleted(registry):
    payloads = [b"\0" + encode(EVENTS[0]), b"\2" + encode({"x": 4.0}, SMALL)]
    events = registry.decoder.decode([framed(5, payload) for payload in payloads])
    assert_reads_as(events, [EVENTS[0], {"x": 4.0}])


def test_unknown_and_foreign_schemas_reject_their_events(registry):
    ids = (9, 9, 3, 8, 2**31, 2**32 - 1, 2, None)
    events = registry.decoder.decode([encode(EVENTS[0], schema_id=n) for n in ids])
    assert reasons(events) == list(enumerate(["unknown_schema"] * 6 + ["malformed"] * 2))
    assert "not a valid Protobuf schema" in events.rejects[3].detail
    assert [request.path[-1] for request in registry.requests] == list("9382")


def test_a_topic_may_mix_all_three_formats(registry):
    payloads = [
        encode(EVENTS[0], schema_id=1),
        framed(6, json.dumps(EVENTS[0]).encode()),
        framed(7, NESTED + field(1, 1.5) + MESSAGE),
        framed(7, NESTED + MESSAGE),
        # Protobuf leaves a zero out, unless the field is optional.
        framed(7, b"\0"),
    ]
    assert_reads_as(registry.decoder.decode(payloads), [*[EVENTS[0]] * 2, *EVENTS, {"x": 0.0}])


@pytest.fixture(scope="module")
def read_proto():
    return protobuf_reader(PROTO, {"shop/user.proto": USER_PROTO})


def test_protobufs_own_types_become_plain_values(read_proto):
    price = field(7, field(1, b"\0\x96") + field(3, 2))
    others = field(8, field(1, b"k") + field(2, field(1, 3)))
    event = read_proto(
        NESTED + field(5, field(1, 100)) + field(6, b"") + price + others + field(9, b"")
    )
    assert event.pop("t").timestamp() == 100
    empty = {"kind": "a", "v": [], "others": {}, "parts": []}
    assert event == empty | {"big": 0, "price": 1.5, "others": {"k": {"age": 3}}, "parts": [empty]}


@given(st.integers(0, 40), st.integers(0, 40), st.binary(max_size=12))
def test_damaged_protobuf_is_rejected_or_read(read_proto, at, cut, noise):
    payload = NESTED + MESSAGE + field(5, field(1, 100)) + field(7, field(3, 2))
    try:
        assert isinstance(read_proto(payload[:at] + noise + payload[at + cut :]), dict)
    except BadPayloadError as error:
        assert error.args[0] == "malformed"  # noqa: PT017


def test_an_import_cannot_name_a_file_elsewhere(tmp_path):
    with pytest.raises(ValueError, match="cannot be a file"):
        protobuf_reader("", {str(tmp_path / "written.proto"): ""})
    assert not list(tmp_path.iterdir())


def test_json_behind_the_header_needs_no_registry():
    plain = [json.dumps(event).encode() for event in EVENTS]
    for payloads in [framed(7, p) for p in plain * 2], [*plain, *(framed(123, p) for p in plain)]:
        assert_reads_as(Decoder(SCHEMA).decode(payloads), EVENTS * 2)
    assert_reads_as(Decoder(SCHEMA).decode([plain[0].decode().encode("utf-16-be")]), EVENTS[:1])
    (reject,) = Decoder(SCHEMA).decode([encode(EVENTS[0], schema_id=1)]).rejects
    assert "--schema-registry" in reject.detail


def test_a_file_of_framed_json_gives_the_same_estimate(reference_file, tmp_path):
    payloads = as_payloads(traffic(200, 0.3)[0])
    (tmp_path / "plain.jsonl").write_bytes(b"\n".join(payloads))
    (tmp_path / "framed.jsonl").write_bytes(b"\n".join(framed(7, p) for p in payloads))
    plain, other = (
        call_driftcr("estimate", reference_file, tmp_path / f"{name}.jsonl", "--json").stdout
        for name in ("plain", "framed")
    )
    assert json.loads(plain) == json.loads(other)


def test_the_schemas_id_may_be_in_a_header(registry):
    parse = Registry(registry.url, RegistryLogin()).parse
    for named in b"\1" + GUID.bytes, framed(2, b""):
        assert parse(encode({"x": 4.0}, SMALL), [("__value_schema_id", named)]) == {"x": 4.0}
    assert parse(MESSAGE, [("__value_schema_id", framed(7, NESTED))])["user"] == {"age": 2}
    with pytest.raises(BadPayloadError, match="not a schema's id"):
        parse(b"", [("__value_schema_id", b"\1short")])


def test_the_daemon_reads_a_guid_from_a_header(broker, reference_file, client):
    schema = {"schema": json.dumps(record("Payment", amount="double"))}
    topic, producer = broker.create_topic(), broker.producer()
    for _ in range(5):
        headers = [("__value_schema_id", b"\1" + GUID.bytes)]
        producer.produce(topic, struct.pack("<d", 4), headers=headers)
    producer.flush()
    flags = ["--source", broker.url(topic), "--kafka-client", client, "--listen", "127.0.0.1:0"]
    with json_server(lambda _: (200, schema)) as server:
        flags += ["--schema-registry", server.url, "--exit-at-end"]
        assert "events=5" in run_driftcr("run", reference_file, *flags).stderr


@pytest.mark.parametrize(
    ("status", "message"), [(503, "HTTP 503"), (401, "password"), (404, "HTTP 404"), (200, "not a")]
)
def test_an_outage_rejects_nothing(registry, status, message):
    payloads, registry.failure = [encode(EVENTS[0], schema_id=1)], status
    with pytest.raises(DecoderUnavailableError, match=message) as error:
        registry.decoder.decode(payloads)
    assert "p%40ss" not in str(error.value)
    registry.failure = None
    assert_reads_as(wait_for(lambda: decodes(registry.decoder.decode, payloads)), EVENTS[:1])


def test_a_registry_that_hangs_is_waited_for_only_once():
    answering = threading.Event()

    def answer(request):
        return look_up(request) if server.requests[1:] and answering.wait(60) else (503, {})

    with json_server(answer) as server:
        parse, payload = Registry(server.url, RegistryLogin()).parse, encode({"x": 4.0}, SMALL, 2)
        for _ in range(3):
            with pytest.raises(DecoderUnavailableError, match="HTTP 503"):
                parse(payload)
        answering.set()
        assert wait_for(lambda: decodes(parse, payload)) == {"x": 4.0}
    assert len(server.requests) == 2


def test_the_topics_subject_and_the_clouds_headers_are_sent():
    in_context = {"/schemas/ids/1?subject=pay-value": (200, {"schema": json.dumps(SMALL)})}
    with json_server(lambda request: in_context.get(request.path) or look_up(request)) as server:
        flags = {"schema_registry": server.url, "schema_registry_headers": "target-sr-cluster=a"}
        options = record_options(load_config(flags, {}), "kafka://127.0.0.1:1/pay")
        events = Decoder(SCHEMA, options).decode([encode({"x": 4.0}, SMALL, n) for n in (1, 2)])
    assert_reads_as(events, [{"x": 4.0}] * 2)
    assert {request.headers["target-sr-cluster"] for request in server.requests} == {"a"}


def test_mutual_tls_and_a_token_that_is_renewed(tmp_path):
    make_certificates(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "keystore.pem")
    tls.load_verify_locations(tmp_path / "ca.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    ca, cert, token = (tmp_path / name for name in ("ca.pem", "keystore.pem", "token"))
    payload = encode({"x": 4.0}, SMALL, 2)
    with json_server(look_up, tls) as server:
        for login in RegistryLogin(cert=cert), RegistryLogin(ca=ca):
            with pytest.raises(DecoderUnavailableError):
                Registry(server.url, login).parse(payload)
        token.write_text("first\n")
        parse = Registry(server.url, RegistryLogin(ca, cert, token_file=token)).parse
        token.write_text("")
        with pytest.raises(DecoderUnavailableError, match="empty"):
            parse(payload)
        token.write_text("second\n")
        assert wait_for(lambda: decodes(parse, payload)) == {"x": 4.0}
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer second"]


def test_a_wrong_address_is_refused_without_showing_its_password():
    with pytest.raises(InputError, match="percent-encoded") as error:
        Decoder(SCHEMA, RecordOptions(format="avro", schema_registry="http://me:se/cret@127.0.0.1"))
    assert "cret" not in str(error.value)

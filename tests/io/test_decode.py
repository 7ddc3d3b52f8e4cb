import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftcr.data.limits import MAX_EVENT_BYTES, MAX_NESTING, MAX_SEGMENT_CHARS
from driftcr.errors import InputError
from driftcr.io.decode import REJECT_REASONS, Decoder
from driftcr.io.payloads.json_values import parse_all
from driftcr.io.records import RecordOptions
from tests.support.reading import event, nested_schema, reasons

SCHEMA = nested_schema()
NAMED = {"time": "t", "segment": "user.region", "label": "y"}
KEYS = st.sampled_from(
    ["x", "X", "kind", "user", "User", "age", "user.age", "region", "v", "t", "y", '"', "other"]
)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=5),
    st.sampled_from([10**400, 1e39, "NaN", "inf", "1", "a", "2024-01-01T00:00:00Z", "\ud800"]),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=4
)
VECTORS = st.lists(st.floats() | SCALARS, min_size=3, max_size=3)
CHANGES = st.dictionaries(KEYS, VALUES, max_size=2) | VECTORS.map(lambda v: {"v": v})
JSON = st.one_of(
    CHANGES.map(lambda changes: event(**{"t": 1} | changes)),
    (CHANGES | VALUES).map(lambda value: json.dumps(value).encode()),
)
DAMAGED = st.builds(
    lambda at, cut, noise: event(t=1)[:at] + noise + event(t=1)[at + cut :],
    st.integers(0, 70),
    st.integers(0, 3),
    st.binary(max_size=3) | st.sampled_from([b"NaN", b"1e999", b"\\", b"\xef\xbb\xbf"]),
)


def check_batches(batches, named):
    """Nothing raises, every record is accounted for, and the quick path reads as the plain one."""
    decoder, plain = Decoder(SCHEMA, **named), Decoder(SCHEMA, **named)
    for records in batches:
        events, expected = decoder.decode(records), plain.decode(parse_all(records))
        assert np.isfinite(events.rows.values).all()
        assert sorted([*events.kept, *dict(reasons(events))]) == list(range(len(records)))
        assert {reject.reason for reject in events.rejects} <= set(REJECT_REASONS)
        assert reasons(events) == reasons(expected)
        assert (events.segments, events.labels) == (expected.segments, expected.labels)
        np.testing.assert_array_equal(events.times_us, expected.times_us)
        np.testing.assert_array_equal(events.rows.values, expected.rows.values)
        np.testing.assert_array_equal(events.rows.missing, expected.rows.missing)
        "".join(name or "" for name in events.segments or ()).encode()


def batches_of(payloads):
    return st.lists(st.lists(payloads, max_size=4), min_size=1, max_size=3)


@settings(max_examples=200)
@given(batches_of(st.none() | st.binary() | DAMAGED), st.sampled_from([{}, NAMED]))
def test_arbitrary_bytes(batches, named):
    check_batches(batches, named)


@settings(max_examples=250)
@given(batches_of(JSON), st.sampled_from([{}, NAMED]))
def test_arbitrary_json(batches, named):
    check_batches(batches, named)


def test_a_long_batch_whose_shape_keeps_changing():
    changes = [{"x": None}, {"user": 3}, {"v": None}, {"v": [1]}, {"X": 2}, {"x": "2"}, {"new": 1}]
    records = [record for change in changes for record in [*[event()] * 1000, event(**change)]]
    check_batches([records, records], {})


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (None, "tombstone"),
        (b"", "malformed"),
        (event()[:-1], "malformed"),
        (event() + event(), "malformed"),
        (b"[1, 2]", "malformed"),
        (b"{}", "no_fields"),
        (b'{"user": {"name": 1}}', "no_fields"),
        (b'{"x": Infinity}', "not_finite"),
        (b'{"x": 1e999}', "not_finite"),
        (b'{"v": [1, 2, -Infinity]}', "not_finite"),
        (event(x="secret"), "wrong_type"),
        (event(v=[1, 2]), "wrong_type"),
        (event(pad="x" * MAX_EVENT_BYTES), "too_large"),
        (b'{"x": 1, "a": ' + b"[" * MAX_NESTING + b"]" * MAX_NESTING + b"}", "too_deep"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_event_costs_only_itself(payload, reason):
    events = Decoder(SCHEMA).decode([event(), payload, event()])
    assert reasons(events) == [(1, reason)]
    assert events.kept.tolist() == [0, 2]
    assert "secret" not in events.rejects[0].detail


def test_null_absent_empty_and_bare_nan_are_one_thing():
    gaps = [b'"x": null,', b"", b'"x": "",', b'"x": NaN,']
    rows = Decoder(SCHEMA).decode([b'{%s "kind": "NaNa"}' % gap for gap in gaps]).rows
    assert len(rows) == 4
    assert (rows.values == rows.values[0]).all()
    assert rows.missing.tolist() == [[False, True, True, True]] * 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_other_encodings(encoding):
    events = Decoder(SCHEMA, segment="s").decode(['{"x": 1, "s": "Zürich"}'.encode(encoding)])
    assert events.segments == ["Zürich"]


def test_a_registry_payload_read_as_json_says_so():
    (reject,) = Decoder(SCHEMA).decode([b"\0\0\0\0\x07\x02a"]).rejects
    assert "magic byte" in reject.detail


def test_times_segments_and_labels_line_up_with_the_rows():
    records = [
        event(t=1, s="eu", y="a"),
        event(t="soon"),
        event(t=3, s="x" * (MAX_SEGMENT_CHARS + 1)),
        event(t=4, y=0),
    ]
    events = Decoder(SCHEMA, time="t", segment="s", label="y").decode(records)
    assert reasons(events) == [(1, "bad_time"), (2, "bad_segment")]
    assert events.times_us.tolist() == [1_000_000, 4_000_000]
    assert (events.segments, events.labels) == (["eu", None], ["a", "0"])


def test_names_that_no_event_has_are_reported_until_one_does():
    decoder = Decoder(SCHEMA, segment="regoin")
    decoder.decode([b"junk"])
    assert (decoder.never_seen(), decoder.doubts()) == (None, [])
    decoder.decode([b'{"x": 1, "kind": null, "vec": [1, 2, 3], "region": "eu"}'])
    assert "'regoin'. Did you mean 'region'?" in decoder.never_seen()
    assert "No event has a value for 'kind', 'user.age', 'v'," in decoder.doubts()[0]
    assert "'vec'" in decoder.doubts()[0]
    decoder.decode([event(regoin="eu")])
    assert (decoder.never_seen(), decoder.doubts()) == (None, [])


@pytest.mark.parametrize(
    ("time", "likelier"), [(45356.5, "excel"), (20240305, "%Y%m%d"), (202403051200, "%Y%m%d%H%M")]
)
def test_dates_that_pass_for_epoch_numbers_are_doubted(time, likelier):
    guessing, told = Decoder(SCHEMA, time="t"), Decoder(SCHEMA, time="t", time_format=likelier)
    guessing.decode([event(t=time)])
    assert guessing.doubts()[0].endswith(f"--time-format {likelier}")
    (time_us,) = told.decode([event(t=time)]).times_us.astype("datetime64[us]")
    assert (str(time_us)[:10], told.doubts()) == ("2024-03-05", [])


def test_a_function_in_the_current_folder_decodes_payloads(tmp_path, monkeypatch):
    source = "def read(payload):\n    return {'x': float(payload)} if payload else None\n"
    (tmp_path / "my_payloads.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    events = Decoder(SCHEMA, RecordOptions(format="my_payloads:read")).decode(
        [b"1.5", b"secret", b"", None]
    )
    np.testing.assert_array_equal(events.rows.values, SCHEMA.encode([{"x": 1.5}]).rows.values)
    assert reasons(events) == [(1, "malformed"), (3, "tombstone")]
    assert events.skipped == 1
    assert events.rejects[0].detail == "my_payloads:read raised ValueError"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "jsno"}, "Did you mean 'json'"),
        ({"format": "no_such_module:read"}, "ModuleNotFoundError"),
        ({"format": "json:__name__"}, "not a function"),
        ({"format": "avro"}, "needs one of"),
        ({"avro_schema": "event.avsc"}, "need --format avro"),
        ({"format": "avro", "avro_schema": "no-such.avsc"}, "Cannot read the Avro schema"),
    ],
)
def test_a_wrong_format_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        Decoder(SCHEMA, RecordOptions(**options))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ({"double": 1.5}, "an object, as Avro's JSON writes a union"),
        ({"secret": 1}, "an object,"),
        ("secret", "text of 6 characters"),
        ([1, 2], "an array of 2"),
    ],
)
def test_a_wrong_value_is_told_by_its_kind(value, kind):
    (reject,) = Decoder(SCHEMA).decode([event(), event(x=value)]).rejects
    assert f"field 'x' holds {kind}" in reject.detail
    assert "secret" not in reject.detail


def test_a_category_whose_values_are_all_new_is_warned_of():
    familiar, strange = Decoder(SCHEMA), Decoder(SCHEMA)
    familiar.decode([event(kind="z")] * 300 + [event()])
    strange.decode([event(kind="z")] * 300)
    assert familiar.doubts() == []
    assert "No event has a value of 'kind' that the labelled rows had" in strange.doubts()[0]


def test_crossed_segments_keep_different_values_apart():
    pairs = [("a/b", "c"), ("a", "b/c"), ("a", None), (None, None), (7.0, True)]
    events = Decoder(SCHEMA, segment=["s", "t"]).decode([event(s=s, t=t) for s, t in pairs])
    assert events.segments == [r"a\/b/c", r"a/b\/c", "a/__missing__", None, "7/true"]

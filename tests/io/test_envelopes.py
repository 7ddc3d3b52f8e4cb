"""Events in envelopes give the same numbers as flat ones. The options are those of the docs."""

import json
import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import driftcr
from driftcr.data.limits import MAX_BATCH_EVENTS, MAX_NESTING
from driftcr.io.decode import REJECT_REASONS, Decoder
from driftcr.io.records import Condition, RecordOptions
from driftcr.io.source import Chunk
from tests.io.test_decode import DAMAGED, JSON, KEYS, SCHEMA, VALUES
from tests.support.envelopes import PAGE, RECIPES, as_kcat, recipe, wrapped
from tests.support.reading import event, reasons
from tests.support.traffic import START_S, as_lines, traffic

EVENTS, LABELS = traffic(600, 0.3, seed=3)


def decoder(unwrap=None, *where, lenient=False, **named):
    conditions = list(map(Condition.parse, where))
    return Decoder(SCHEMA, RecordOptions(unwrap=unwrap, where=conditions, lenient=lenient), **named)


@pytest.fixture
def estimate(call, reference_file, tmp_path):
    def run(records, *options, status=0):
        (tmp_path / "events.jsonl").write_text(as_lines(records))
        result = call("estimate", reference_file, "events.jsonl", "--json", *options, status=status)
        return result.stderr if status else json.loads(result.stdout)

    return run


@pytest.mark.parametrize("name", RECIPES)
def test_the_example_of_each_recipe_is_read(call, reference_file, tmp_path, name):
    example, options = recipe(name)
    (tmp_path / "events.jsonl").write_text(as_lines([example] * 100))
    result = call("replay", reference_file, "events.jsonl", "--json", *options)
    estimates = [json.loads(line) for line in result.stdout.splitlines()]
    assert estimates[-1]["events"] == (200 if name == "KServe" else 100)
    assert "left out" not in result.stderr


@pytest.mark.parametrize("kcat", [False, True])
@pytest.mark.parametrize("name", RECIPES)
def test_each_envelope_gives_the_numbers_of_the_flat_events(estimate, name, kcat):
    records, options = wrapped(name, EVENTS)
    assert estimate(as_kcat(records) if kcat else records, *options) == estimate(EVENTS)


@pytest.mark.parametrize("name", RECIPES)
def test_a_fit_on_envelopes_is_the_fit_on_flat_rows(call, tmp_path, name):
    rows = [event | {"y": label} for event, label in zip(EVENTS[:200], LABELS, strict=False)]
    records, options = wrapped(name, rows)
    (tmp_path / "rows.jsonl").write_text(as_lines(records))
    call("fit", "rows.jsonl", "--label", "y", "--method", "median", "-o", "a.ref", *options)
    flat = driftcr.fit(EVENTS[:200], LABELS[:200], method="median")
    assert driftcr.load(tmp_path / "a.ref").fingerprint == flat.fingerprint


def test_a_label_named_by_its_whole_path_is_no_field(call, tmp_path):
    rows = zip(EVENTS[:200], LABELS, strict=False)
    records = [
        {"after": e | {"y": y}, "db": "ab"[at % 2], "n": 1} for at, (e, y) in enumerate(rows)
    ]
    (tmp_path / "rows.jsonl").write_text(as_lines(records))
    options = ["--unwrap", "after", "--keep", "db", "--method", "median", "-o", "a.ref"]
    call("fit", "rows.jsonl", "--label", "after.y", *options)
    fields = driftcr.load(tmp_path / "a.ref").describe()["fields"]
    assert list(fields) == ["amount", "channel", "db", "speed"]


@pytest.mark.parametrize("kcat", [False, True])
@pytest.mark.parametrize("name", RECIPES)
def test_the_message_gives_the_option_to_add(estimate, name, kcat):
    records, options = wrapped(name, EVENTS[:20])
    records = as_kcat(records) if kcat else records
    wanted = " ".join(options if name == "Debezium" else options[:2])
    assert f"add {wanted}\n" in estimate(records, status=2)
    assert f"add {wanted}\n" in estimate(records, "--unwrap", "typo", status=2)


def test_a_change_log_without_a_filter_is_warned_of(call, reference_file, tmp_path):
    (tmp_path / "log.jsonl").write_text(as_lines(wrapped("Debezium", EVENTS)[0]))
    result = call("estimate", reference_file, "log.jsonl", "--unwrap", "after")
    assert "an update would count as a new event" in result.stderr


def test_a_filter_that_leaves_nothing_says_why(estimate):
    message = estimate(EVENTS, "--where", "chanel=shop", status=2)
    assert "Did you mean 'channel'" in message
    assert "600 events were skipped" in message


def test_the_function_of_the_docs_gives_batches_and_skips(estimate, tmp_path):
    (tmp_path / "capture.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
    lines = [",".join(map(str, event.values())) for event in EVENTS]
    requests = [
        {"endpointInput": {"data": "\n".join(lines[at : at + 3])}} for at in range(0, 600, 3)
    ]
    records = [{"captureData": request} for request in [{}, *requests]]
    assert estimate(records, "--format", "capture:decode") == estimate(EVENTS)


@pytest.mark.parametrize("path", [[], ["--unwrap", "payload"]])
@pytest.mark.parametrize("headers", [lambda kind: ["Kind", kind], lambda kind: {"kind": kind}])
def test_a_file_from_kcat_stands_in_for_keys_and_headers(estimate, path, headers):
    lines = as_kcat(EVENTS * 3)
    for at, line in enumerate(lines):
        line["headers"] = headers("refund" if at >= 1200 else "payment")
        line["key"] = json.dumps({"tenant": {"id": at // 600 % 2}})
    where = ["--where", "@header.kind=payment", "--where", "@key.tenant.id=0"]
    assert estimate(lines, *path, *where) == estimate(EVENTS)


def test_names_are_looked_up_in_the_event_and_then_outside_it():
    inner = [{"x": 1, "s": "own"}, {"x": 2}, {"x": 3}]
    records = [
        json.dumps({"s": "record", "p": {"s": "between", "e": inner[:2]}, "t": START_S}).encode(),
        json.dumps({"p": json.dumps({"s": "between", "e": inner[2]}), "t": START_S}).encode(),
    ]
    chunk = Chunk(records, [7, 8], keys=[b"k", None], headers=[[("h", b"1"), ("h", b"2")], None])
    events = decoder("p.e", time="t", segment=["s", "@key", "@header.h"]).decode(chunk)
    assert events.segments == ["own/k/2", "record/k/2", "between/__missing__/__missing__"]
    assert (events.kept.tolist(), set(events.times_us)) == ([0, 0, 1], {START_S * 10**6})


def test_what_is_skipped_is_not_rejected_and_what_is_broken_is_not_skipped():
    records = [
        b'{"op": "c", "after": {"x": 1}}',
        b'{"op": "d", "after": null}',
        None,
        b'{"op": "u", "after": "not JSON"}',
        b'{"op": "c", "after": "not JSON"}',
        b'{"op": "c", "after": null}',
        b'{"op": "c", "aft',
        b'{"op": "c", "after": [{"x": 1}, 5, {"x": "many"}, {"x": NaN}]}',
    ]
    events = decoder("after", "op=c").decode(records)
    assert (events.kept.tolist(), events.skipped) == ([0, 7, 7], 3)
    why = ["malformed", "no_fields", "malformed", "malformed", "wrong_type"]
    assert reasons(events) == list(zip([4, 5, 6, 7, 7], why, strict=True))


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("s=1", [0, 1, 2]),
        ("s=a, b", [3]),
        ("s!=a,1", [4, 5, 6, 7]),
        ("s=", [5, 6]),
        ("S = true", [0, 1, 2]),
    ],
)
def test_conditions_compare_values_as_categories(condition, kept):
    records = [*(event(s=s) for s in (1, "1.0", True, "a", "A", None)), event(), event(s=[1])]
    assert decoder(None, condition).decode(records).kept.tolist() == kept


@pytest.mark.parametrize("where", ["op", "=c", "amount>=5", "op==c"])
def test_a_condition_that_is_not_understood_is_refused(estimate, where):
    assert "expected FIELD=A,B" in estimate(EVENTS[:1], "--where", where, status=2)


def test_a_lenient_reading_takes_flat_records_too():
    records = [b'{"op": "c", "after": {"x": 1}}', b'{"x": 1}', b'{"op": "d", "after": null}']
    events = decoder("after", "op=c", lenient=True).decode(records)
    assert (events.kept.tolist(), events.rejects, events.skipped) == ([0, 1], [], 1)


def test_limits_hold_inside_text_and_batches():
    deep = "[" * 2 * MAX_NESTING + "]" * 2 * MAX_NESTING
    inside = [f'{{"x": 1, "a": {deep}}}', f'[{{"x": 1, "a": {deep}}}]', [f'{{"a": {deep}}}']]
    inside += [[{"x": 1}] * (MAX_BATCH_EVENTS + 1), *[[{"x": 1}] * MAX_BATCH_EVENTS] * 2]
    chunk = Chunk([json.dumps({"in": value}).encode() for value in inside], range(6))
    assert max(len(piece.rows) for piece in decoder("in").read(chunk)) == MAX_BATCH_EVENTS
    events = decoder("in").decode(chunk)
    assert reasons(events) == [(0, "too_deep"), (1, "too_deep"), (2, "too_deep"), (3, "too_large")]
    assert np.bincount(events.kept).tolist() == [0] * 4 + [MAX_BATCH_EVENTS] * 2


WRAPPERS = {
    "a": lambda payload: b'{"a": %s}' % payload,
    "a.b": lambda payload: b'{"n": 1, "a": {"b": [%s]}}' % payload,
    "b": lambda payload: json.dumps({"b": payload.decode()}).encode(),
    ".": lambda payload: b"[%s]" % payload,
}
OBJECTS = JSON.filter(lambda payload: payload.startswith(b"{"))


@settings(max_examples=120)
@given(st.sampled_from(list(WRAPPERS)), st.lists(st.lists(OBJECTS, max_size=4), max_size=3))
def test_any_object_reads_the_same_in_an_envelope(path, batches):
    inside, flat = (decoder(unwrap, time="t", segment="user.region") for unwrap in (path, None))
    for payloads in batches:
        events, expected = inside.decode(list(map(WRAPPERS[path], payloads))), flat.decode(payloads)
        assert (reasons(events), events.segments) == (reasons(expected), expected.segments)
        np.testing.assert_array_equal(events.rows.values, expected.rows.values)
        np.testing.assert_array_equal(events.times_us, expected.times_us)


ANYTHING = st.recursive(
    VALUES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "A", "b"]) | KEYS, inner, max_size=2)
        | inner.map(json.dumps)
    ),
    max_leaves=5,
)
RECORDS = st.one_of(
    ANYTHING.map(lambda value: json.dumps({"a": value}).encode()),
    ANYTHING.map(lambda value: json.dumps(value).encode()),
    DAMAGED.map(WRAPPERS["a"]),
    st.none() | st.binary(),
)


@settings(max_examples=200)
@given(
    st.sampled_from([*WRAPPERS, None]),
    st.sampled_from([[], ["kind!=a"], ["@key.x=1"], ["b=1", "@header.h!="]]),
    st.lists(st.lists(st.tuples(RECORDS, RECORDS), max_size=4), max_size=2),
    st.booleans(),
)
@example("a", ["b=1"], [[(b"", None), (b'"[]"', None), (b"[", None)]], False)
def test_no_record_stops_the_reading_or_harms_another(path, where, batches, lenient):
    def outcome(reader, pairs):
        keys = [key for _, key in pairs]
        headers = [[("h", key)] for key in keys]
        chunk = Chunk([value for value, _ in pairs], range(len(pairs)), keys=keys, headers=headers)
        events = reader.decode(chunk)
        assert np.isfinite(events.rows.values).all()
        assert {reject.reason for reject in events.rejects} <= set(REJECT_REASONS)
        assert all(isinstance(doubt, str) for doubt in reader.doubts())
        return events.rows.values.tolist(), [r.reason for r in events.rejects], events.skipped

    together = decoder(path, *where, lenient=lenient)
    for pairs in batches:
        alone = [outcome(decoder(path, *where, lenient=lenient), [pair]) for pair in pairs]
        rows, rejects, skipped = outcome(together, pairs)
        assert rows == [row for one in alone for row in one[0]]
        assert rejects == [reason for one in alone for reason in one[1]]
        assert skipped == sum(one[2] for one in alone)


@pytest.mark.parametrize("encoding", [None, "cp1252"])
@pytest.mark.parametrize("record", [b'{"a": %s}', b'[{"a": %s}]'])
def test_a_registrys_header_is_dropped_wherever_its_record_is_in_a_chunk(record, encoding):
    plain = record % event()
    framed = b"\0\0\0\0\xe9" + plain
    reader = Decoder(SCHEMA, RecordOptions(unwrap="a", encoding=encoding))
    for records in ([framed, plain, plain], [plain, plain, framed]):
        assert len(reader.decode(records).rows) == 3

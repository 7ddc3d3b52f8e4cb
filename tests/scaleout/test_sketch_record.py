import numpy as np
import pytest
from msgspec.structs import astuple

from driftcr.scaleout.sketch_record import SentIds, decode, encode
from driftcr.storage.container import DamagedError, pack, unpack
from driftcr.storage.formats import SKETCH_RECORD
from driftcr.storage.records import to_tree
from driftcr.stream.panes import PaneSums
from tests.support.sketches import header, sums, times

FULL = header(
    partition=1, start=40, end=143, quiet=True, caught_up_age_us=0, rejected={"malformed": 3}
)
NO_TIMES = times([])
IDS = SentIds(
    "0" * 16, np.arange(3), np.arange(3), ["eu"], np.zeros(3, "i4"), np.ones((3, 2), "f4")
)


def assert_same(ours, theirs):
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_a_heartbeat_is_one_small_record():
    (record,) = encode(FULL, PaneSums.empty(300), NO_TIMES)
    assert len(record) < 1000
    assert decode(record).header == FULL
    assert decode(record).sums.sums.shape == (0, 300)


@pytest.mark.parametrize(("width", "name"), [(300, "eu"), (20_000, "eu"), (4, "\U0001f4b3" * 250)])
def test_many_sums_are_cut_into_records_that_kafka_takes(width, name):
    whole = sums(range(500 if width < 1000 else 20), width, name=name)
    records = encode(FULL, whole, np.arange(100_000))
    assert len(records) > 1
    assert max(map(len, records)) < 990_000
    (*earlier, last), parts, samples, _ = zip(*map(astuple, map(decode, records)), strict=True)
    assert_same(PaneSums.join(parts), whole)
    assert last == FULL
    assert (sum(map(len, samples)), samples[-1][-1]) == (256, 99_999)
    assert all(one == header(partition=1, start=40, end=40) for one in earlier)


@pytest.mark.parametrize(
    "change",
    [
        {"counts": np.array([5, -5])},
        {"counts": np.array([5.0, 5.0])},
        {"panes": np.array([1])},
        {"sums": np.full((2, 4), np.nan)},
        {"sums": np.zeros(2)},
        {"segments": ["eu", 7]},
        {"segments": ["eu"]},
        {"times_us": None},
        {"header": {}},
        {"ids": to_tree(IDS) | {"names": []}},
        {"ids": to_tree(IDS) | {"keys": -IDS.keys}},
        {"ids": to_tree(IDS) | {"readings": IDS.readings[1:]}},
    ],
)
def test_a_record_that_no_worker_could_write_is_damaged(change):
    state = unpack(SKETCH_RECORD, encode(FULL, sums([1, 2], 4), NO_TIMES)[0], "it")
    (state["sums"] if change.keys() <= state["sums"].keys() else state).update(change)
    with pytest.raises(DamagedError, match="damaged sketch record"):
        decode(b"".join(pack(SKETCH_RECORD, state)))


def test_a_field_that_a_later_release_adds_is_ignored():
    state = unpack(SKETCH_RECORD, encode(FULL, sums([1], 4), NO_TIMES)[0], "it")
    state["header"]["worker"] = "a"
    assert decode(b"".join(pack(SKETCH_RECORD, state))).header == FULL


def test_ids_travel_ahead_of_the_record_that_moves_the_offset():
    first, last = map(decode, encode(FULL, sums([1], 4), NO_TIMES, [IDS]))
    assert (first.ids.keys.tolist(), first.header.end) == ([0, 1, 2], FULL.start)
    assert last.header == FULL

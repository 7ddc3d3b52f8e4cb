import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcr.storage.container import DamagedError, Format, NewerFormatError, pack, unpack

FORMAT = Format("sample", b"SMPL", version=1)
STATE = {
    "text": 'a"\n類\ud800',
    "numbers": [1, 0.1, None, True, 2**70],
    "nested": {"sums": np.arange(6.0).reshape(2, 3).T, "list": [np.array([True]), np.int64(3)]},
    "empty": np.zeros((0, 4), np.float32),
}
STORED = b"".join(pack(FORMAT, STATE))


def with_index(index):
    """A file with a right checksum around any index."""
    text = json.dumps(index).encode()
    content = b"DRIFTCR\0SMPL" + struct.pack("<IQ", 1, len(text)) + text
    return content + struct.pack("<I", zlib.crc32(content))


def test_a_state_comes_back_as_it_was():
    state = unpack(FORMAT, STORED, "file")
    np.testing.assert_equal(state, STATE)
    assert state["empty"].dtype == np.float32
    assert state["nested"]["sums"].flags.writeable


def test_every_truncation_is_noticed():
    for size in range(len(STORED)):
        with pytest.raises(DamagedError):
            unpack(FORMAT, STORED[:size], "file")


@given(st.integers(0, len(STORED) - 1), st.integers(1, 255))
def test_any_changed_byte_is_damage_and_not_a_newer_format(place, change):
    changed = bytearray(STORED)
    changed[place] ^= change
    with pytest.raises(DamagedError):
        unpack(FORMAT, bytes(changed), "file")


def test_a_newer_version_is_refused_with_both_versions():
    newer = b"".join(pack(Format("sample", b"SMPL", version=7), STATE))
    with pytest.raises(NewerFormatError, match=r"x\.bin .* version 7.* up to 1\. Upgrade"):
        unpack(FORMAT, newer, "x.bin")


def test_another_kind_of_file_is_named_as_such():
    with pytest.raises(DamagedError, match="is not a driftcr other"):
        unpack(Format("other", b"OTHR", version=1), STORED, "file")


@pytest.mark.parametrize(
    ("dtype", "shape", "message"),
    [
        ("<f8", [10**6, 10**6], "claims an array of 8,000,000,000,000 bytes"),
        ("<f8", [-1], "not one of numbers"),
        ("O", [0], "not one of numbers"),
        ("<f8", [0, 10**30], "damaged"),
    ],
)
def test_arrays_that_the_file_does_not_hold_are_never_made(dtype, shape, message):
    stored = with_index({"state": {"a": None}, "arrays": [[["a"], dtype, shape]]})
    with pytest.raises(DamagedError, match=message):
        unpack(FORMAT, stored, "file")


def test_objects_cannot_be_stored():
    with pytest.raises(TypeError, match="cannot store"):
        pack(FORMAT, {"a": np.array([object()])})

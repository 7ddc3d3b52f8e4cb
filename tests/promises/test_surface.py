"""A program written against a release keeps working. Never take a line out of a stored list."""

from pathlib import Path

import pytest

from tests.promises.surface import PARTS


@pytest.mark.parametrize("part", PARTS)
def test_every_released_name_still_exists(part):
    lists = Path(__file__).parent.glob("surface-*.txt")
    lines = [line.partition(": ") for file in lists for line in file.read_text().splitlines()]
    released = {name for kind, _, name in lines if kind == part}
    assert released
    assert released - set(PARTS[part]()) == set()

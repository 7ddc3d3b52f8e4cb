import gzip
import json
import os
import random
import shutil

import pandas as pd
import pytest

from driftcr.io import tail
from driftcr.io.tail import follow
from tests.support.reading import column_of


def lines(numbers):
    return "".join(f'{{"n": {n}, "é": 0}}\n' for n in numbers).encode()


def table(numbers):
    return ("Title\nn,note,b\n" + "".join(f'{n},"é\nx",0\n' for n in numbers)).encode()


FORMATS = {
    "json lines": lines(range(60)),
    "crlf": lines(range(60)).replace(b"\n", b"\r\n"),
    "bom": b"\xef\xbb\xbf" + lines(range(60)),
    "utf-16": lines(range(60)).decode().encode("utf-16"),
    "gzip": b"".join(gzip.compress(lines(range(n, n + 10))) for n in range(0, 60, 10)),
    "csv": table(range(60)),
    "json array": json.dumps([{"n": n} for n in range(60)], indent=1).encode(),
}


class Follower:
    """Follows a file, and restarts as the daemon does, from a position that went through JSON."""

    def __init__(self, path):
        self.path = path
        path.touch()
        self.source = follow(path)

    def append(self, data, path=None):
        with (path or self.path).open("ab") as file:
            file.write(data)

    def read(self):
        numbers = []
        while (chunks := self.source.poll(0)) or self.busy:
            numbers += column_of(chunks, "n")
        return numbers

    @property
    def busy(self):
        return self.source.status().up and not self.source.status().caught_up

    def restart(self, **options):
        position = json.loads(json.dumps(self.source.position()))
        self.source.close()
        self.source = follow(self.path, **options)
        self.source.seek(position)

    def rotate(self, suffix, age_s):
        rotated = self.path.rename(f"{self.path}{suffix}")
        moment = rotated.stat().st_mtime - age_s
        os.utime(rotated, (moment, moment))
        return rotated

    @property
    def incidents(self):
        return self.source.status().incidents


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(tail, "_ROTATION_GRACE_S", 0)
    follower = Follower(tmp_path / "events")
    yield follower
    follower.source.close()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", FORMATS)
def test_each_event_counts_once_through_torn_writes_and_restarts(log, kind, seed):
    rng, rest, seen = random.Random(seed), FORMATS[kind], []
    while rest:
        size = rng.choice([1, 2, 7, 40])
        log.append(rest[:size])
        rest = rest[size:]
        if rng.random() < 0.3:
            log.restart()
        if rng.random() < 0.8:
            seen += log.read()
    assert seen + log.read() == list(range(60))
    assert log.incidents == {}


def test_line_numbers_go_on_after_a_restart(log):
    log.append(lines([0]) + b"\n" + lines([1]))
    log.read()
    log.restart()
    log.append(lines([2]))
    assert list(log.source.poll(0)[0].places) == [4]


def test_stopping_at_the_end_leaves_half_a_line_for_the_next_start(log):
    log.append(lines([0]) + b'{"n": 1')
    log.restart(to_end=True)
    assert (log.read(), log.source.status().ended) == ([0], True)
    log.append(b"0}")
    log.restart(to_end=True)
    assert (log.read(), log.source.status().ended) == ([10], True)


@pytest.mark.parametrize("write", [lines, table])
@pytest.mark.parametrize("down", [False, True])
def test_rotation_loses_nothing(log, write, down):
    log.append(write([0, 1, 2])[: len(write([0, 1]))])
    assert log.read() == [0, 1]
    log.append(write([0, 1, 2])[len(write([0, 1])) :])
    log.rotate(".2", age_s=20)
    log.append(write([3, 4]))
    log.rotate(".1", age_s=10)
    log.append(write([5, 6]))
    if down:
        log.restart()
    assert log.read() == [2, 3, 4, 5, 6]
    assert log.incidents == {"file_rotated": 2}


@pytest.mark.parametrize("down", [False, True])
def test_a_new_file_that_starts_like_the_rotated_one_is_new(log, down):
    log.append(lines([0]))
    log.read()
    log.rotate(".1", age_s=10)
    log.append(lines([0, 1]))
    if down:
        log.restart()
    assert log.read() == [0, 1]


def test_the_old_file_is_read_until_the_writer_moves_on(log):
    log.append(lines([0]))
    old = log.rotate(".1", age_s=0)
    assert log.read() == [0]
    log.path.touch()
    assert log.read() == []
    log.append(lines([1]), old)
    log.append(lines([2]))
    assert log.read() == [1, 2]


@pytest.mark.parametrize("down", [False, True])
def test_copy_and_truncate_loses_nothing(log, down):
    log.append(lines([0]))
    log.read()
    log.append(lines([1]))
    shutil.copy(log.path, f"{log.path}.1")
    log.path.write_bytes(lines([2, 3, 4]))
    if down:
        log.restart()
    assert log.read() == [1, 2, 3, 4]


@pytest.mark.parametrize("after", [[7], [7, 8, 9]])
def test_truncation_starts_again_and_says_so(log, caplog, after):
    log.append(lines([0, 1]))
    log.read()
    log.path.write_bytes(lines(after))
    assert log.read() == after
    assert log.incidents == {"file_truncated": 1}
    assert "from the start" in caplog.text


def test_half_a_line_that_is_taken_back(log):
    log.append(lines([0]) + b'{"n": 1')
    log.read()
    log.path.write_bytes(lines([0, 22]))
    assert log.read() == [22]


def test_a_file_that_was_moved_to_a_new_disk_goes_on_where_it_was(log):
    log.append(lines([0]))
    log.read()
    log.path.with_name("copy").write_bytes(lines([0, 1]))
    log.path.with_name("copy").replace(log.path)
    log.restart()
    assert (log.read(), log.incidents) == ([1], {})


def test_a_file_that_is_replaced_by_a_longer_copy_goes_on_where_it_was(log):
    log.append(lines([0]))
    log.read()
    log.path.with_name("copy").write_bytes(lines([0, 1]))
    log.path.with_name("copy").replace(log.path)
    assert log.read() == [1]


def test_parquet_is_not_read_twice(log):
    pd.DataFrame({"n": range(9000)}).to_parquet(log.path)
    log.restart(to_end=True)
    first = column_of(log.source.poll(0), "n")
    log.restart(to_end=True)
    assert 0 < len(first) < 9000
    assert first + log.read() == list(range(9000))

import errno
import os
from pathlib import Path

import pytest
from msgspec import structs

from driftcr.daemon.state_folder import StateFolder
from driftcr.errors import InputError
from driftcr.storage.container import Format, NewerFormatError, pack
from driftcr.storage.formats import CHECKPOINT


def numbered(number):
    sample = StateFolder(Path(__file__).parents[1] / "formats/version-1").read()
    return structs.replace(sample, saved_s=number)


@pytest.fixture
def folder(tmp_path):
    with StateFolder(tmp_path / "state").locked() as locked:
        locked.save(numbered(1))
        locked.save(numbered(2))
        yield locked


def truncate(file):
    file.write_bytes(file.read_bytes()[:-9])


def test_a_first_start_has_no_checkpoint_and_no_incident(tmp_path):
    with StateFolder(tmp_path / "new" / "state").locked() as folder:
        assert folder.recover() is None
        assert not any(folder.incidents.values())


def test_the_newest_checkpoint_is_used(folder):
    assert folder.recover().saved_s == folder.read().saved_s == 2


def test_a_damaged_checkpoint_is_kept_and_the_previous_one_used_loudly(folder, caplog):
    truncate(folder.path / "checkpoint")
    assert folder.recover().saved_s == 1
    assert "truncated or damaged" in caplog.text
    assert folder.incidents["checkpoint_damaged"] == 1
    assert (folder.path / "checkpoint.damaged").exists()

    folder.save(numbered(3))
    truncate(folder.path / "checkpoint")
    assert folder.recover().saved_s == 1


def test_a_checkpoint_that_lacks_a_part_is_damaged_and_the_part_named(folder, caplog):
    (folder.path / "checkpoint").write_bytes(b"".join(pack(CHECKPOINT, {"saved_s": 3})))
    assert folder.recover().saved_s == 1
    assert "missing required field `loop`" in caplog.text


def test_losing_both_checkpoints_is_loud_and_deletes_neither(folder, caplog):
    (folder.path / "checkpoint").write_bytes(b"")
    truncate(folder.path / "checkpoint.previous")
    assert folder.recover() is None
    assert "No whole checkpoint is left" in caplog.text
    assert folder.incidents["checkpoint_lost"] == 1
    assert len(list(folder.path.glob("*.damaged"))) == 2


def test_reading_changes_nothing(folder):
    truncate(folder.path / "checkpoint")
    before = sorted(folder.path.iterdir())
    assert StateFolder(folder.path).read().saved_s == 1
    assert sorted(folder.path.iterdir()) == before


def test_a_newer_checkpoint_is_refused_and_left_alone(folder):
    newer = b"".join(pack(Format("checkpoint", b"CKPT", version=4), {}))
    (folder.path / "checkpoint").write_bytes(newer)
    with pytest.raises(NewerFormatError, match="Upgrade driftcr"):
        folder.recover()
    assert (folder.path / "checkpoint").read_bytes() == newer


def test_a_second_holder_is_refused(folder):
    with pytest.raises(InputError, match="another driftcr"), StateFolder(folder.path).locked():
        pass


@pytest.mark.parametrize(
    ("owner", "name", "failing_call", "survivor"),
    [
        pytest.param(os, "fsync", 1, 2, id="sync the file"),
        pytest.param(Path, "replace", 1, 2, id="keep the previous"),
        pytest.param(Path, "replace", 2, 2, id="rename"),
        pytest.param(os, "fsync", 2, 3, id="sync the folder"),
    ],
)
def test_a_save_that_fails_at_any_step_leaves_a_whole_checkpoint(
    folder, monkeypatch, owner, name, failing_call, survivor
):
    real, calls = getattr(owner, name), []

    def failing(*args):
        calls.append(args)
        if len(calls) == failing_call:
            raise OSError(errno.EIO, "Input/output error")
        return real(*args)

    monkeypatch.setattr(owner, name, failing)
    with pytest.raises(OSError, match="Input/output"):
        folder.save(numbered(3))
    assert folder.recover().saved_s == survivor
    assert not list(folder.path.glob(".*"))


def test_a_request_stays_until_it_has_been_dealt_with(folder):
    StateFolder(folder.path).request_rebaseline("../eu\n")
    assert next(folder.rebaseline_requests()) == ("../eu\n", None)
    assert list(folder.rebaseline_requests()) == [("../eu\n", None)]
    assert list(folder.rebaseline_requests()) == []


def test_a_request_to_a_folder_without_a_daemon_is_refused(tmp_path):
    with pytest.raises(InputError, match="not the --state folder"):
        StateFolder(tmp_path).request_rebaseline(None)


def test_a_request_that_cannot_be_removed_is_served_once(folder, monkeypatch, caplog):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    folder.request_rebaseline("eu")
    monkeypatch.setattr("os.unlink", read_only)
    assert [len(list(folder.rebaseline_requests())) for _ in range(2)] == [1, 0]
    assert "Read-only file system" in caplog.text

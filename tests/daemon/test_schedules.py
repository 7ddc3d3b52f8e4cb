"""Every event and label is counted once, or an incident names it. `benchmarks` runs many more."""

import pytest

from driftcr.daemon.id_store import IdStore
from driftcr.io.rotations import Ledger
from tests.support.daemon_model import play


@pytest.mark.parametrize("seed", range(30))
def test_a_random_schedule_loses_nothing_in_silence(tmp_path, seed):
    faults, story = play(seed, tmp_path)
    assert not faults, story


@pytest.mark.parametrize(("owner", "method"), [(IdStore, "succeed"), (Ledger, "remember")])
def test_the_schedules_notice_a_daemon_that_forgets(tmp_path_factory, monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *_: None)
    assert any(play(seed, tmp_path_factory.mktemp("schedule"))[0] for seed in range(30))

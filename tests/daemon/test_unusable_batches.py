"""In thin traffic a batch is often one record, so it may hold no usable event at all."""

import pytest

from driftcr.config.load import load_config
from driftcr.config.plan import MonitorPlan
from driftcr.daemon.clock import Clock
from tests.support.traffic import as_lines, traffic


class Hurried(Clock):
    """Whatever is done every few seconds is due at each turn."""

    now_s = 0.0

    def steady_s(self):
        self.now_s += 2
        return self.now_s


@pytest.mark.parametrize("pane", ["10", "10s"])
@pytest.mark.parametrize("options", [{"examples": "3"}, {"labels": "labels.jsonl"}], ids=str)
def test_the_daemon_goes_on_after_one(reference_file, tmp_path, monkeypatch, options, pane):
    monkeypatch.chdir(tmp_path)
    events, classes = traffic(2, 0.5)
    label = {"label": str(classes[0])}
    turns = [
        ("", as_lines([label | {"id": "early"}])),
        ("{not JSON\n", as_lines([label | {"id": "a"}])),
        (as_lines(events[:1]), as_lines([label | {"id": "b"}])),
        (as_lines([events[1] | {"id": "early"}]), ""),
    ]
    files = tmp_path / "events.jsonl", tmp_path / "labels.jsonl"
    for file in files:
        file.touch()
    flags = {"reference": str(reference_file), "source": "events.jsonl", "id": "id", "pane": pane}
    with MonitorPlan(load_config(flags | options, {}), Hurried()).open() as daemon:
        for texts in turns:
            for file, text in zip(files, texts, strict=True):
                with file.open("a") as stream:
                    stream.write(text)
            daemon.turn()
        daemon.finish(at_end=False)
    snapshot = daemon.snapshot()
    assert (snapshot.stream.events, snapshot.health.rejected["malformed"]) == (2, 1)
    if "labels" in options:
        assert snapshot.stream.labels.outcomes["learned"] == 1

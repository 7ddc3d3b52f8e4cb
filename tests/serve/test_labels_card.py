"""What the page says of late labels, in a real browser."""

from dataclasses import replace

import pytest

from driftcr.daemon.recorder import Recorder
from tests.serve.test_page import Shown, browser
from tests.support.browser import Tab
from tests.support.snapshots import AWKWARD, NOW, with_labels

__all__ = ["browser"]


def test_the_card_and_the_chart_show_the_truth(browser):
    shown = Shown(points=900)
    shown.snapshot = with_labels(shown.snapshot)
    Recorder(shown.history).note_truth(shown.snapshot.settings, shown.snapshot.stream)
    points = shown.history.past().series["__all__"]
    ages_s = NOW.timestamp() - points["time"] / 1e6
    labelled = (ages_s >= 45 * 60) & (ages_s <= 120 * 60)
    assert ((points["truth"][:, 0] > 0.29) == labelled).all()
    with shown.serve() as server, Tab(browser, server.url) as tab:
        card = " ".join(tab.text("#labels").split())
        assert "off by 1.2 pts (25.0 pts without labels)" in card
        assert "30 min" in card
        tab.wait_for_charts()
        assert 0.3 in tab.traces("class-0")["true"]


@pytest.mark.parametrize(
    ("audit", "new_classes", "words"),
    [
        ({"selective": 9}, {}, "not a fair sample"),
        ({"periods": 20, "coverage": 0.2, "error": 0.1}, {}, "contradict past estimates"),
        ({}, {AWKWARD: 2000, "refund": 3000}, "Labels name 'refund', but"),
        ({"new_share": 0.05, "truth": {"fraud": [0.0] * 6}}, {"scam": 3000}, "was renamed"),
    ],
)
def test_trouble_with_labels_is_on_the_first_screen(browser, audit, new_classes, words):
    shown = Shown()
    shot = with_labels(shown.snapshot, **audit)
    labels = replace(shot.stream.labels, new_classes=new_classes)
    read = {"valid": 200, "new_class": 3 * bool(new_classes)}
    health = replace(shot.health, labels=replace(shot.health.labels, read=read))
    shot = replace(shot, health=health)
    shown.snapshot = replace(shot, stream=replace(shot.stream, labels=labels))
    with shown.serve() as server, Tab(browser, server.url) as tab:
        assert words in tab.text("#status")

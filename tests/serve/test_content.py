"""What the page chooses to show, without a browser."""

from datetime import timedelta

from driftcr.serve.content import MAX_CHARTS, build_content
from driftcr.serve.history import History
from driftcr.stream.view import WHOLE_STREAM, Alarm
from tests.support.snapshots import NOW, SHIFTED, USUAL, estimate, record, scene, segment, snapshot


def content_of(shown, changes=(), alarms=()):
    """`changes` has, for each past estimate, how it differs from the usual one."""
    times = (NOW - timedelta(minutes=len(changes) - n) for n in range(len(changes)))
    estimates = [estimate(time=time, **change) for time, change in zip(times, changes, strict=True)]
    history = record(History(report=True), shown, estimates, alarms)
    return build_content(scene(shown, history, now_s=None), str)


def alarm(minutes_ago, firing, kind="shift"):
    name, time = "fraud" if kind == "shift" else None, NOW - timedelta(minutes=minutes_ago)
    return Alarm(kind, firing, name, WHOLE_STREAM, time, 0.05, 0.2, 0.19, 0.21)


def test_neither_a_nearly_empty_window_nor_a_spell_of_misfit_flattens_a_chart():
    first = {"ratios": {"fraud": 0.6, "honest": 0.4}, "events": 30}
    wide = {"lower": dict.fromkeys(USUAL, 0), "upper": dict.fromkeys(USUAL, 1)}
    content = content_of(snapshot(), [first, {}, {}, wide, {}, {"ratios": SHIFTED}])
    low, high = content.data["charts"]["class-0"]["limits"]
    assert 0 <= low < 0.04
    assert 0.21 < high < 0.3


def test_the_field_behind_a_past_misfit_is_still_named():
    broken = {"trusted": False, "misfit": 90.0, "field_shift": {"amount": 1, "country": 40}}
    alarms = [alarm(2, True, "misfit"), alarm(1, False, "misfit")]
    html = content_of(snapshot(), [{}, broken, {}], alarms).html
    assert "<b><bdi>country</bdi></b>: moved most" in html
    assert "None has moved more than the mix explains" in html


def test_classes_past_the_limit_on_charts_are_listed_and_one_in_alarm_keeps_its_chart():
    mix = {f"c{number}": 0.01 for number in range(MAX_CHARTS + 9)}
    last = list(mix)[-1]
    html = content_of(snapshot(segment(ratios=mix, usual=mix, shift_alarms={last: True}))).html
    assert (html.count("<h3"), html.count(f"<h3><bdi>{last}<")) == (MAX_CHARTS, 1)
    assert all(f"<bdi>{name}</bdi>" in html for name in mix)


def test_a_report_lists_every_alarm_and_counts_its_rows():
    alarms = [alarm(2000 - n, n % 2 == 0) for n in range(1000)]
    content = content_of(snapshot(segment(shift_alarms={"fraud": True})), alarms=alarms)
    assert content.title.startswith("501 alarms in ")
    assert content.html.count("Shift of <b>") == 501
    assert "Alarms: 1 firing, 500 ended" in content.html

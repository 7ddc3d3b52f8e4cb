import math
import re
from dataclasses import replace
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from driftcr.serve.metrics import render_metrics
from tests.support.prometheus import promtool
from tests.support.snapshots import AWKWARD, SHIFTED, empty_segment, estimate, segment, snapshot

GOLDEN = Path(__file__).with_name("scrape.prom")


def samples(*shown):
    families = text_string_to_metric_families(render_metrics(*shown).decode())
    return [sample for family in families for sample in family.samples]


def test_a_scrape_is_the_golden_one_and_passes_promtool():
    scrape = render_metrics(snapshot(segment(), segment("eu", SHIFTED), empty_segment("new")))
    promtool("check", "metrics", stdin=scrape)
    lines = [line for line in scrape.decode().splitlines(True) if "process_" not in line]
    assert re.sub(r'(python|version)="[^"]+"', r'\1="X"', "".join(lines)) == GOLDEN.read_text()


def test_a_snapshot_with_the_same_segments_has_its_own_counts():
    def values(shown):
        found = {s.name: s.value for s in samples(shown)}
        return found["driftcr_events_total"], found["driftcr_class_ratio"]

    first = snapshot()
    events, ratio = values(first)
    later = replace(first, stream=replace(first.stream, events=events + 5))
    assert values(later) == (events + 5, ratio)
    assert values(snapshot(segment("__all__", SHIFTED)))[1] != ratio


def test_many_monitors_make_one_valid_scrape():
    monitors = [snapshot(name="a"), snapshot(empty_segment(), name="b", timed=False)]
    promtool("check", "metrics", stdin=render_metrics(*monitors))

    def series(*shown):
        return sorted(str(s) for s in samples(*shown) if s.name.startswith("driftcr_"))

    assert series(*monitors) == sorted(series(monitors[0]) + series(monitors[1]))
    assert [s.labels for s in samples(*monitors) if s.name == "process_open_fds"] in ([{}], [])


def test_every_series_names_its_monitor():
    assert {sample.labels["monitor"] for sample in samples(snapshot())} == {"payments"}


def test_what_is_not_defined_is_absent():
    unknown = dict.fromkeys(
        ["topic", "last_event_s", "last_estimate_s", "last_checkpoint_s", "checkpoint_every_s"]
    ) | {"results_lag_s": None}
    names = {sample.name for sample in samples(snapshot(empty_segment(), **unknown))}
    assert {"driftcr_window_events", "driftcr_warming_up", "driftcr_events_total"} <= names
    assert not [n for n in names if re.search("class|alarm|misfit|trust|last_|checkpoint|lag", n)]


def test_a_value_that_is_not_finite_is_absent():
    broken = estimate(
        {"fraud": math.nan, "honest": 0.5}, misfit=math.inf, field_shift={"amount": math.nan}
    )
    found = samples(snapshot(segment(estimate=broken)))
    assert all(math.isfinite(sample.value) for sample in found)
    assert [s.labels["class"] for s in found if s.name == "driftcr_class_ratio"] == ["honest"]


def test_users_text_stays_text():
    mix = {AWKWARD: 0.5, "half a pair \ud800": 0.5}
    whole = segment(ratios=mix, usual=mix, estimate=estimate(mix, field_shift={AWKWARD: 1}))
    shown = snapshot(whole, segment(AWKWARD, mix, mix), name=AWKWARD)
    promtool("check", "metrics", stdin=render_metrics(shown))
    labels = {pair for sample in samples(shown) for pair in sample.labels.items()}
    assert {(name, AWKWARD) for name in ("monitor", "segment", "class", "field")} <= labels
    assert ("class", r"half a pair \ud800") in labels


def test_the_clock_decides_which_pace_is_exported():
    def pace(timed):
        names = "driftcr_estimate_delay_seconds", "driftcr_pane_events"
        return {s.name: s.value for s in samples(snapshot(timed=timed)) if s.name in names}

    assert pace(True) == {"driftcr_estimate_delay_seconds": 40}
    assert pace(False) == {"driftcr_pane_events": 100}

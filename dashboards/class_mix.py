"""The dashboard for the class mix: has it moved, where, and can the numbers be believed."""

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.dashboard import VariableOption

from dashboards.figures import classifier_panels, total_panels
from dashboards.labels import audit_panels
from dashboards.panels import (
    Panel,
    add_row,
    banded,
    board,
    graph,
    number,
    ranking,
    several,
    state,
    style,
    timeline,
    variable,
)

MONITOR = '{monitor="$monitor"}'
SEGMENT = '{monitor="$monitor", segment=~"$segment"}'
LIMIT = '{monitor="$monitor", class=~"$class"}'
CLASS = '{monitor="$monitor", segment=~"$segment", class=~"$class"}'
EVERY_SEGMENT = '{monitor="$monitor", class=~"$class"}'
ALARM = (("quiet", "green"), ("firing", "red"))
TRUST = (("not trusted", "orange"), ("trusted", "green"))


def build() -> Dashboard:
    mix = board("driftcr-class-mix", "driftcr: class mix", "Class shares, alarms and trust.")
    # Grafana escapes a quote in a single value, as in Côte d'Ivoire, so that it matches nothing.
    segment = variable("segment", f"driftcr_window_events{MONITOR}").multi(True)
    mix.with_variable(segment.current(VariableOption(text="__all__", value="__all__")))
    mix.with_variable(several("class", f"driftcr_class_ratio{MONITOR}"))
    add_row(mix, "Now", _now(), each="segment")
    add_row(mix, "Class shares", [_shares()], each="segment")
    add_row(mix, "Alarms", _alarms(), each="segment")
    add_row(mix, "Trust", _trust(), each="segment")
    add_row(mix, "Fields of the whole stream", _fields())
    add_row(mix, "Segments", _segments())
    add_row(mix, "Counts and amounts", total_panels(), each="segment")
    add_row(mix, "Classifier", classifier_panels(), each="segment")
    add_row(mix, "Late labels", audit_panels(), each="segment")
    return mix


def _now() -> list[Panel]:
    return [
        state(
            "Shift alarm",
            "Fires while a class's share is away from its baseline by more than the tolerance.",
            f"max(driftcr_shift_alarm{SEGMENT})",
            ALARM,
        ).no_value("not armed"),
        state(
            "Misfit alarm",
            "Fires while events fit the reference much worse than they did in the warm-up.",
            f"max(driftcr_misfit_alarm{SEGMENT})",
            ALARM,
        ).no_value("not armed"),
        state(
            "Estimate",
            "Not trusted when drift or rejected events put the shares in doubt.",
            f"min(driftcr_estimate_trusted{SEGMENT})",
            TRUST,
        ).no_value("none yet"),
        state(
            "Warm-up",
            "Alarms wait for the end of the warm-up. Shares are estimated all the same.",
            f"max(driftcr_warming_up{SEGMENT})",
            (("over", "green"), ("warming up", "blue")),
        ),
        number(
            "Window events",
            "What each estimate rests on. Fewer events give wider intervals.",
            "short",
            f"max(driftcr_window_events{SEGMENT})",
        ),
        number(
            "Visible move",
            "The smallest that one window of the whole stream shows, in the hardest chosen class. "
            "Smaller moves need a longer window or a smaller tolerance.",
            "percentunit",
            f"max(driftcr_detectable_shift_ratio{EVERY_SEGMENT})",
        ).decimals(1),
    ]


def _shares() -> Panel:
    panel = banded(
        "$class",
        "The class's estimated share of the window, its 95% interval, baseline and limits.",
        "percentunit",
        {
            "upper": f"max(driftcr_class_ratio_upper{CLASS})",
            "lower": f"max(driftcr_class_ratio_lower{CLASS})",
            "baseline": f"max(driftcr_baseline_ratio{CLASS})",
            "estimate": f"max(driftcr_class_ratio{CLASS})",
            "{{limit}}": f"max by (limit) (driftcr_limit_ratio{LIMIT})",
        },
    )
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [6, 6]}}
    style(panel, "baseline", {"color": {"mode": "fixed", "fixedColor": "text"}, **dashed})
    return panel.repeat("class").repeat_direction("h").max_per_row(3).span(24)


def _alarms() -> list[Panel]:
    lanes = {
        "shift of {{class}}": f"max by (class) (driftcr_shift_alarm{CLASS})",
        "limit {{limit}}": f"max by (limit) (driftcr_limit_alarm{SEGMENT})",
        "misfit": f"max(driftcr_misfit_alarm{SEGMENT})",
        "quality": f"max(driftcr_quality_alarm{SEGMENT})",
        "unknown": f"max(driftcr_unknown_alarm{SEGMENT})",
    }
    description = "When each alarm was firing. A gap is a warm-up, or a daemon that was down."
    return [timeline("Alarm timeline", description, lanes, ALARM).height(8)]


def _trust() -> list[Panel]:
    return [
        graph(
            "Misfit",
            "About 1 while only the mix changes. Above that, the intervals are widened.",
            "short",
            {"misfit": f"max(driftcr_misfit{SEGMENT})"},
        ).min(0),
        graph(
            "Events of no known class",
            "The share that resembles none of the labelled classes. "
            "A new class counts as far as it lies apart from them.",
            "percentunit",
            {"unknown": f"max(driftcr_unknown_ratio{SEGMENT})"},
        )
        .min(0)
        .axis_soft_max(0.05),
        timeline(
            "Trust over time",
            "When the shares could be taken at face value.",
            {"estimate": f"min(driftcr_estimate_trusted{SEGMENT})"},
            TRUST,
        ).height(4),
    ]


def _fields() -> list[Panel]:
    return [
        ranking(
            "Fields that moved",
            "How far each field is from what the estimated mix predicts for it. "
            "Under about 4 is chance. One that stands out may be broken upstream.",
            "short",
            {"{{field}}": f"sort_desc(topk(10, max by (field) (driftcr_field_shift{MONITOR})))"},
            full=20,
            orange=4,
        ),
        graph(
            "Missing values",
            "The share of events without a value, for the ten fields that lack one most.",
            "percentunit",
            {"{{field}}": f"topk(10, max by (field) (driftcr_field_missing_ratio{MONITOR}))"},
        )
        .min(0)
        .axis_soft_max(0.05)
        .height(9),
    ]


def _segments() -> list[Panel]:
    change = f"abs(driftcr_class_ratio{EVERY_SEGMENT} - driftcr_baseline_ratio{EVERY_SEGMENT})"
    alarms = " or ".join(
        f"driftcr_{kind}_alarm{MONITOR}"
        for kind in ("shift", "limit", "misfit", "unknown", "quality")
    )
    firing = f"max by (segment) ({alarms})"
    return [
        ranking(
            "Segments by change",
            "The biggest distance of a chosen class from its baseline. __all__ is the whole "
            "stream. Small segments wander more by chance; their alarms allow for that.",
            "percentunit",
            {"{{segment}}": f"sort_desc(topk(15, max by (segment) ({change})))"},
            full=0.25,
        ),
        graph(
            "Segments in alarm",
            "How many segments have an alarm of any kind, the whole stream included.",
            "short",
            {"segments": f"sum({firing})"},
        )
        .min(0)
        .decimals(0)
        .height(9),
    ]

"""The dashboard for all monitors: which one needs a look."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.class_mix import ALARM, TRUST
from dashboards.health import SOURCE
from dashboards.panels import (
    Panel,
    add_row,
    board,
    graph,
    linked,
    number,
    ranking,
    several,
    timeline,
)

CHOSEN = 'monitor=~"$monitors"'
MONITORS = f"{{{CHOSEN}}}"
WHOLE = f'{{{CHOSEN}, segment="__all__"}}'
_ALARMS = "driftcr_(shift|misfit|limit|unknown|quality)_alarm"
IN_ALARM = f'max by (monitor) ({{__name__=~"{_ALARMS}", {CHOSEN}}})'
TRUSTED = f"min by (monitor) (driftcr_estimate_trusted{WHOLE})"
# A monitor that has failed has no source to report on.
READING = f"min by (monitor) (driftcr_source_up{MONITORS} or driftcr_monitor_up{MONITORS})"


def build() -> Dashboard:
    choice = several("monitor", "driftcr_build_info", name="monitors")
    fleet = board("driftcr-fleet", "driftcr: fleet", "Alarms and health of every monitor.", choice)
    add_row(fleet, "Now", _now())
    add_row(fleet, "Results", [linked(panel, "driftcr-class-mix") for panel in _results()])
    add_row(fleet, "Health", [linked(panel, "driftcr-health") for panel in _health()])
    return fleet


def _now() -> list[Panel]:
    def tally(title: str, description: str, query: str, **limits: float) -> Panel:
        return number(title, description, "none", f"sum({query}) or vector(0)", **limits)

    return [
        tally("Monitors", "Those that Prometheus can scrape.", f"{READING} >= bool 0"),
        tally("In alarm", "Monitors with an alarm in any segment.", IN_ALARM, red=1),
        tally("Not reading", "Failed, or without a source.", f"1 - {READING}", red=1),
        tally("Not trusted", "Their shares may be off.", f"1 - {TRUSTED}", orange=1),
        tally(
            "Catching up",
            "Working through old events, whose alarms do not page.",
            f"max by (monitor) (driftcr_catching_up{MONITORS})",
            orange=1,
        ),
        tally(
            "Warming up",
            "Still learning what is normal.",
            f"max by (monitor) (driftcr_warming_up{WHOLE})",
            blue=1,
        ),
    ]


def _results() -> list[Panel]:
    change = f"abs(driftcr_class_ratio{WHOLE} - driftcr_baseline_ratio{WHOLE})"
    return [
        timeline(
            "Alarms",
            "When a monitor had an alarm in any segment. A gap is a warm-up or an outage.",
            {"{{monitor}}": IN_ALARM},
            ALARM,
        ).height(9),
        ranking(
            "Monitors by change",
            "The biggest distance of a class from its baseline, in the whole stream.",
            "percentunit",
            {"{{monitor}}": f"sort_desc(topk(15, max by (monitor) ({change})))"},
            full=0.25,
        ),
        timeline(
            "Trust",
            "When the whole stream's shares could be taken at face value.",
            {"{{monitor}}": TRUSTED},
            TRUST,
        )
        .span(12)
        .height(9),
    ]


def _health() -> list[Panel]:
    events = f"driftcr_events_total{MONITORS}[$__rate_interval]"
    return [
        timeline(
            "Reading",
            "Down while a monitor has failed or cannot read. A gap is a process not scraped.",
            {"{{monitor}}": READING},
            SOURCE,
        ).height(9),
        graph(
            "Events a second",
            "Events counted into sketches.",
            "cps",
            {"{{monitor}}": f"sum by (monitor) (rate({events}) unless resets({events}) > 0)"},
        ).min(0),
        graph(
            "Lag",
            "Kafka records not yet read.",
            "short",
            {"{{monitor}}": f"sum by (monitor) (driftcr_consumer_lag_records{MONITORS})"},
        ).min(0),
    ]

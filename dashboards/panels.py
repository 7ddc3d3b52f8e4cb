"""The few kinds of panel that the dashboards are made of, in one style."""

from collections.abc import Iterable, Mapping
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

# Legend to PromQL.
Queries = Mapping[str, str]
# The words and colours for 0 and for 1.
States = tuple[tuple[str, str], tuple[str, str]]
# The SDK's panel builders share their methods, but no base class.
Panel = Any


def board(
    uid: str, title: str, description: str, monitors: dashboard.QueryVariable | None = None
) -> dashboard.Dashboard:
    """An empty dashboard with the data source and monitor variables."""
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    others = dashboard.DashboardLink("driftcr").type(models.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["driftcr"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["driftcr"]).include_vars(True).keep_time(True))
        .with_variable(source)
        .with_variable(monitors or variable("monitor", "driftcr_build_info"))
    )


def variable(label: str, series: str, name: str | None = None) -> dashboard.QueryVariable:
    """A choice among the values of a label."""
    return (
        dashboard.QueryVariable(name or label)
        .label((name or label).capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def several(label: str, series: str, name: str | None = None) -> dashboard.QueryVariable:
    """Any of a label's values, for `=~`; all of them at first."""
    everything = models.VariableOption(text="All", value="$__all")
    return variable(label, series, name).multi(True).include_all(True).current(everything)


def add_row(
    target: dashboard.Dashboard, title: str, panels: Iterable[Panel], each: str | None = None
) -> None:
    """With `each`, the row is shown for every chosen value of that variable."""
    row = dashboard.Row(f"{title}: ${each}").repeat(each) if each else dashboard.Row(title)
    target.with_row(row)
    for panel in panels:
        target.with_panel(panel)


def graph(title: str, description: str, unit: str, queries: Queries) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    return (
        _panel(timeseries.Panel(), title, description, unit, queries, instant=False)
        .span(12)
        .height(8)
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .show_points(options.VisibilityMode.NEVER)
        .line_width(2)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    )


def banded(title: str, description: str, unit: str, queries: Queries) -> Panel:
    """A graph whose series "estimate" lies in a band from "lower" to "upper"."""
    panel = graph(title, description, unit, queries)
    blue = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    unlisted = {"legend": True, "tooltip": False, "viz": False}
    edge = {**blue, "custom.lineWidth": 0, "custom.hideFrom": unlisted}
    style(panel, "upper", {**edge, "custom.fillBelowTo": "lower", "custom.fillOpacity": 20})
    style(panel, "lower", edge)
    style(panel, "estimate", blue)
    return panel


def number(title: str, description: str, unit: str, query: str, **limits: float) -> Panel:
    """One value now. `limits` are colours and the values from which they hold."""
    return (
        _panel(stat.Panel(), title, description, unit, {title: query}, instant=True)
        .span(4)
        .height(4)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(_last_value())
        .thresholds(_thresholds("text", limits))
    )


def state(title: str, description: str, query: str, states: States) -> Panel:
    """A yes or no, now."""
    return (
        number(title, description, "none", query)
        .mappings([_in_words(states)])
        .color_mode(options.BigValueColorMode.BACKGROUND)
    )


def timeline(title: str, description: str, queries: Queries, states: States) -> Panel:
    """Yes or no over time, a lane for each series."""
    return (
        _panel(statetimeline.Panel(), title, description, "none", queries, instant=False)
        .span(24)
        .height(6)
        .mappings([_in_words(states)])
        # Under the default, thresholds, a timeline merges values before it maps them.
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
        .merge_values(True)
        .show_value(options.VisibilityMode.NEVER)
    )


def ranking(
    title: str, description: str, unit: str, queries: Queries, *, full: float, **limits: float
) -> Panel:
    """A bar for each series, in the query's order. Without `full`, the largest would fill it."""
    return (
        _panel(bargauge.Panel(), title, description, unit, queries, instant=True)
        .span(12)
        .height(9)
        .min(0)
        .max(full)
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .reduce_options(_last_value())
        .thresholds(_thresholds("blue", limits))
    )


def linked(panel: Panel, uid: str) -> Panel:
    """A click on a monitor's series opens it in another dashboard."""
    choice = "var-monitor=${__field.labels.monitor:percentencode}&${datasource:queryparam}"
    address = f"/d/{uid}?{choice}&${{__url_time_range}}"
    return panel.data_links([dashboard.DashboardLink("Open this monitor").url(address)])


def style(panel: Panel, series: str, properties: Mapping[str, object]) -> None:
    """Override how one series is drawn."""
    values = [models.DynamicConfigValue(key, value) for key, value in properties.items()]
    panel.override_by_name(series, values)


def _panel(
    panel: Panel, title: str, description: str, unit: str, queries: Queries, *, instant: bool
) -> Panel:
    panel.title(title).description(description).unit(unit).datasource(SOURCE)
    for ref_id, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(ref_id).expr(expression).legend_format(legend)
        panel.with_target((query.instant() if instant else query.range()).datasource(SOURCE))
    return panel


def _last_value() -> common.ReduceDataOptions:
    return common.ReduceDataOptions().calcs(["lastNotNull"]).values(False)


def _thresholds(base: str, limits: Mapping[str, float]) -> dashboard.ThresholdsConfig:
    steps = [models.Threshold(None, base)]
    steps += [models.Threshold(value, color) for color, value in limits.items()]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def _in_words(states: States) -> models.ValueMap:
    return models.ValueMap(
        options={
            str(value): models.ValueMappingResult(text=text, color=color, index=value)
            for value, (text, color) in enumerate(states)
        }
    )

"""The panels on late labels. They are empty for a monitor without `--labels`."""

from dashboards.panels import Panel, graph, number, state

MONITOR = '{monitor="$monitor"}'
SEGMENT = '{monitor="$monitor", segment=~"$segment"}'
CLASS = '{monitor="$monitor", segment=~"$segment", class=~"$class"}'


def audit_panels() -> list[Panel]:
    return [
        state(
            "Correction",
            "On once this segment has enough labels that are a fair sample of its events.",
            f"max(driftcr_label_correction{SEGMENT})",
            (("off", "orange"), ("on", "green")),
        )
        .no_value("no labels")
        .span(6),
        state(
            "Sample",
            "Biased when the labelled events are unlike the rest. Those labels are left out.",
            f"max(driftcr_labels_biased{SEGMENT})",
            (("fair", "green"), ("biased", "red")),
        )
        .no_value("no labels")
        .span(6),
        number(
            "Coverage",
            "How often the 95% intervals held the labels' share, in the last 20 labelled windows.",
            "percentunit",
            f"min(driftcr_label_coverage_ratio{SEGMENT})",
        ).span(6),
        number(
            "Delay of a label",
            "The usual age of an event when its label comes.",
            "s",
            f"max(driftcr_label_delay_seconds{MONITOR})",
        ).span(6),
        graph(
            "True shares",
            "By the labels, in the newest window that has them: as old as a label's delay.",
            "percentunit",
            {"{{class}}": f"max by (class) (driftcr_labelled_class_ratio{CLASS})"},
        )
        .min(0)
        .span(8),
        graph(
            "Error against the labels",
            "The mean error of a share in the last 20 labelled windows.",
            "percentunit",
            {
                "as reported": f"max(driftcr_label_error_ratio{SEGMENT})",
                "without labels": f"max(driftcr_label_unaided_error_ratio{SEGMENT})",
            },
        )
        .min(0)
        .span(8),
        graph(
            "Labels",
            "Labels a second, by what became of them.",
            "cps",
            {
                "{{outcome}}": "sum by (outcome) "
                f"(rate(driftcr_labels_total{MONITOR}[$__rate_interval]) "
                f"unless resets(driftcr_labels_total{MONITOR}[$__rate_interval]) > 0)"
            },
        )
        .min(0)
        .span(8),
    ]

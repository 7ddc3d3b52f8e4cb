"""The panels on counts, amounts and the classifier. The last two need options of `driftcr fit`."""

from dashboards.panels import Panel, banded, graph

SEGMENT = '{monitor="$monitor", segment=~"$segment"}'
CLASS = '{monitor="$monitor", segment=~"$segment", class=~"$class"}'
_ENDS = {"upper": "_upper", "lower": "_lower", "estimate": ""}


def classifier_panels() -> list[Panel]:
    def of_class(figure: str, title: str, description: str) -> Panel:
        series = f"driftcr_classifier_{figure}_ratio"
        return _each_class(_band(f"{title} of $class", description, "percentunit", series, CLASS))

    accuracy = "driftcr_classifier_accuracy_ratio"
    missing = {
        "prediction": f"max(driftcr_prediction_missing_ratio{SEGMENT})",
        "amount": f"max(driftcr_amount_missing_ratio{SEGMENT})",
    }
    panels = [
        _band(
            "Accuracy", "The share of predictions that are right.", "percentunit", accuracy, SEGMENT
        ),
        graph(
            "Events without a prediction or amount",
            "They are left out of the classifier's figures, or add nothing to the totals.",
            "percentunit",
            missing,
        )
        .min(0)
        .axis_soft_max(0.05),
        of_class("precision", "Precision", "Of the events predicted as the class, how many are."),
        of_class("recall", "Recall", "Of the class's events, how many were predicted as such."),
        of_class("f1", "F1", "The harmonic mean of precision and recall."),
    ]
    loss = "The mean loss of the scores, taken as probabilities."
    scored = [
        of_class("auc", "ROC AUC", "The chance that an event of the class outscores another."),
        _band("Log loss", loss, "short", "driftcr_classifier_log_loss", SEGMENT).span(24),
    ]
    return [panel.no_value("needs fit --prediction") for panel in panels] + [
        panel.no_value("needs fit --score") for panel in scored
    ]


def total_panels() -> list[Panel]:
    # Counts are exported for the whole stream alone, and this gives any segment's.
    events = f"max(driftcr_window_events{SEGMENT}) * max(driftcr_class_ratio"
    counts = {name: f"{events}{end}{CLASS})" for name, end in _ENDS.items()}
    amount = "driftcr_class_amount"
    return [
        _each_class(
            banded("Events of $class", "In the window, with a 95% interval.", "short", counts)
        ),
        _each_class(
            _band("Amount of $class", "The class's total in the window.", "short", amount, CLASS)
        ).no_value("needs fit --amount"),
    ]


def _band(title: str, description: str, unit: str, series: str, labels: str) -> Panel:
    queries = {name: f"max({series}{end}{labels})" for name, end in _ENDS.items()}
    return banded(title, f"{description} An estimate, with its 95% interval.", unit, queries)


def _each_class(panel: Panel) -> Panel:
    return panel.repeat("class").repeat_direction("h").max_per_row(3).span(24)

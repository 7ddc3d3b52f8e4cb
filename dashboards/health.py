"""The dashboard for the daemon's health: is it reading, keeping up, and saving its state."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.panels import Panel, add_row, board, graph, number, state, timeline

MONITOR = '{monitor="$monitor"}'
SOURCE = (("down", "red"), ("up", "green"))
LAG = f"driftcr_consumer_lag_records{MONITOR}"


def build() -> Dashboard:
    health = board("driftcr-health", "driftcr: health", "Throughput, lag, rejects and checkpoints.")
    add_row(health, "Now", _now())
    add_row(health, "Events", _events())
    add_row(health, "Source", _source())
    add_row(health, "Staleness and checkpoints", _staleness())
    add_row(health, "Processes", _processes())
    return health


def _age(what: str) -> str:
    return f"time() - max(driftcr_last_{what}_timestamp_seconds{MONITOR})"


def _rate(counter: str, by: str = "monitor") -> str:
    """After a crash a total steps back to its checkpoint, which rate() would take for a flood."""
    recent = f"driftcr_{counter}_total{MONITOR}[$__rate_interval]"
    return f"sum by ({by}) (rate({recent}) unless resets({recent}) > 0)"


def _now() -> list[Panel]:
    return [
        state(
            "Source",
            "Whether the daemon and all its workers can read. No answer: none is being scraped.",
            f"min(driftcr_source_up{MONITOR})",
            SOURCE,
        ).no_value("no answer"),
        state(
            "Position",
            "While the daemon works through old events, its alarms do not page.",
            f"max(driftcr_catching_up{MONITOR})",
            (("live", "green"), ("catching up", "orange")),
        ),
        number("Events a second", "Events counted into sketches.", "cps", _rate("events")),
        number(
            "Lag", "Kafka records not yet read, in all partitions.", "short", f"sum({LAG})"
        ).no_value("no topic"),
        number(
            "Estimate age",
            "Time since the whole stream's estimate was renewed; normally under one pane.",
            "s",
            _age("estimate"),
            orange=600,
        ),
        number(
            "Checkpoint age",
            "What a restart would read again. Empty without a state folder.",
            "s",
            _age("checkpoint"),
            orange=300,
        ),
    ]


def _events() -> list[Panel]:
    counted = f"{_rate('events', 'instance')} or {_rate('worker_events', 'instance')}"
    return [
        graph(
            "Throughput",
            "Events a second that the daemon has counted, and that each worker has sketched.",
            "cps",
            {"{{instance}}": counted},
        ).min(0),
        graph(
            "Rejected events",
            "Events a second that were not counted, by reason. The log says where they are.",
            "cps",
            {"{{reason}}": _rate("events_rejected", "reason")},
        )
        .min(0)
        .axis_soft_max(1),
    ]


def _source() -> list[Panel]:
    incidents = f"increase(driftcr_incidents_total{MONITOR}[$__rate_interval])"
    return [
        graph(
            "Lag by partition",
            "Kafka records not yet read. Empty when the source is a file.",
            "short",
            {"{{topic}} {{partition}}": f"max by (topic, partition) ({LAG})"},
        ).min(0),
        graph(
            "Incidents",
            "Lost offsets, a recreated topic, a damaged checkpoint and the like. Normally none.",
            "short",
            {"{{kind}}": f"sum by (kind) ({incidents})"},
        )
        .min(0)
        .axis_soft_max(1),
        timeline(
            "Source over time",
            "When each process could read. A gap is a process that was not scraped.",
            {"{{instance}}": f"min by (instance) (driftcr_source_up{MONITOR})"},
            SOURCE,
        ).height(5),
    ]


def _staleness() -> list[Panel]:
    failures = f"sum(increase(driftcr_checkpoint_failures_total{MONITOR}[$__rate_interval]))"
    return [
        graph(
            "Staleness",
            "Age of the newest event, and of the estimate.",
            "s",
            {"newest event": _age("event"), "estimate": _age("estimate")},
        ).span(6),
        graph(
            "Results lag",
            "How far results trail the newest event. Far above a pane and the grace, a partition "
            "that is behind or cannot be read is holding them back.",
            "s",
            {
                "lag": f"max(driftcr_results_lag_seconds{MONITOR})",
                "pane and grace": f"max(driftcr_estimate_delay_seconds{MONITOR})",
            },
        )
        .min(0)
        .span(6),
        graph(
            "Checkpoint age",
            "It should fall back to zero at every interval.",
            "s",
            {
                "age": _age("checkpoint"),
                "interval": f"max(driftcr_checkpoint_interval_seconds{MONITOR})",
            },
        )
        .min(0)
        .span(6),
        graph(
            "Failed checkpoints",
            "Writes that failed, as on a full disk. Counting goes on in memory.",
            "short",
            {"failed": failures},
        )
        .min(0)
        .axis_soft_max(1)
        .span(6),
    ]


def _processes() -> list[Panel]:
    # Monitors may share a process.
    ours = f"and on (job, instance) driftcr_build_info{MONITOR}"
    return [
        graph(
            "CPU",
            "Of one core. A process that stays near 100% needs workers, or more of them.",
            "percentunit",
            {"{{instance}}": f"rate(process_cpu_seconds_total[$__rate_interval]) {ours}"},
        ).min(0),
        graph(
            "Memory",
            "Resident memory. It grows with panes and segments, never with events.",
            "bytes",
            {"{{instance}}": f"process_resident_memory_bytes {ours}"},
        ).min(0),
    ]

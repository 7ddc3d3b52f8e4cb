"""`driftcr replay`."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import replace

from driftcr.cli.command import check_output, command
from driftcr.cli.describe import report_reading
from driftcr.cli.terminal import progress_bar, say, warn
from driftcr.config.options import Config
from driftcr.errors import InputError
from driftcr.io.file_source import rereadable
from driftcr.io.lakes.finding import find_parts
from driftcr.io.results import as_json_lines
from driftcr.model.reference_file import load
from driftcr.stream.settings import Settings


@command("REF", "DATA...")
def replay(config: Config, ref: str, data: Sequence[str]) -> None:
    """Run the monitor over a file of past events, and list the alarms that it would have raised.

    With --label, audit the estimates against labels that have since arrived. With --label-delay
    too, learn from them as a daemon would have.
    """
    from threadpoolctl import threadpool_limits

    from driftcr.cli.findings import (
        say_audit,
        say_findings,
        say_learning,
        say_reviews,
        warn_of_gaps,
    )
    from driftcr.config.labels import open_past_labels
    from driftcr.config.wiring import (
        build_decoder,
        build_reviews,
        build_settings,
        open_files,
        segment_warnings,
    )
    from driftcr.daemon.past_labels import JoinedLabels
    from driftcr.daemon.replay import Replay

    if config.report:
        check_output(config.report, inputs=[ref, config.labels or ref, *find_parts(data)])
    settings = build_settings(config, live=False)
    reference = load(ref, config.encoder)
    if config.label_delay is not None and config.label is None and config.labels is None:
        raise InputError("--label-delay needs --label or --labels, to say where the labels are.")
    decoder = build_decoder(config, reference, label=None if config.labels else config.label)
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        data = stack.enter_context(rereadable(data)) if config.labels and config.id else data
        labels = stack.enter_context(open_past_labels(config, reference, settings, data))
        if labels and config.label_delay is None:
            settings = _without_delay(config, settings, dated=labels.dated)
        source = stack.enter_context(closing(open_files(config, data, reference)))
        past = Replay(
            reference,
            settings,
            source,
            decoder,
            audited=isinstance(labels, JoinedLabels) if labels else config.label is not None,
            labels=labels,
            reviews=build_reviews(config, settings),
            charted=config.report is not None,
        )
        # A bar would be torn by the JSON lines on the same terminal.
        with progress_bar("Replaying", shown=not (config.json and sys.stdout.isatty())) as show:
            for updates in past.run(estimates=config.json):
                if config.json:
                    sys.stdout.buffer.write(as_json_lines(updates, config.name))
                show(source.fraction_read)
    snapshot = past.snapshot(config.name)
    report_reading(source, decoder, past.rejects, counted=snapshot.stream.events)
    audit = past.audit_summary()
    # Standard output holds estimates and alarms alone when it is JSON.
    with redirect_stdout(sys.stderr if config.json else sys.stdout):
        if not config.json:
            say_findings(snapshot, past.alarms)
        if audit is not None:
            say_audit(audit)
        say_learning(snapshot)
        say_reviews(snapshot, listed=config.json)
        for warning in labels.warnings if labels else ():
            warn(warning)
        if config.report:
            from driftcr.serve.page import render_report

            config.report.write_text(render_report(snapshot, past.history, audit), "utf-8")
            say()
            say(f"Wrote {config.report}.")
    warn_of_gaps(snapshot)
    for warning in segment_warnings(config, reference):
        warn(warning)


def _without_delay(config: Config, settings: Settings, *, dated: bool) -> Settings:
    if dated:
        return replace(settings, label_delay=0)
    wait = "one window" if config.label_wait is None else "--label-wait"
    warn(f"Without --label-time or --label-delay, each label is used {wait} after its event.")
    return settings

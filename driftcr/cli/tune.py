"""`driftcr tune`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING

from driftcr.cli.command import check_output, command, required
from driftcr.cli.describe import report_reading
from driftcr.cli.terminal import points, say, say_table, warn
from driftcr.config.options import Config
from driftcr.io.lakes.finding import find_parts
from driftcr.io.progress import progress_bar
from driftcr.model.reference import Reference
from driftcr.model.reference_file import load
from driftcr.storage.atomic import READABLE, write_atomically
from driftcr.stream.durations import DAY_US, HOUR_US, format_duration

if TYPE_CHECKING:
    from driftcr.tuning.traffic import Traffic
    from driftcr.tuning.trials import Trial

# The history is held in memory.
_MOST_EVENTS = 2_000_000
_CYCLES = {None: "no cycle", DAY_US: "a daily cycle", 7 * DAY_US: "a weekly cycle"}
_COMMENTS = {
    "pane": "The step from one estimate to the next.",
    "window": "What each estimate covers. Four times the events show half the move.",
    "baseline": '"learn" keeps the warm-up as normal; "recent" follows the traffic.',
    "memory": "What a recent baseline looks back on. A lasting move is normal after half of it.",
    "season": "Each time slot of this cycle has its own baseline.",
    "warm_up": "Alarms wait this long, to learn how the traffic normally varies.",
    "false_alarm_every": "Raise it for fewer pages, or lower it to hear smaller moves.",
    "grace": "Nearly all of the history's events came within this of the newest one.",
}


@command("REF", "DATA...")
def tune(config: Config, ref: str, data: Sequence[str]) -> None:
    """Find the monitor's options that suit a history of events, and write them to a file.

    Options that you give are kept, and the rest are chosen. With --label, the trials are judged by
    the labels, and without it by the estimates.
    """
    from threadpoolctl import threadpool_limits

    from driftcr.config.wiring import build_settings, segment_warnings
    from driftcr.tuning.trials import Tuner

    output = required(config.output, "output")
    check_output(output, inputs=[ref, *find_parts(data)])
    reference = load(ref, config.encoder)
    build_settings(config, live=False).check_limits(reference.classes)
    with threadpool_limits(1):
        traffic = _read(config, reference, data)
        of_rate, of_mix = traffic.cycles()
        tuner = Tuner(traffic, config.keywords(), of_mix)
        with progress_bar("Trying options") as show:
            trials = tuner.run(show)
    about = _about(traffic, of_rate, of_mix)
    say(about)
    judge = "labels" if traffic.labelled else "estimates"
    say(
        f"It is judged in stretches of {_length(tuner.stretch, traffic.timed)}, as far from usual "
        f"or calm by their {judge}. The best options come first."
    )
    say()
    _say_trials(trials)
    best = trials[0]
    text = _as_toml(best.options | _reading_options(config), [about, _outcome(best)])
    write_atomically(output, [text.encode()], mode=READABLE)
    say()
    say(_outcome(best))
    say(f"Wrote {output}. Use it with `driftcr replay` or `driftcr run`, as --config {output}.")
    for warning in segment_warnings(config, reference):
        warn(warning)
    if config.label and not traffic.labelled:
        warn(f"{config.label} was not used: under a tenth of the events have a known class there.")
    if best.smallest_move >= 0.5:
        warn("The shift alarm hears little in this traffic. A --limit needs no baseline.")
    if best.watched < best.segments:
        warn(
            f"{best.segments - best.watched:,} of {best.segments:,} segments are too thin to watch."
        )


def _reading_options(config: Config) -> dict[str, object]:
    """Without these, the file would not read the events that it was tuned on."""
    options = {
        "unwrap": config.unwrap,
        "where": list(map(str, config.where)),
        "format": config.format != "json" and config.format,
        "encoding": config.encoding,
    }
    return {key: value for key, value in options.items() if value}


def _read(config: Config, reference: Reference, data: Sequence[str]) -> "Traffic":
    from driftcr.config.wiring import build_decoder, open_files
    from driftcr.daemon.rejects import RejectTally
    from driftcr.tuning.traffic import Traffic

    decoder, batches, count = build_decoder(config, reference, label=config.label), [], 0
    with closing(open_files(config, data, reference)) as source, progress_bar("Reading") as show:
        rejects = RejectTally(source.name, logged=False)
        for chunk in source.chunks():
            events = decoder.decode(chunk)
            rejects.add(chunk, events.rejects)
            batches += [events] if len(events.rows) else []
            show(source.fraction_read)
            if (count := count + len(events.rows)) >= _MOST_EVENTS:
                warn(f"Only the first {count:,} events are used.")
                break
    report_reading(source, decoder, rejects, counted=count)
    return Traffic.of(reference, batches)


def _length(length: int, timed: bool) -> str:
    return format_duration(length, True) if timed else f"{length:,} events"


def _about(traffic: "Traffic", of_rate: int | None, of_mix: int | None) -> str:
    events = len(traffic.times)
    if not traffic.timed:
        return (
            f"The history holds {events:,} events. Without --time, no rate or cycle can be found."
        )
    unit, name = (DAY_US, "day") if traffic.span >= 2 * DAY_US else (HOUR_US, "hour")
    return (
        f"The history holds {events:,} events over {traffic.span / unit:,.1f} {name}s: "
        f"{events * unit / traffic.span:,.0f} {'a day' if unit == DAY_US else 'an hour'}, with "
        f"{_CYCLES[of_rate]}. The mix has {_CYCLES[of_mix]}."
    )


def _outcome(trial: "Trial") -> str:
    times = "once" if trial.pages == 1 else f"{trial.pages:,} times"
    kinds = {"stretches that were far from usual": trial.far, "calm stretches": trial.calm}
    on = [f"on {paged:,} of {of:,} {kind}" for kind, (paged, of) in kinds.items() if of]
    stretches = ": " + ", and ".join(on) if on else ""
    text = (
        f"These options would have paged {times}{stretches}. The smallest move that they see "
        f"is {points(trial.smallest_move)} points."
    )
    if trial.segments:
        text += (
            " That is for the whole stream: segments add alarms of their own, which replay lists."
        )
    return text


def _say_trials(trials: Sequence["Trial"]) -> None:
    def row(trial: "Trial") -> list[str]:
        about = trial.settings.describe()
        return [
            *(about[key] for key in ("window", "baseline", "season", "false_alarm_every")),
            f"{trial.pages:,}",
            f"{trial.in_alarm:.0%}",
            *(f"{paged}/{of}" for paged, of in (trial.far, trial.calm)),
            points(trial.smallest_move),
        ]

    header = ["window", "baseline", "season", "budget", "pages", "in alarm", "far", "calm"]
    say_table([*header, "smallest move"], map(row, trials), text_columns=4)


def _as_toml(options: Mapping[str, object], notes: Sequence[str]) -> str:
    from textwrap import wrap

    lines = [
        f"# {line}" for note in ("Written by driftcr tune.", *notes) for line in wrap(note, 96)
    ]
    for key, value in options.items():
        lines += ["", *([f"# {_COMMENTS[key]}"] if key in _COMMENTS else [])]
        lines.append(f"{key} = {_toml_value(value)}")
    return "\n".join(lines) + "\n"


def _toml_value(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, timedelta):
        value = format_duration(value // timedelta(microseconds=1), True)
    if isinstance(value, Mapping):
        pairs = (f"{_toml_value(key)} = {_toml_value(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)

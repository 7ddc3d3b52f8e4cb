"""`driftcr fit`."""

from collections.abc import Sequence
from pathlib import Path

from driftcr.cli.command import check_output, command, required
from driftcr.cli.describe import say_reference
from driftcr.cli.terminal import progress_bar, say, warn
from driftcr.config.options import Config
from driftcr.errors import InputError, quote
from driftcr.fitting.fit import fit as fit_reference


@command("DATA...")
def fit(config: Config, data: Sequence[str]) -> None:
    """Make a reference from labelled files, or a folder of them: CSV, JSON, Parquet and others.

    With --time, the rows are taken in time order, and the reference remembers their rate, swings
    and seasons, from which a monitor chooses its own options.
    """
    from driftcr.config.wiring import file_options, record_options
    from driftcr.io.file_source import find_parts
    from driftcr.io.labelled_files import read_labelled

    label = required(config.label, "label")
    output = required(config.output, "output")
    check_output(output, inputs=map(Path, find_parts(data)))
    ignore = [name for name in config.ignore if name not in (label, config.time, config.group)]
    extras = [name for name in (config.prediction, config.amount) if name is not None]
    if taken := [name for name in extras if name in (label, config.time)]:
        raise InputError(f"{quote(taken[0])} cannot also be the prediction or the amount.")
    with progress_bar("Reading") as show:
        labelled = read_labelled(
            *data,
            label=label,
            time=config.time,
            time_format=config.time_format,
            timezone=config.timezone,
            ignore=[name for name in ignore if name not in extras],
            named=[*extras, *config.keep, *config.categorical, *filter(None, [config.group])],
            reading=record_options(config),
            on_progress=show,
            **file_options(config),
        )
    for notice in labelled.notices:
        warn(notice)
    with progress_bar("Fitting") as show:
        reference = fit_reference(
            labelled.table,
            labelled.labels,
            method=config.method,
            seed=config.seed,
            time=config.time,
            time_format="us",
            timezone=config.timezone,
            ignore=ignore,
            categorical=config.categorical,
            keep=config.keep,
            prediction=config.prediction,
            amount=config.amount,
            group=config.group,
            on_progress=show,
        )
    reference.save(output)
    about = reference.describe()
    say_reference(about)
    say()
    for warning in about["warnings"]:
        warn(warning)
    say(f"Wrote {output}.")

"""The command line. Results go to standard output; progress and logs to standard error."""

import errno
from typing import Any

import click

from driftcr.cli import backup, demo, estimate, fit, inspect, rebaseline, replay, run, sketch, tune
from driftcr.errors import DriftcrError, InputError, printable
from driftcr.io.logs import configure_logging


class _Commands(click.Group):
    """Shows a known failure as a message and an exit status, never as a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        configure_logging()
        try:
            return super().invoke(ctx)
        except (DriftcrError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise
            message = "\n".join(map(printable, str(error).split("\n")))
            click.echo(f"Error: {message}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    "driftcr",
    cls=_Commands,
    commands=[
        demo.demo,
        fit.fit,
        estimate.estimate,
        replay.replay,
        tune.tune,
        run.run,
        sketch.sketch,
        inspect.inspect,
        rebaseline.rebaseline,
        backup.backup,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="driftcr")
def main() -> None:
    """Class ratios and shift alarms for an unlabelled event stream."""

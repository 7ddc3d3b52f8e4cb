"""`driftcr rebaseline`."""

from pathlib import Path

import click

from driftcr.cli.terminal import say, warn
from driftcr.errors import InputError, quote, suggest


@click.command()
@click.argument("state_dir", type=click.Path(path_type=Path))
@click.option("--segment", metavar="S", help="Only this segment; __all__ is the whole stream.")
@click.option(
    "--class", "class_name", metavar="C", help="Only this class; the others stay watched."
)
def rebaseline(state_dir: Path, segment: str | None, class_name: str | None) -> None:
    """Accept the present mix as normal, without a restart.

    Leaves a request in the state folder. A running daemon takes it within seconds, and a stopped
    one when it next starts.
    """
    from driftcr.daemon.state_folder import StateFolder

    folder = StateFolder(state_dir)
    try:
        segments = folder.read().summary["segments"]
    except InputError:
        segments = []
    classes = list(dict.fromkeys(name for entry in segments for name in entry["baseline"] or ()))
    folder.request_rebaseline(segment, class_name)
    what = "a new baseline" + ("" if class_name is None else f" of the class {quote(class_name)}")
    where = (
        "the whole stream and every segment" if segment is None else f"the segment {quote(segment)}"
    )
    say(f"Asked for {what} for {where}.")
    # Only warnings, since the segment or the reference may be newer than the checkpoint.
    for kind, name, known in (
        ("segment", segment, [entry["name"] for entry in segments]),
        ("class", class_name, classes),
    ):
        if name is not None and known and name not in known:
            warn(f"The last checkpoint has no {kind} {quote(name)}.{suggest(name, known)}")

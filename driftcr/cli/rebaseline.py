"""`driftcr rebaseline`."""

from pathlib import Path

import click

from driftcr.cli.terminal import say, warn
from driftcr.errors import InputError, quote, suggest


@click.command()
@click.argument("state_dir", type=click.Path(path_type=Path))
@click.option("--segment", metavar="S", help="Only this segment; __all__ is the whole stream.")
def rebaseline(state_dir: Path, segment: str | None) -> None:
    """Accept the present mix as normal, without a restart.

    Leaves a request in the state folder. A running daemon takes it within seconds, and a stopped
    one when it next starts.
    """
    from driftcr.storage.state_folder import StateFolder

    folder = StateFolder(state_dir)
    folder.request_rebaseline(segment)
    if segment is None:
        say("Asked for a new baseline for the whole stream and every segment.")
        return
    say(f"Asked for a new baseline for the segment {quote(segment)}.")
    try:
        known = [entry["name"] for entry in folder.read()["summary"]["segments"]]
    except InputError:
        return
    # Only a warning, since the segment may be newer than the checkpoint.
    if segment not in known:
        warn(f"The last checkpoint has no segment {quote(segment)}.{suggest(segment, known)}")

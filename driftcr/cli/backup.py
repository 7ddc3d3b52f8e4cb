"""`driftcr backup`."""

from pathlib import Path

import click

from driftcr.cli.terminal import say


@click.command()
@click.argument("state_dir", type=click.Path(path_type=Path))
@click.argument("copy_dir", type=click.Path(path_type=Path))
def backup(state_dir: Path, copy_dir: Path) -> None:
    """Copy a state folder, whole and as of one checkpoint, while its daemon runs or not.

    COPY_DIR must be new. It is a state folder itself, and holds the reference as reference.ref.
    """
    from driftcr.daemon.backup import back_up

    for name, checkpoint in back_up(state_dir, copy_dir).items():
        say(f"Wrote {name}, with {checkpoint.summary['events']:,} events counted.")

"""`driftcr inspect`."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftcr.cli.command import command
from driftcr.cli.describe import say_estimate, say_reference
from driftcr.cli.terminal import say, say_json, say_table
from driftcr.config.options import Config
from driftcr.data.times import format_time
from driftcr.model.reference_file import load


@command("REF|STATE_DIR")
def inspect(config: Config, target: str) -> None:
    """Describe a reference, or the last checkpoint in a daemon's state folder."""
    is_state = Path(target).is_dir()
    about = _describe_state(Path(target)) if is_state else load(target).describe()
    if config.json:
        say_json(about)
    elif is_state:
        _say_state(about)
    else:
        say_reference(about)
        for warning in about["warnings"]:
            say()
            say(f"Warning: {warning}")


def _describe_state(path: Path) -> dict[str, Any]:
    from driftcr.daemon.state_folder import StateFolder

    checkpoint = StateFolder(path).read()
    saved_at = datetime.fromtimestamp(round(checkpoint.saved_s), UTC)
    return {"saved_at": format_time(saved_at), **checkpoint.summary}


def _say_state(about: Mapping[str, Any]) -> None:
    say(f"Monitor {about['name']}, as saved at {about['saved_at']}.")
    say(f"Source {about['source']}; reference {about['reference']}.")
    rejected = ", ".join(f"{n:,} {reason}" for reason, n in about["rejected"].items() if n)
    skipped = f", and {about['skipped']:,} skipped" if about["skipped"] else ""
    say(f"{about['events']:,} events counted{skipped}. Rejected: {rejected or 'none'}.")
    say()
    say_table(["setting", "value"], about["settings"].items(), text_columns=2)
    say()
    if about["estimate"] is None:
        say("No estimate: the window holds too few events.")
    else:
        say_estimate(about["estimate"])
    say()
    rows = ([segment["name"], _alarms_of(segment)] for segment in about["segments"])
    say_table(["segment", "alarms"], rows, text_columns=2)


def _alarms_of(segment: Mapping[str, Any]) -> str:
    firing = [f"shift of {name}" for name in segment["shift_alarms"]]
    firing += [f"limit {text}" for text in segment["limit_alarms"]]
    firing += segment.get("figure_alarms", [])
    if segment["misfit_alarm"]:
        firing.append("misfit")
    if firing:
        return ", ".join(firing)
    if segment["warming_up"]:
        return "waiting for the warm-up to end"
    return "too few events to say" if segment["estimate"] is None else "none"

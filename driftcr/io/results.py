"""Estimates and alarms as JSON objects."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import datetime
from typing import Any

import msgspec

from driftcr.model.estimate import Estimate
from driftcr.stream.view import Update

# All that may tell two results of one time apart.
_KEY = ("monitor", "segment", "time", "kind", "class_name", "limit", "figure", "firing")


def format_time(time: datetime | int | None) -> str | int | None:
    return time.isoformat().replace("+00:00", "Z") if isinstance(time, datetime) else time


def as_object(update: Update) -> dict[str, Any]:
    times = {"time": format_time(update.time)}
    if isinstance(update, Estimate):
        return vars(update) | times
    # `vars` of a stored alarm would lack the fields that it took as defaults.
    return asdict(update) | times | {"since": format_time(update.since)}


def as_result(update: Update, monitor: str) -> dict[str, Any]:
    kind = "estimate" if isinstance(update, Estimate) else "alarm"
    return {"type": kind, "monitor": monitor} | as_object(update)


def result_key(result: dict[str, Any]) -> dict[str, Any]:
    """Names a result, so that compaction keeps one of each."""
    return {name: result[name] for name in _KEY if name in result}


def as_json_lines(updates: Iterable[Update], monitor: str) -> bytes:
    return msgspec.json.Encoder().encode_lines([as_result(each, monitor) for each in updates])

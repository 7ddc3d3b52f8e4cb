"""Estimates, alarms and events to review, as JSON objects."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import msgspec

from driftcr.data.times import format_time
from driftcr.labels.review import Review
from driftcr.model.estimate import Estimate
from driftcr.stream.view import Update

# All that may tell two results of one time apart.
_KEY = ("monitor", "segment", "time", "kind", "class_name", "limit", "figure", "firing")
_REVIEW_KEY = ("monitor", "time", "id", "place", "event_time")

Result = Update | Review


def as_object(update: Update) -> dict[str, Any]:
    times = {"time": format_time(update.time)}
    if isinstance(update, Estimate):
        return vars(update) | times
    # `vars` of a stored alarm would lack the fields that it took as defaults.
    return asdict(update) | times | {k: format_time(getattr(update, k)) for k in ("since", "onset")}


def as_result(update: Result, monitor: str) -> dict[str, Any]:
    if isinstance(update, Review):
        times = {"time": format_time(update.time), "event_time": format_time(update.event_time)}
        return (
            {"type": "review", "monitor": monitor}
            | asdict(update)
            | times
            | {"weight": 1 / update.chance}
        )
    kind = "estimate" if isinstance(update, Estimate) else "alarm"
    return {"type": kind, "monitor": monitor} | as_object(update)


def result_key(result: dict[str, Any]) -> dict[str, Any]:
    """Names a result, so that compaction keeps one of each."""
    names = _REVIEW_KEY if result["type"] == "review" else _KEY
    return {name: result[name] for name in names if name in result}


def as_json_lines(updates: Iterable[Result], monitor: str) -> bytes:
    return msgspec.json.Encoder().encode_lines([as_result(each, monitor) for each in updates])

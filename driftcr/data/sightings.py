"""Noticing what is wrong with a whole stream, though each of its events can be read."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from driftcr.data.classes import listed
from driftcr.data.names import fold
from driftcr.data.rows import Events
from driftcr.data.schema import Schema
from driftcr.data.table import Table
from driftcr.data.times import likelier_format
from driftcr.errors import quote, suggest

# A field that the labelled rows sometimes lacked may be lacking from a few events by chance.
_ENOUGH_EVENTS = 200


class Sightings:
    """`named` gives the field that the user named for each role, such as "time"."""

    def __init__(self, schema: Schema, named: Mapping[str, str]) -> None:
        self._schema = schema
        self._options = dict(named)
        self._events = 0
        self._always_missing = np.ones(len(schema.fields), bool)
        # What the first readable events had, once there have been any.
        self._names: Sequence[str] | None = None
        self._likelier_format: str | None = None

    def add(self, table: Table, events: Events, names: Callable[[], Sequence[str]]) -> None:
        """`events` are what was read from `table`, and `names` gives all the names in it."""
        undecided = self._likelier_format or not self._events
        if undecided and events.times_us is not None and len(events.rows):
            self._likelier_format = likelier_format(events.times_us)
        self._events += len(events.rows)
        if (self._options or self._always_missing.any()) and len(table) > len(table.rejects):
            self._options = {role: n for role, n in self._options.items() if not table.has(n)}
            self._always_missing &= events.rows.missing.all(axis=0)
            if not self._names and (self._options or self._always_missing.any()):
                self._names = names()

    def doubts(self, *, time_format_given: bool) -> list[str]:
        lacking = [
            field.name
            for field, missing in zip(self._schema.fields, self._always_missing, strict=True)
            if missing and self._events >= (_ENOUGH_EVENTS if field.flagged else 1)
        ]
        doubts = [self._about_lacking(lacking)] if lacking else []
        if self._likelier_format and not time_format_given:
            doubts.append(
                "The times are read as epoch numbers, which puts them in the 1970s. If they are "
                f"dates, give --time-format {self._likelier_format}"
            )
        return doubts

    def unseen_option(self) -> str | None:
        if self._names is None or not self._options:
            return None
        role, name = next(iter(self._options.items()))
        return f"No event has the {role} field {quote(name)}.{suggest(name, self._names)}"

    def _about_lacking(self, lacking: Sequence[str]) -> str:
        known = set(map(fold, self._schema.inputs))
        strangers = [name for name in self._names or () if fold(name) not in known]
        hint = f" The events have {listed(strangers)}, which it does not know." if strangers else ""
        return (
            f"No event has a value for {listed(lacking)}, which the reference uses. "
            f"That is read as missing, and may bias the ratios.{hint}"
        )

"""From a source's records to events."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from driftcr.data.classes import listed
from driftcr.data.events import EventReader
from driftcr.data.rows import Events
from driftcr.data.schema import Field, Schema
from driftcr.data.table import Table, fold
from driftcr.data.times import likelier_format
from driftcr.errors import InputError, quote, suggest
from driftcr.io.payloads.general import DecoderUnavailableError, parse_each, user_parser
from driftcr.io.payloads.json_events import AS_IT_CAME, NUMBER, JsonEvents, Role, parse_json

__all__ = ["REJECT_REASONS", "Decoder", "DecoderUnavailableError"]

REJECT_REASONS = (
    "malformed",
    "tombstone",
    "too_large",
    "too_deep",
    "unknown_schema",
    "no_fields",
    "wrong_type",
    "not_finite",
    "bad_time",
    "bad_segment",
)
_NAME_SAMPLE = 20
# A field that the labelled rows sometimes lacked may be lacking from a few events by chance.
_ENOUGH_EVENTS = 200


class Decoder:
    """`format` is json, avro or module:function. `time`, `segment` and `label` name fields."""

    def __init__(
        self,
        schema: Schema,
        *,
        format: str = "json",
        time: str | None = None,
        time_format: str | None = None,
        segment: str | None = None,
        label: str | None = None,
        avro_schema: str | Path | None = None,
        schema_registry: str | None = None,
    ) -> None:
        self._reader = EventReader(schema, time, time_format, segment, label)
        given = {"time": time, "segment": segment, "label": label}
        named = {role: name for role, name in given.items() if name is not None}
        self._sightings = _Sightings(schema, named)
        self._parse: Callable[[Sequence[bytes | None]], Table]
        if format == "avro":
            from driftcr.io.payloads.avro import avro_parser

            self._parse = partial(parse_each, parse=avro_parser(avro_schema, schema_registry))
        elif avro_schema is not None or schema_registry is not None:
            raise InputError("--avro-schema and --schema-registry need --format avro.")
        elif format == "json":
            wanted = [(field.name, _role(field)) for field in schema.fields]
            self._parse = JsonEvents(wanted + [(name, AS_IT_CAME) for name in named.values()])
        elif ":" in format:
            self._parse = partial(parse_each, parse=user_parser(format))
        else:
            raise InputError(
                f"The format {quote(format)} is not json, avro or MODULE:FUNCTION."
                + suggest(format, ("json", "avro"))
            )

    def decode(self, records: Sequence[bytes | None] | Table) -> Events:
        """A bad event is listed in `rejects`. DecoderUnavailableError means: try again later."""
        table = records if isinstance(records, Table) else self._parse(records)
        events = self._reader.read(table)
        self._sightings.add(table, events, partial(self._names_in, records, table))
        return events

    def never_seen(self) -> str | None:
        """A message, if no event so far has had the named time, segment or label field."""
        return self._sightings.unseen_option()

    def doubts(self) -> list[str]:
        """Warnings about the events so far, such as a field of the reference that none has."""
        return self._sightings.doubts(time_format_given=self._reader.time_format is not None)

    def _names_in(self, records: Sequence[bytes | None] | Table, table: Table) -> Sequence[str]:
        # The quick JSON path keeps only the names that it was asked for.
        if isinstance(self._parse, JsonEvents) and not isinstance(records, Table):
            table = parse_each(records[:_NAME_SAMPLE], parse_json)
        try:
            return table.flattened().names
        except InputError:
            return table.names


def _role(field: Field) -> Role:
    return {"number": NUMBER, "vector": field.size, "category": AS_IT_CAME}[field.kind]


class _Sightings:
    """Notices what is wrong with a whole stream, though each of its events can be read.

    `named` gives the field that the user named for each role, such as "time".
    """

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

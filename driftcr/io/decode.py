"""From a source's records to events."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from driftcr.data.events import EventReader
from driftcr.data.rows import Events
from driftcr.data.schema import Field, Schema
from driftcr.data.sightings import Sightings
from driftcr.data.table import Table
from driftcr.errors import InputError, quote, suggest
from driftcr.io.payloads.general import DecoderUnavailableError, parse_each, user_parser
from driftcr.io.payloads.json_events import JsonEvents, parse_json
from driftcr.io.payloads.shape import AS_IT_CAME, NUMBER, Role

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
        self._sightings = Sightings(schema, named)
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

"""Avro events, by a schema file or a Confluent-style schema registry."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from graphlib import CycleError, TopologicalSorter
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

from driftcr.errors import InputError, quote
from driftcr.io.payloads.general import BadPayloadError, Parser
from driftcr.io.payloads.registry import Registry

try:
    import fastavro
    from fastavro import _read_py
except ImportError as error:
    raise InputError("Avro needs the avro extra: pip install fastavro") from error

_Reader: TypeAlias = Callable[[BytesIO], Any]
_MAGIC = b"\0"
_HEADER_BYTES = 5


def avro_parser(schema_file: str | Path | None, registry_url: str | None) -> Parser:
    if registry_url is not None and schema_file is None:
        return _by_registry(Registry(registry_url, parse_schema))
    if schema_file is not None and registry_url is None:
        return _by_file(Path(schema_file))
    raise InputError("--format avro needs one of --avro-schema FILE and --schema-registry URL.")


def _by_file(path: Path) -> Parser:
    try:
        read = parse_schema([path.read_text("utf-8-sig")])
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the Avro schema {quote(str(path))}: {error}") from error

    def parse(payload: bytes) -> Mapping[Any, Any]:
        try:
            return _read_record(payload, read)
        except BadPayloadError:
            if not payload.startswith(_MAGIC):
                raise
            return _read_record(payload[_HEADER_BYTES:], read)

    return parse


def _by_registry(registry: Registry) -> Parser:
    def parse(payload: bytes) -> Mapping[Any, Any]:
        if not payload.startswith(_MAGIC) or len(payload) < _HEADER_BYTES:
            raise BadPayloadError("malformed", "it lacks the schema registry's magic byte and id")
        read = registry.schema(int.from_bytes(payload[1:_HEADER_BYTES]))
        return _read_record(payload[_HEADER_BYTES:], read)

    return parse


def parse_schema(texts: list[str]) -> _Reader:
    """A reader of the last schema, which may refer to the named types of those before it."""
    named: dict[str, Any] = {}
    try:
        schema = [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
    except Exception as error:
        raise ValueError(
            f"it is not a valid Avro schema ({type(error).__name__}: {error})"
        ) from error
    # The compiled reader overflows its stack on a deep record, and takes the process with it.
    read = _read_py.schemaless_reader if _is_recursive(named) else fastavro.schemaless_reader
    return partial(read, writer_schema=schema)


def _is_recursive(named: Mapping[str, Any]) -> bool:
    graph = {name: set(_types_in(schema.get("fields", []))) for name, schema in named.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def _types_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, str):
        yield schema
    elif isinstance(schema, list):
        for part in schema:
            yield from _types_in(part)
    elif "fields" in schema:
        yield schema["name"]
    else:
        yield from _types_in([schema[key] for key in ("type", "items", "values") if key in schema])


def _read_record(body: bytes, read: _Reader) -> Mapping[Any, Any]:
    stream = BytesIO(body)
    try:
        event = read(stream)
    except RecursionError:
        raise BadPayloadError("too_deep", "it is nested too deeply") from None
    except Exception:
        event = None
    # Avro has no tags, so bytes left over are the only sign of a wrong schema.
    if not isinstance(event, dict) or stream.tell() != len(body):
        raise BadPayloadError("malformed", "it is not a record of the Avro schema")
    return event

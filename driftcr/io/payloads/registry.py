"""Payloads that name their schema in a Confluent-style registry: Avro, JSON or Protobuf."""

import importlib
import ssl
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote, unquote, urlsplit

from driftcr.errors import InputError
from driftcr.io.credentials import RegistryLogin, basic_login, is_token, read_token, tls_context
from driftcr.io.deadline import in_background
from driftcr.io.payloads.frame import split_frame
from driftcr.io.payloads.json_values import parse_value
from driftcr.io.payloads.parser import BadPayloadError, DecoderUnavailableError
from driftcr.io.source import Headers
from driftcr.io.web import NoAnswerError, ask_json

# Takes what follows the schema's id.
_Reader: TypeAlias = Callable[[bytes], Any]
_SchemaId: TypeAlias = int | uuid.UUID

_FORMATS = ("json", "avro", "protobuf")
_ID_HEADER = "__value_schema_id"
# In that header, a GUID may take the place of the frame.
_GUID, _GUID_ENDS = b"\1", 17
_MAX_REFERENCES = 200
_CACHED_SCHEMAS = 1_000
# A replica of the registry may learn of a new schema a moment after its first event.
_ASK_AGAIN_S = 10
# While the registry is away, callers wait only this long for it: other monitors wait with them.
_OUTAGE_PATIENCE_S = 0.2
# The registry's own codes, which tell its 404 from that of a wrong address.
_NOT_FOUND_CODES = range(40401, 40408)


def registry_parser(
    format: str, url: str, login: RegistryLogin, topic: str | None
) -> Callable[..., Any]:
    """Whatever the format, each record is read as the registry says."""
    if format not in _FORMATS:
        raise InputError(f"--schema-registry goes with --format {', '.join(_FORMATS)}.")
    if format != "json":
        # So that a missing library is named at the start.
        importlib.import_module(f"driftcr.io.payloads.{format}")
    return Registry(url, login, topic).parse


class _Schema(NamedTuple):
    text: str
    kind: str
    # The name by which it refers to each other schema, and where the registry has that one.
    references: dict[str, str]


class _Outage:
    """Repeats a request that failed in the background, since each may take seconds."""

    def __init__(self, request: Callable[[], object], problem: str) -> None:
        self._request, self._problem = request, problem
        self._attempt: Future[object] | None = None

    def check(self) -> None:
        """Raises DecoderUnavailableError until the registry has answered."""
        self._attempt = self._attempt or in_background(self._request)
        if wait([self._attempt], _OUTAGE_PATIENCE_S).done:
            error, self._attempt = self._attempt.exception(), None
            if not isinstance(error, DecoderUnavailableError):
                return
            self._problem = str(error)
        raise DecoderUnavailableError(self._problem)


class Registry:
    """`url` may hold USER:PASSWORD@, which is sent as basic authentication and never shown."""

    def __init__(self, url: str, login: RegistryLogin, topic: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError
            if "@" in parts.path or parts.query or parts.fragment:
                raise ValueError
        except ValueError:
            raise InputError(
                "The schema registry must be http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], "
                "with any of / ? # @ in the password percent-encoded."
            ) from None
        if parts.username and login.token_file:
            raise InputError("Give the schema registry a user in its URL or a token, not both.")
        if not all(is_token(name) and value.isprintable() for name, value in login.headers):
            raise InputError("--schema-registry-headers must be names and values of HTTP headers.")
        if login.key and not login.cert:
            raise InputError("A TLS key needs its certificate: give --schema-registry-cert.")
        if parts.scheme == "http" and (login.ca or login.cert):
            raise InputError("Certificates need a schema registry whose URL starts with https://.")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self._basic = basic_login(user, password) if user else None
        self._login = login
        self._known = lru_cache(_CACHED_SCHEMAS)(self._load)
        self._subject = topic and quote(f"{topic}-value", safe="")
        self._refused: dict[_SchemaId, tuple[float, str]] = {}
        self._outage: _Outage | None = None
        self._credentials()

    def parse(self, payload: bytes, headers: Headers = None) -> Any:
        """The schema's id is in a header of the record, or else in front of the payload."""
        if headers and (named := dict(headers).get(_ID_HEADER)):
            schema_id, rest = _read_header(named)
            return self._reader(schema_id)(rest + payload)
        if payload.startswith(b"{"):
            # From a producer of JSON that does not use the registry.
            return parse_value(payload)
        if (framed := split_frame(payload)) is None:
            raise BadPayloadError("malformed", "it lacks the schema registry's magic byte and id")
        return self._reader(framed[0])(framed[1])

    def _reader(self, schema_id: _SchemaId) -> _Reader:
        until, detail = self._refused.get(schema_id, (0, ""))
        if not detail or time.monotonic() > until:
            try:
                return self._look_up(schema_id)
            except _UnusableError as error:
                detail = f"its schema, id {schema_id}, cannot be used: {error}"
            if len(self._refused) >= _CACHED_SCHEMAS:
                self._refused.clear()
            self._refused[schema_id] = (time.monotonic() + _ASK_AGAIN_S, detail)
        raise BadPayloadError("unknown_schema", detail)

    def _look_up(self, schema_id: _SchemaId) -> _Reader:
        if self._outage is not None:
            self._outage.check()
            self._outage = None
        try:
            return self._known(schema_id)
        except DecoderUnavailableError as error:
            self._outage = _Outage(partial(self._known, schema_id), str(error))
            raise

    def _load(self, schema_id: _SchemaId) -> _Reader:
        schema = self._get_by_id(schema_id)
        try:
            if schema.kind == "JSON":
                return parse_value
            if schema.kind == "AVRO":
                from driftcr.io.payloads.avro import avro_reader

                return avro_reader([*self._referred_to(schema).values(), schema.text])
            if schema.kind == "PROTOBUF":
                from driftcr.io.payloads.protobuf import protobuf_reader

                return protobuf_reader(schema.text, self._referred_to(schema))
        except InputError:
            # A library is missing, and no event should be rejected for that.
            raise
        except ValueError as error:
            raise _UnusableError(error) from None
        raise _UnusableError("it is not Avro, JSON or Protobuf; use --format MODULE:FUNCTION")

    def _referred_to(self, schema: _Schema) -> dict[str, str]:
        """The texts by name, each after those that it refers to in turn."""
        texts: dict[str, str] = {}
        seen: set[str] = set()

        def visit(references: dict[str, str]) -> None:
            for name, path in references.items():
                if name not in seen:
                    seen.add(name)
                    if len(seen) > _MAX_REFERENCES:
                        raise _UnusableError(f"it refers to over {_MAX_REFERENCES} other schemas")
                    other = self._get_version(path)
                    visit(other.references)
                    texts[name] = other.text

        visit(schema.references)
        return texts

    def _get_by_id(self, schema_id: _SchemaId) -> _Schema:
        if isinstance(schema_id, uuid.UUID):
            return self._get(f"schemas/guids/{schema_id}")
        if schema_id < 0:
            raise _UnusableError("no id is negative, so the record has some other framing")
        if self._subject:
            # Each context numbers its own schemas, and the subject tells which is meant.
            with suppress(_UnusableError):
                return self._get(f"schemas/ids/{schema_id}?subject={self._subject}")
        return self._get(f"schemas/ids/{schema_id}")

    def _get_version(self, path: str) -> _Schema:
        try:
            return self._get(path)
        except _UnusableError:
            # Events outlive the soft deletion of a subject.
            return self._get(f"{path}?deleted=true")

    def _get(self, path: str) -> _Schema:
        try:
            status, reply = ask_json(f"{self._url}/{path}", *self._credentials())
        except (NoAnswerError, InputError) as error:
            problem = str(error).removesuffix(".")
            if "CERTIFICATE" in problem:
                problem += "; check --schema-registry-ca and the client certificate"
        else:
            if status == 404 and reply.get("error_code") in _NOT_FOUND_CODES:
                raise _UnusableError("the registry does not have it, or one that it refers to")
            if status == 200 and (schema := _as_schema(reply)):
                return schema
            problem = (
                "its answer is not a schema" if status == 200 else f"it answered HTTP {status}"
            )
            problem += "; check the user name and password, or the token" * (status in (401, 403))
        raise DecoderUnavailableError(f"Cannot use the schema registry at {self._url}: {problem}.")

    def _credentials(self) -> tuple[dict[str, str], ssl.SSLContext | None]:
        login, secure = self._login, self._url.startswith("https")
        proof = f"Bearer {read_token(login.token_file)}" if login.token_file else self._basic
        tls = tls_context(login.ca, login.cert, login.key) if secure else None
        return dict(login.headers) | ({"Authorization": proof} if proof else {}), tls


class _UnusableError(Exception):
    """Why no record of this schema can be read, however long one waits for the registry."""


def _read_header(named: bytes) -> tuple[_SchemaId, bytes]:
    if named.startswith(_GUID) and len(named) >= _GUID_ENDS:
        return uuid.UUID(bytes=named[1:_GUID_ENDS]), named[_GUID_ENDS:]
    if (framed := split_frame(named)) is None:
        raise BadPayloadError("malformed", f"its header {_ID_HEADER} is not a schema's id")
    return framed


def _as_schema(reply: dict[str, Any]) -> _Schema | None:
    try:
        references = {
            str(other["name"]): (
                f"subjects/{quote(other['subject'], safe='')}/versions/{int(other['version'])}"
            )
            for other in reply.get("references") or ()
        }
        return _Schema(str(reply["schema"]), reply.get("schemaType") or "AVRO", references)
    except (ValueError, KeyError, TypeError):
        return None

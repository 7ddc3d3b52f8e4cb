"""Builds kafka-python's clients with safe settings, and explains their failures."""

import contextlib
import gc
import json
import logging
import ssl
import time
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.net.selector import NetworkSelector

from driftcr.errors import InputError, quote, suggest
from driftcr.io.credentials import tls_context
from driftcr.io.kafka import client
from driftcr.io.kafka.options import Address, KafkaOptions
from driftcr.io.kafka.tokens import Tokens

_KNOWN = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_DEFAULTS = {
    "client_id": "driftcr",
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 1000,
    "fetch_max_wait_ms": client.FETCH_WAIT_MS,
    "fetch_min_bytes": client.FETCH_MIN_BYTES,
    "fetch_max_bytes": client.FETCH_MAX_BYTES,
    "max_request_size": client.MAX_REQUEST_BYTES,
    "session_timeout_ms": client.SESSION_TIMEOUT_MS,
    "transaction_timeout_ms": client.TRANSACTION_TIMEOUT_MS,
}
_SAFE = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
}
_BAD_LOGIN = (
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_BAD_RECORD = (
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
)
# A TLS listener's answer to plain text is not a valid frame.
_UNREACHABLE = (
    errors.KafkaConnectionError,
    errors.KafkaTimeoutError,
    errors.InvalidReceiveError,
    errors.NodeNotReadyError,
    errors.RequestTimedOutError,
    OSError,
)


def client_settings(
    address: Address, options: KafkaOptions, tokens: Tokens | None, timeout_s: float
) -> dict[str, Any]:
    """The settings of consumers and producers together."""
    # The library repeats each failure many times, and at debug level it logs passwords and events.
    debugging = logging.getLogger("driftcr").isEnabledFor(logging.DEBUG)
    logging.getLogger("kafka").setLevel(logging.INFO if debugging else logging.CRITICAL)
    waits = dict.fromkeys(["bootstrap_timeout_ms", "max_block_ms"], round(timeout_s * 1000))
    settings = _DEFAULTS | waits | {"security_protocol": options.security_protocol}
    settings["max_poll_records"] = options.poll_records
    for key, value in options.dotted_settings.items():
        name = key.replace(".", "_")
        if name not in _KNOWN:
            raise InputError(f"kafka-python has no setting {quote(name)}.{suggest(name, _KNOWN)}")
        settings[name] = _typed(name, value)
    if options.uses_tls:
        files = options.tls_ca, options.tls_cert, options.tls_key
        settings["ssl_context"] = _tuned(tls_context(*files, options.tls_key_password), settings)
    if tokens:
        settings["sasl_mechanism"] = "OAUTHBEARER"
        settings["sasl_oauth_token_provider"] = _TokenProvider(tokens, options)
    elif options.sasl_mechanism:
        settings["sasl_mechanism"] = options.sasl_mechanism
        settings["sasl_plain_username"] = options.sasl_username
        settings["sasl_plain_password"] = options.sasl_password
    return settings | _SAFE | {"bootstrap_servers": address.servers.split(",")}


def _typed(name: str, value: object) -> object:
    """Flags and variables bring every value as text."""
    if name == "api_version":
        with contextlib.suppress(ValueError):
            return tuple(map(int, str(value).split(".")))
        raise InputError("The Kafka setting 'api_version' is a version such as 2.8.")
    is_flag = isinstance(_KNOWN[name], bool)
    if not (isinstance(_KNOWN[name], int | float) or name.endswith("_bytes")):
        return value
    with contextlib.suppress(ValueError):
        parsed = json.loads(str(value).lower())
        if type(parsed) is (bool if is_flag else int) and parsed >= 0:
            return parsed
    wanted = "true or false" if is_flag else "a whole number"
    raise InputError(f"The Kafka setting {quote(name)} must be {wanted}.")


def _tuned(context: ssl.SSLContext, settings: dict[str, Any]) -> ssl.SSLContext:
    """Apply the TLS settings that the library ignores or gets wrong."""
    context.check_hostname = settings.get("ssl_check_hostname", True)
    try:
        if ciphers := settings.get("ssl_ciphers"):
            context.set_ciphers(ciphers)
        if revoked := settings.get("ssl_crlfile"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    except OSError as error:
        raise InputError(f"Cannot apply ssl_ciphers or ssl_crlfile: {error}") from None
    return context


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, options: KafkaOptions) -> None:
        self._tokens = tokens
        self._extensions = dict(options.oauth_extensions)

    def token(self) -> str:
        return self._tokens.best().text

    def extensions(self) -> dict[str, str]:
        return self._extensions


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """Remembers why the last connection failed, which the library only logs."""

    failure: Exception | None = None

    async def _connect(self, node: Any, conn: Any, **limits: Any) -> None:
        await super()._connect(node, conn, **limits)
        failure = conn.init_future.exception
        # The attempt that the deadline cuts short says less than the ones before it.
        if not (self.failure and isinstance(failure, errors.KafkaTimeoutError)):
            self.failure = failure

    def get_connection(self, node_id: object, **how: Any) -> Any:
        # The library would go on offering the same credentials until its time is up.
        if self.failure and _refusal(self.failure) and not self.bootstrapped:
            raise self.failure
        return super().get_connection(node_id, **how)

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        # The library's TLS handshake has no time limit.
        building = self.call_soon(partial(super()._build_transport, node, timeout_at))
        transport = await self.wait_for(building, max(0, timeout_at - time.monotonic()) * 1000)
        receive = transport._sock_recv

        def receive_last_words() -> tuple[bytes, Exception | None]:
            # The library drops bytes that come with a close, as "wrong password" does.
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = receive_last_words
        return transport


def _refusal(cause: BaseException) -> client.RefusedError | None:
    if isinstance(cause, _BAD_LOGIN):
        return client.bad_login(cause)
    return client.bad_certificate(cause) if "CERTIFICATE" in str(cause) else None


class Connection:
    """One consumer or producer, as `.api`."""

    def __init__(self, kind: Any, settings: dict[str, Any]) -> None:
        self.manager: Any = None
        self._network: Any = None
        own = {key: value for key, value in settings.items() if key in kind.DEFAULT_CONFIG}
        try:
            with self.explained():
                self.api = kind(**own, kafka_client=self._open_network)
        except BaseException:
            # A constructor that fails leaves its thread running.
            self.close_network()
            # It also leaves its failed sockets to the collector, which seldom runs in an outage.
            gc.collect()
            raise

    def _open_network(self, **settings: Any) -> Any:
        selector = NetworkSelector(**settings)
        self.manager = _Manager(selector, **settings)
        # The library does not hand this setting on, and would create a mistyped topic.
        self.manager.cluster.config["allow_auto_create_topics"] = False
        self._network = KafkaNetClient(selector, self.manager)
        return self._network

    def close_consumer(self) -> None:
        with contextlib.suppress(Exception):
            self.api.close(autocommit=False, timeout_ms=1000)
        self.close_network()

    def close_producer(self) -> None:
        with contextlib.suppress(Exception):
            self.api.close(timeout=0)
        # If flushing failed, close() gave up before it reached the sender's thread.
        self.api._sender.force_close()

    def close_network(self) -> None:
        if self._network:
            with contextlib.suppress(Exception):
                self._network.close()

    def send(self, request: Any, timeout_ms: float, node: object = None) -> Future[Any]:
        """A request for which the consumer has no call with a time limit. It does not wait."""
        answer: Future[Any] = Future()

        async def send() -> None:
            try:
                sent = self.manager.send(request, node)
                answer.set_result(await self.manager.wait_for(sent, timeout_ms))
            except Exception as error:
                answer.set_exception(error)

        self.manager.call_soon(send)
        return answer

    def ask(self, request: Any, timeout_ms: float, node: object) -> Any:
        return self.send(request, timeout_ms, node).result(timeout_ms / 1000)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Raise whatever the library raises as a ClientError: not all of it is a KafkaError."""
        try:
            yield
        except client.ClientError:
            raise
        except errors.KafkaConfigurationError as error:
            raise InputError(f"kafka-python refuses its settings: {error}") from None
        except Exception as error:
            raise self.explain(error) from None

    def explain(self, error: BaseException | None) -> client.ClientError:
        error = error or errors.KafkaTimeoutError("no broker answered")
        if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
            return client.OutOfRangeError(str(error))
        if isinstance(error, _BAD_RECORD):
            return client.RecordRefusedError(str(error))
        if isinstance(error, errors.AuthorizationError):
            return client.forbidden(error)
        cause = (self.manager and self.manager.failure) or error
        if refusal := _refusal(cause):
            return refusal
        words = str(cause) or type(cause).__name__
        unreachable = isinstance(cause, _UNREACHABLE)
        return client.unreachable(words) if unreachable else client.ClientError(words)

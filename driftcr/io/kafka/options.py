"""Where a topic is, how to reach it, and what to do when it is not as it was left."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from driftcr.errors import InputError, quote, suggest

CHOICES = {
    "client": ("kafka-python", "confluent"),
    "on_lost_offsets": ("earliest", "latest", "stop"),
    "on_recreated_topic": ("earliest", "latest", "stop"),
    "on_missing_topic": ("wait", "stop"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
}
# Client settings that counting exactly once rests on, under the names of both libraries.
_RESERVED = re.compile(
    r"(topic\.)?(enable\.auto\.commit|auto\.commit\.enable|auto\.offset\.reset|isolation\.level"
    r"|allow\.auto\.create\.topics|bootstrap\.servers|metadata\.broker\.list|group\.id"
    r"|transactional\.id|enable\.idempotence|(request\.required\.)?acks|enable\.partition\.eof"
    r"|check\.crcs|(key|value)\.(de)?serializer|default\.topic\.config|kafka\.client"
    r"|partition\.assignment\.strategy|group\.protocol)"
)
_SECRET_SETTING = re.compile(r"password|secret|token|jaas|\.pem|oauthbearer\.config|proxy")
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)
_TOPIC = re.compile(r"(?!\.\.?$)[\w.-]{1,249}", re.ASCII)
_URL_FORM = "kafka://HOST:PORT[,HOST:PORT]/TOPIC"


class Address(NamedTuple):
    """A topic and the servers to ask first."""

    servers: str
    topic: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Read a URL. The port is 9092 unless given.

        >>> Address.parse("kafka://a,b:9093/events")
        Address(servers='a:9092,b:9093', topic='events')
        """
        if "@" in url or "?" in url:
            # Not quoted: it may hold a password.
            raise InputError(
                f"A Kafka URL is {_URL_FORM}, with no user, password or query. "
                "Use --kafka-sasl-username and --kafka-sasl-password-file."
            )
        hosts, _, topic = url.removeprefix("kafka://").partition("/")
        servers = [found for host in hosts.split(",") if (found := _SERVER.fullmatch(host))]
        ports = [int(server[2] or 9092) for server in servers]
        well_formed = url.startswith("kafka://") and topic and len(servers) > hosts.count(",")
        if not well_formed or not all(0 < port < 65536 for port in ports):
            raise InputError(f"{quote(url)} is not of the form {_URL_FORM}.")
        if not _TOPIC.fullmatch(topic):
            raise InputError(
                f"{quote(topic)} is not a topic name: use letters, digits, '.', '_' and '-'."
            )
        return cls(",".join(f"{s[1]}:{p}" for s, p in zip(servers, ports, strict=True)), topic)

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.topic}"


@dataclass(frozen=True)
class KafkaOptions:
    """The user's choices, checked. `settings` go to the client library as they are."""

    start: str = "earliest"
    client: str = "kafka-python"
    group: str = "driftcr"
    on_lost_offsets: str = "earliest"
    on_recreated_topic: str = "earliest"
    on_missing_topic: str = "wait"
    tls: bool = False
    tls_ca: str | Path | None = None
    tls_cert: str | Path | None = None
    tls_key: str | Path | None = None
    tls_key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    settings: Mapping[str, object] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise InputError(
                    f"Kafka option {name} is one of {', '.join(choices)}, not {quote(value)}."
                    + suggest(value, choices)
                )
        if not self.group:
            raise InputError("The Kafka group needs a name.")
        self.start_ms()
        self._check_security()
        self._check_settings()

    def start_ms(self) -> int | None:
        """Where a first start begins, if that is a time. One without a zone is in UTC."""
        if self.start in ("earliest", "latest"):
            return None
        try:
            time = datetime.fromisoformat(self.start)
        except ValueError:
            raise InputError(
                "--start is earliest, latest or a time such as 2025-01-31T09:00:00Z, "
                f"not {quote(self.start)}."
            ) from None
        return max(0, round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)

    @property
    def security_protocol(self) -> str:
        if self.sasl_mechanism:
            return "SASL_SSL" if self.uses_tls else "SASL_PLAINTEXT"
        return "SSL" if self.uses_tls else "PLAINTEXT"

    @property
    def dotted_settings(self) -> dict[str, object]:
        """The settings, with dots for underscores: either spelling suits either library."""
        return {key.lower().replace("_", "."): value for key, value in self.settings.items()}

    def redact(self, text: str) -> str:
        """A library's message, without any secret that it may quote."""
        secrets = [v for k, v in self.dotted_settings.items() if _SECRET_SETTING.search(k)]
        for secret in filter(None, [self.sasl_password, self.tls_key_password, *secrets]):
            text = re.sub(rf"(?<!\w){re.escape(str(secret))}(?!\w)", "***", text)
        return text

    def _check_security(self) -> None:
        sasl = (self.sasl_mechanism, self.sasl_username, self.sasl_password)
        if any(sasl) and not all(sasl):
            raise InputError(
                "SASL needs all of --kafka-sasl-mechanism, --kafka-sasl-username and a password "
                "(--kafka-sasl-password-file or DRIFTCR_KAFKA_SASL_PASSWORD)."
            )
        if (self.tls_key or self.tls_key_password) and not self.tls_cert:
            raise InputError("A TLS key needs its certificate: give --kafka-tls-cert.")

    def _check_settings(self) -> None:
        secured = self.security_protocol != "PLAINTEXT"
        for key in self.dotted_settings:
            if _RESERVED.fullmatch(key):
                raise InputError(
                    f"The Kafka setting {quote(key)} cannot be changed: "
                    "driftcr sets it, so that every event counts exactly once."
                )
            if secured and key == "security.protocol":
                raise InputError("Give security.protocol or the TLS and SASL options, not both.")


def tls_context(options: KafkaOptions) -> ssl.SSLContext:
    """A context that checks the broker's certificate and name, and shows the client's if given."""
    try:
        context = ssl.create_default_context(cafile=options.tls_ca)
    except OSError as error:
        raise InputError(
            f"Cannot load the CA certificate {quote(str(options.tls_ca))}: {error.strerror}."
        ) from None
    if options.tls_cert:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = options.tls_key_password or ""
            context.load_cert_chain(options.tls_cert, options.tls_key, password)
        except OSError as error:
            raise InputError(
                f"Cannot load the client certificate {quote(str(options.tls_cert))} with the key "
                f"{quote(str(options.tls_key or options.tls_cert))}: {error.strerror}. "
                "Both must be PEM and belong together, and the key's password must be right."
            ) from None
    return context

"""Certificates and secrets. They are read for each new connection, so renewed ones are used."""

import base64
import ssl
from pathlib import Path
from typing import NamedTuple

from driftcr.errors import InputError, quote
from driftcr.io.text import read_small_text


class RegistryLogin(NamedTuple):
    """What the schema registry is shown. The files are read for each request."""

    ca: str | Path | None = None
    cert: str | Path | None = None
    key: str | Path | None = None
    token_file: str | Path | None = None
    headers: tuple[tuple[str, str], ...] = ()


def read_secret(file: str | Path, what: str) -> str:
    if secret := read_small_text(file, what).removesuffix("\n").removesuffix("\r"):
        return secret
    raise InputError(f"Cannot use {what} {file}: it is empty.")


def read_token(file: str | Path) -> str:
    token = read_secret(file, "the token file").strip()
    if not is_token(token):
        raise InputError(f"The token file {file} must hold one token and nothing else.")
    return token


def is_token(text: str) -> bool:
    """Whether it fits in an HTTP header and in a SASL message."""
    return bool(text) and text.isascii() and text.isprintable() and " " not in text


def basic_login(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tls_context(
    ca: str | Path | None,
    cert: str | Path | None = None,
    key: str | Path | None = None,
    key_password: str | None = None,
) -> ssl.SSLContext:
    """A context that checks the server's certificate and name, and shows the client's if given."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(
            f"Cannot load the CA certificate {quote(str(ca))}: {error.strerror}."
        ) from None
    # From 3.13 on, Python refuses a CA from a plain `openssl req -x509`. Kafka's clients do not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert:
        try:
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert, key, key_password or "")
        except OSError as error:
            raise InputError(
                f"Cannot load the client certificate {quote(str(cert))} with the key "
                f"{quote(str(key or cert))}: {error.strerror}. "
                "Both must be PEM and belong together, and the key's password must be right."
            ) from None
    return context

"""Tokens, certificates and passwords that change under a running source, on both clients."""

import base64
import logging
import os
import shutil
import socket
import ssl
import threading
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from driftcr.errors import InputError
from driftcr.io.credentials import basic_login, tls_context
from driftcr.io.kafka.group import Group
from driftcr.io.kafka.options import CHOICES, KafkaOptions
from driftcr.io.kafka.results import ResultsTopic
from driftcr.io.kafka.source import KafkaSource
from driftcr.io.kafka.tokens import tokens_for
from driftcr.io.sinks import Sink
from driftcr.stream.view import Alarm
from tests.support.daemon import Daemon, wait_for
from tests.support.kafka_reading import numbered, read, read_until_down
from tests.support.secure_broker import KEY_PASSWORD, PASSWORD, USER, unsigned_token
from tests.support.web import json_server

TOKEN_LIFE_S = 12
CLIENT = {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "app", "sasl_password": "s3cret +&"}


@pytest.fixture
def token_server():
    def answer(request):
        if request.headers["Authorization"] != basic_login("app", "s3cret+%2B%26"):
            return 401, {"error": "invalid_client"}
        if server.away:
            return 503, {}
        return 200, {"access_token": unsigned_token(TOKEN_LIFE_S), "expires_in": TOKEN_LIFE_S}

    with json_server(answer) as server:
        server.away = False
        yield server


def url(secure, listener, topic):
    return f"kafka://{secure.addresses[listener]}/{topic}"


def replace_file(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_tokens_outlive_the_first(secure, token_server, tmp_path, request, caplog):
    """The broker ends a session with its token. Every kind of client shares one wait."""
    caplog.set_level(logging.DEBUG)
    topic, results, sink = (secure.create_topic() for _ in range(3))
    file = tmp_path / "token"
    finished = threading.Event()
    request.addfinalizer(finished.set)

    def renew():
        while not finished.is_set():
            replace_file(file, unsigned_token(TOKEN_LIFE_S) + "\n")
            finished.wait(0.5)

    threading.Thread(target=renew, daemon=True).start()
    wait_for(file.exists)
    by_server = CLIENT | {"oauth_token_url": token_server.url, "oauth_scope": "read all"}
    by_file = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_file": file}
    sources, writers, groups = [], [], []
    for client in CHOICES["client"]:
        options = KafkaOptions(client=client, group=uuid.uuid4().hex, **by_server)
        other = KafkaOptions(client=client, oauth_extensions={"pool": "a"}, **by_file)
        sources += [KafkaSource(url(secure, "SASL", topic), o) for o in (options, other)]
        writers.append(Sink(ResultsTopic(url(secure, "SASL", results), options), "test"))
        ends = url(secure, "SASL", topic), url(secure, "SASL", sink)
        groups.append(Group(*ends, options, "same", to_end=False))
    for opened in *sources, *writers, *groups:
        request.addfinalizer(opened.close)

    def keep_going(done):
        def turn():
            for source, values in zip(sources, seen, strict=True):
                values += [value for chunk in source.poll(0) for value in chunk.records]
            return all([group.claim(0) for group in groups]) and done()  # noqa: C419

        wait_for(turn, 150)

    seen = [[] for _ in sources]
    secure.produce(topic, [b"first"])
    keep_going(lambda: all(seen))
    until = time.monotonic() + 1.1 * TOKEN_LIFE_S
    keep_going(lambda: time.monotonic() > until)
    secure.produce(topic, [b"later"])
    for writer in writers:
        writer.write([Alarm("misfit", True, None, "eu", 1, 1.0, 9.0)])
    keep_going(lambda: seen == [[b"first", b"later"]] * 4 and all(w.flush(0) for w in writers))
    for group in groups:

        def published(group=group):
            claim = group.claim(0.1)
            position = {"topic_id": None, "first_partitions": 1, "offsets": {"0": 0}}
            return claim and group.publish({0: [b"later"]}, position)

        wait_for(published, 150)
    forms = {request.body for request in token_server.requests}
    assert forms == {"grant_type=client_credentials&scope=read+all"}
    assert "s3cret" not in caplog.text
    assert unsigned_token(1)[:15] not in caplog.text


def test_a_token_server_that_is_away_is_waited_for(secure, token_server, open_source):
    token_server.away = True
    source = open_source(url(secure, "SASL", "events"), **CLIENT, oauth_token_url=token_server.url)
    read_until_down(source, "gave no token (HTTP 503)")
    token_server.away = False
    assert read(source, 3) == numbered(0, 3)


def test_a_refused_client_or_token_stops_the_start(secure, token_server, open_source, tmp_path):
    wrong = CLIENT | {"sasl_password": "s3cret-no", "oauth_token_url": token_server.url}
    with pytest.raises(InputError, match=r"token server .* refused.*invalid_client"):
        read(open_source(url(secure, "SASL", "events"), **wrong), 1)
    (tmp_path / "token").write_text(unsigned_token(-100))
    stale = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_file": tmp_path / "token"}
    with pytest.raises(InputError, match="authentication failed"):
        read(open_source(url(secure, "SASL", "events"), **stale), 1)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up credentials, and no way to look for others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret-made-up")


def test_an_msk_token_is_signed_for_the_brokers_region(aws):
    options = KafkaOptions(sasl_mechanism="AWS_MSK_IAM")
    token = tokens_for(options, "b-1.a.b.c2.kafka.eu-west-1.amazonaws.com:9098").fresh()
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(token.text + "==").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    key, _, region, *_ = signed["X-Amz-Credential"][0].split("/")
    assert (key, region) == ("MADEUPKEY", "eu-west-1")
    assert 600 < token.expires_s - time.time() <= 900
    assert options.security_protocol == "SASL_SSL"
    with pytest.raises(InputError, match="--kafka-aws-region"):
        tokens_for(options, "127.0.0.1:9098")


def test_a_role_keeps_its_session_name_when_its_credentials_are_renewed(aws, monkeypatch, tmp_path):
    def assume(_):
        # Within minutes of their end, credentials are renewed at each use.
        until = datetime.fromtimestamp(time.time() + 300, UTC).isoformat()
        keys = "<AccessKeyId>A</AccessKeyId><SecretAccessKey>B</SecretAccessKey>"
        keys += f"<SessionToken>C</SessionToken><Expiration>{until}</Expiration>"
        result = "AssumeRoleWithWebIdentityResult"
        return 200, f"<R><{result}><Credentials>{keys}</Credentials></{result}></R>".encode()

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    (tmp_path / "identity").write_text("made-up")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "identity"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/made-up")
    tokens = tokens_for(KafkaOptions(sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1"), "")
    with json_server(assume) as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL", sts.url)
        tokens.fresh()
        before = len(sts.requests)
        # AWS's library names a new session after the second.
        time.sleep(1.1)
        tokens.refused()
        tokens.fresh()
    names = [parse_qs(request.body)["RoleSessionName"][0] for request in sts.requests]
    assert 0 < before < len(names)
    assert len(set(names)) == 1


def test_an_msk_token_reaches_the_broker(secure, open_source, aws):
    """Apache's broker cannot check it, so its refusal is as far as a test can go."""
    options = {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1"}
    source = open_source(
        url(secure, "SASLTLS", "events"), tls_ca=secure.folder / "ca.pem", **options
    )
    with pytest.raises(InputError, match=r"authentication failed.*invalid_token"):
        read(source, 1)


def reconnect(secure, topic, source):
    """A source builds new clients when its topic grows."""
    secure.add_partitions(topic, len(source.status().partitions) + 1)


def test_a_renewed_certificate_is_used_and_a_half_written_one_waited_out(
    secure, open_source, tmp_path
):
    topic = secure.create_topic()
    cert, key = (shutil.copy(secure.folder / f"client.{end}", tmp_path) for end in ("pem", "key"))
    login = {"tls_ca": secure.folder / "ca.pem", "tls_key_password": KEY_PASSWORD}
    source = open_source(url(secure, "MTLS", topic), tls_cert=cert, tls_key=key, **login)
    read(source, 0)
    whole = (tmp_path / "client.pem").read_text()
    (tmp_path / "client.pem").write_text(whole[:200])
    secure.produce(topic, numbered(0, 1))
    assert read(source, 1) == numbered(0, 1)
    reconnect(secure, topic, source)
    read_until_down(source, "Cannot load the client certificate")
    # This one is valid and has no rights, so its refusal shows that the broker saw it.
    for end, path in ("pem", cert), ("key", key):
        shutil.copy(secure.folder / f"broker.{end}", path)
    read_until_down(source, "not authorized")
    for end, path in ("pem", cert), ("key", key):
        shutil.copy(secure.folder / f"client.{end}", path)
    secure.produce(topic, numbered(1, 2))
    assert read(source, 1) == numbered(1, 2)


def test_a_password_file_is_read_for_each_connection(secure, open_source, tmp_path):
    topic, file = secure.create_topic(), tmp_path / "password"
    file.write_text(PASSWORD + "\r\n", "utf-16", newline="")
    login = {"sasl_mechanism": "PLAIN", "sasl_username": USER, "sasl_password_file": file}
    source = open_source(url(secure, "SASL", topic), **login)
    read(source, 0)
    file.write_text("s3cret-of-tomorrow")
    reconnect(secure, topic, source)
    read_until_down(source, "authentication failed")
    file.write_text(PASSWORD)
    secure.produce(topic, numbered(0, 1))
    assert read(source, 1) == numbered(0, 1)


def test_a_ca_without_key_usage_is_not_refused(secure, monkeypatch):
    default = ssl.create_default_context

    def as_in_python_3_13(**arguments):
        context = default(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    host, port = secure.addresses["TLS"].split(":")
    context = tls_context(secure.folder / "ca.pem")
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=host) as link:
        assert link.getpeercert()["issuer"] == ((("commonName", "ca"),),)


def test_a_tls_listener_that_accepts_and_stays_silent(reference_file):
    with socket.create_server(("127.0.0.1", 0)) as silent, ExitStack() as running:
        at = f"kafka://127.0.0.1:{silent.getsockname()[1]}"
        flags = [reference_file, "--source", f"{at}/a", "--kafka-tls", "--kafka-client"]
        processes = [
            running.enter_context(Daemon(*flags, client, *more, command=command))
            for client in CHOICES["client"]
            for command, more in [("run", []), ("sketch", ["--sink", f"{at}/b"])]
        ]
        for process in processes:
            wait_for(lambda process=process: "no usable answer" in process.get("/readyz")[1], 90)
        for process in processes:
            process.process.terminate()
        assert [process.process.wait(60) for process in processes] == [0] * 4

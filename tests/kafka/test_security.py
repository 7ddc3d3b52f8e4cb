"""TLS and SASL against a real broker, on both clients."""

import logging

import pytest

from driftcr.errors import InputError
from tests.support.daemon import Daemon, run_driftcr
from tests.support.kafka_reading import numbered, read, read_until_down
from tests.support.secure_broker import GUEST, KEY_PASSWORD, PASSWORD, USER
from tests.support.traffic import as_payloads, traffic

CA = {"tls_ca": "ca.pem"}
MUTUAL = CA | {"tls_cert": "client.pem", "tls_key": "client.key", "tls_key_password": KEY_PASSWORD}


def login(mechanism, user=USER, password=PASSWORD):
    return {"sasl_mechanism": mechanism, "sasl_username": user, "sasl_password": password}


@pytest.fixture
def connect(secure, open_source, monkeypatch, caplog):
    """Opens a source on a listener. Whatever follows, no log line may hold a secret."""
    monkeypatch.chdir(secure.folder)
    caplog.set_level(logging.DEBUG)
    yield lambda listener, **options: open_source(
        f"kafka://{secure.addresses[listener]}/events", **options
    )
    assert not [line for line in caplog.get_records("call") if "s3cret" in line.getMessage()]


@pytest.mark.parametrize(
    ("listener", "options"),
    [
        ("TLS", CA),
        ("MTLS", MUTUAL),
        ("SASL", login("PLAIN")),
        ("SASL", login("SCRAM-SHA-256")),
        ("SASLTLS", CA | login("PLAIN")),
        ("SASLTLS", CA | login("SCRAM-SHA-512")),
    ],
)
def test_reads(connect, listener, options):
    source = connect(listener, **options)
    assert read(source, 3) == numbered(0, 3)
    assert "s3cret" not in repr([source.name, source.status(), source.position()])


@pytest.mark.parametrize(
    ("listener", "options", "message"),
    [
        ("SASL", login("PLAIN", password="s3cret-but-wrong"), "authentication failed.*password"),
        ("SASLTLS", CA | login("SCRAM-SHA-512", password="s3cret-no"), "authentication failed"),
        ("SASL", login("PLAIN", user=GUEST), "not authorized"),
        ("TLS", {"tls_ca": "other-ca.pem"}, "TLS failed: check --kafka-tls-ca"),
        ("TLS", {"tls_ca": "nowhere.pem"}, "CA certificate 'nowhere.pem': No such file"),
        ("MTLS", MUTUAL | {"tls_key_password": "s3cret-no"}, "key's password"),
        ("MTLS", MUTUAL | {"tls_key_password": None}, "key's password"),
    ],
)
def test_a_refusal_at_the_start_stops_the_run_and_says_why(connect, listener, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(connect(listener, **options), 1)
    assert "s3cret" not in str(refusal.value)


def test_the_brokers_name_is_checked(secure, open_source):
    url = f"kafka://{secure.addresses['TLS']}/events".replace("127.0.0.1", "localhost")
    with pytest.raises(InputError, match="TLS failed"):
        read(open_source(url, tls_ca=secure.folder / "ca.pem"), 1)


@pytest.mark.parametrize(("listener", "options"), [("TLS", {}), ("SASL", {}), ("MTLS", CA)])
def test_missing_security_options_are_hinted_at(connect, listener, options):
    source = connect(listener, timeout_s=0.5, **options)
    try:
        read_until_down(source, "TLS and SASL options")
    except InputError as refusal:
        # The broker's TLS alert does not always get through before the connection closes.
        assert listener == "MTLS"
        assert "client certificate" in str(refusal)  # noqa: PT017


@pytest.mark.parametrize("listener", ["MTLS", "SASLTLS"])
def test_no_process_shows_a_secret(secure, reference_file, tmp_path, client, listener):
    topic, sink = secure.create_topic(), secure.create_topic()
    secure.produce(topic, as_payloads(traffic(100, 0.3)[0]))
    (tmp_path / "password").write_text(PASSWORD + "\n")
    options = {"kafka_client": client, "kafka_tls_ca": "ca.pem", "log_level": "debug", "name": sink}
    if listener == "MTLS":
        options |= {f"kafka_{key}": value for key, value in MUTUAL.items()}
    else:
        options |= {"kafka_sasl_mechanism": "SCRAM-SHA-256", "kafka_sasl_username": USER}
        options |= {"kafka_sasl_password_file": str(tmp_path / "password")}
    how = {"env": {f"DRIFTCR_{k.upper()}": v for k, v in options.items()}, "cwd": secure.folder}
    events, sketches = (f"kafka://{secure.addresses[listener]}/{name}" for name in (topic, sink))
    state = tmp_path / "state"
    merging = ["--source", sketches, "--format", "sketch", "--state", state]
    sketching = ["--source", events, "--sink", sketches, "--flush-every", "0.2s"]
    with (
        Daemon(reference_file, *merging, **how) as merger,
        Daemon(reference_file, *sketching, command="sketch", **how) as worker,
    ):
        merger.wait_for_value("driftcr_events_total", 100, 150)
        shown = [p.get(path)[1] for p in (merger, worker) for path in ("/", "/metrics", "/readyz")]
        assert merger.stop() == 0
    shown += [merger.logs, worker.logs, run_driftcr("inspect", state, "--json").stdout]
    shown += [file.read_text(errors="replace") for file in state.iterdir()]
    assert not [text for text in shown if "s3cret" in text]


def test_the_daemon_says_that_a_password_is_wrong(secure, reference_file, client):
    flags = ["--source", f"kafka://{secure.addresses['SASL']}/events", "--listen", "127.0.0.1:0"]
    flags += ["--kafka-sasl-mechanism", "PLAIN", "--kafka-sasl-username", USER]
    variables = {"DRIFTCR_KAFKA_SASL_PASSWORD": "s3cret-no", "DRIFTCR_KAFKA_CLIENT": client}
    result = run_driftcr("run", reference_file, *flags, env=variables, status=2)
    assert "authentication failed: check the SASL user name, password" in result.stderr
    assert "s3cret" not in result.stderr

import pytest

from driftcr.errors import InputError
from driftcr.io.kafka.options import Address, KafkaOptions

BY_FILE = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_file": "token"}


def test_an_ipv6_address():
    assert Address.parse("kafka://[::1]:9093/a.b_c-d") == ("[::1]:9093", "a.b_c-d")


@pytest.mark.parametrize(
    "url",
    ["kafka://h", "kafka://h/", "kafka:///t", "kafka://h,/t", "kafka://h:x/t", "kafka://h:65536/t"],
)
def test_a_malformed_url_shows_the_form(url):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(url)


@pytest.mark.parametrize("topic", ["a/b", "..", "a b", "é"])
def test_an_impossible_topic(topic):
    with pytest.raises(InputError, match="not a topic name"):
        Address.parse(f"kafka://h/{topic}")


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="--kafka-sasl-password-file") as refusal:
        Address.parse("kafka://me:s3cret@h/t")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "yesterday"}, "earliest, latest or a time"),
        ({"on_lost_offsets": "lastest"}, "Did you mean 'latest'"),
        ({"sasl_mechanism": "scram-sha-256"}, "Did you mean 'SCRAM-SHA-256'"),
        ({"sasl_mechanism": "PLAIN", "sasl_username": "me"}, "needs all of"),
        ({"sasl_password": "s3cret"}, "needs all of"),
        ({"sasl_password": "s3cret", "sasl_password_file": "f"}, "not both"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs either"),
        ({"sasl_mechanism": "OAUTHBEARER", "oauth_token_url": "https://h/token"}, "client's id"),
        ({"oauth_token_file": "token"}, "need --kafka-sasl-mechanism OAUTHBEARER"),
        (BY_FILE | {"oauth_extensions": {"a b": "c"}}, "letters only"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "sasl_username": "me"}, "takes no user"),
        ({"tls_key": "client.key"}, "needs its certificate"),
        ({"tls": True, "settings": {"security_protocol": "PLAINTEXT"}}, "not both"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        KafkaOptions(**options)


@pytest.mark.parametrize(
    "key",
    [
        "enable_auto_commit",
        "isolation.level",
        "AUTO_OFFSET_RESET",
        "topic.auto.offset.reset",
        "allow.auto.create.topics",
        "request.required.acks",
    ],
)
def test_settings_cannot_undo_the_safe_ones(key):
    with pytest.raises(InputError, match="cannot be changed"):
        KafkaOptions(settings={key: "x"})


def test_secrets_are_neither_shown_nor_quoted():
    options = KafkaOptions(
        sasl_mechanism="PLAIN",
        sasl_username="me",
        sasl_password="s3cret.1",
        settings={"sasl.oauthbearer.client.secret": "s3cret.2"},
    )
    assert "s3cret" not in repr(options)
    assert options.redact("me: 's3cret.1' or s3cret.2") == "me: '***' or ***"

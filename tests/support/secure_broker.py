"""A broker with a listener for each kind of security, and the certificates to reach them."""

import base64
import json
import shutil
import subprocess
import time

import pytest

from tests.support.broker import Broker

USER, PASSWORD, KEY_PASSWORD = "alice", "s3cret-of-alice", "s3cret-of-the-key"
# May log in, and may do nothing.
GUEST = "guest"
_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2"
_LOGIN = "org.apache.kafka.common.security"


def make_certificates(folder):
    """ca.pem signs broker.pem and client.pem; other-ca.pem signs nothing."""
    if not shutil.which("openssl"):
        pytest.skip("Certificates are made with openssl: apt-get install openssl")

    def request(name, more):
        command = f"openssl req -x509 {_NEW_KEY} -subj /CN={name} -keyout {name}.key {more}"
        arguments = [*command.split(), "-out", f"{name}.pem"]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)

    for name in "ca", "other-ca":
        request(name, "-noenc")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    request("broker", f"{signed} -noenc -addext subjectAltName=IP:127.0.0.1")
    request("client", f"{signed} -passout pass:{KEY_PASSWORD}")
    both = (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    (folder / "keystore.pem").write_text(both)


def unsigned_token(life_s):
    """A JSON Web Token for USER, which the broker's default check for OAUTHBEARER takes."""
    parts = {"alg": "none"}, {"sub": USER, "iat": time.time() - 200, "exp": time.time() + life_s}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join(encoded).decode() + "."


def secure_broker(folder):
    make_certificates(folder)
    users = f'user_{USER}="{PASSWORD}" user_{GUEST}="{PASSWORD}"'
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        # With this, a session also ends with its token.
        "connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": f"User:ANONYMOUS;User:{USER};User:CN=client",
    }
    for listener in "sasl", "sasltls":
        for mechanism, module in {
            "plain": f"{_LOGIN}.plain.PlainLoginModule required {users};",
            "scram-sha-256": f"{_LOGIN}.scram.ScramLoginModule required;",
            "scram-sha-512": f"{_LOGIN}.scram.ScramLoginModule required;",
            "oauthbearer": f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";',
        }.items():
            settings[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    scram = [f"--add-scram=SCRAM-SHA-{n}=[name={USER},password={PASSWORD}]" for n in (256, 512)]
    listeners = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
    return Broker(folder, listeners=listeners, settings=settings, format_arguments=scram)

"""Tokens for Amazon MSK, from AWS's own signer."""

import logging
import os
import re
from functools import partial
from typing import Any

from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import (
    generate_auth_token_from_credentials_provider,
)
from botocore.credentials import CredentialProvider, RefreshableCredentials
from botocore.session import Session

from driftcr.errors import InputError
from driftcr.io.deadline import within
from driftcr.io.kafka.client import ClientError, RefusedError
from driftcr.io.kafka.options import KafkaOptions

_TIMEOUT_S = 10.0
_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


class Signer(CredentialProvider):  # type: ignore[misc]
    def __init__(self, region: str) -> None:
        self._region = region
        self._credentials: Any = None

    def sign(self) -> tuple[str, float]:
        """A token, and when it expires."""
        # At debug level it logs what it signs, session token included.
        logging.getLogger("botocore").setLevel(logging.WARNING)
        generate = partial(generate_auth_token_from_credentials_provider, self._region, self)
        try:
            text, expires_ms = within(_TIMEOUT_S, generate)
        except RefusedError:
            raise
        except Exception as error:
            raise ClientError(f"AWS's signer gave no token ({error})") from None
        return text, expires_ms / 1000

    def load(self) -> Any:
        # A role is kept: assumed anew, its session would have another name, and brokers refuse a
        # renewed token of another principal.
        if not isinstance(self._credentials, RefreshableCredentials):
            self._credentials = Session().get_credentials()
        if self._credentials is None:
            raise RefusedError(
                "no AWS credentials were found: give this process a role, a profile, "
                "or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        return self._credentials.get_frozen_credentials()


def region_of(options: KafkaOptions, servers: str) -> str:
    named = _HOST.search(servers)
    variable = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if region := options.aws_region or (named[1] if named else variable):
        return region
    raise InputError("The brokers' names do not show their AWS region: give --kafka-aws-region.")

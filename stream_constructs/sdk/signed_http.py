"""Signed HTTP requests: the one way out for every call that skips botocore's client."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoCredentialsError

from stream_constructs.sdk.connections import Connections, Response

if TYPE_CHECKING:
    from botocore.config import Config
    from botocore.credentials import ReadOnlyCredentials
    from botocore.session import Session


class Scope(NamedTuple):
    """What a signature is good for."""

    service: str
    region: str


class _Request(AWSRequest):
    @property
    def body(self) -> Any:
        return self.data  # the signer reads it, and botocore would prepare a request to find it


class SignedHttp:
    """Sends with a session's credentials and botocore's signer, and raises botocore's errors.

    Args:
        endpoint: Decides whether the environment's proxy applies.
        ca_bundle: In place of the one that the session or the environment names.
    """

    def __init__(
        self, session: Session, endpoint: str, config: Config, ca_bundle: str | None = None
    ) -> None:
        self._credentials = session.get_credentials()
        self._connections = Connections(
            endpoint, config, ca_bundle or session.get_config_variable("ca_bundle")
        )

    def credentials(self) -> ReadOnlyCredentials:
        """Return the keys to sign with now, which botocore renews before they run out."""
        if self._credentials is None:
            raise NoCredentialsError
        return self._credentials.get_frozen_credentials()

    def send(
        self, method: str, url: str, headers: dict[str, str], body: bytes, scope: Scope
    ) -> Response:
        """Make one attempt, and return the whole response, whatever its status."""
        request, signed = _Request(method, url, data=body), dict(headers)
        request.headers = signed  # type: ignore[assignment]  # botocore's own kind are slow
        SigV4Auth(self.credentials(), *scope).add_auth(request)
        if "AWS_LAMBDA_FUNCTION_NAME" in os.environ and (trace := os.getenv("_X_AMZN_TRACE_ID")):
            # Lambda counts the hops in it, to stop a function that keeps invoking itself.
            signed["X-Amzn-Trace-Id"] = quote(trace, safe="-=;:+&[]{}\"',")
        return self._connections.send(method, url, signed, body)

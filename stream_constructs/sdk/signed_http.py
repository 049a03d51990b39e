"""Signed HTTP requests: the one way out for every call that skips botocore's client."""

from __future__ import annotations

import os
import socket
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoCredentialsError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies

if TYPE_CHECKING:
    from botocore.awsrequest import AWSResponse
    from botocore.config import Config
    from botocore.credentials import ReadOnlyCredentials
    from botocore.session import Session


class Scope(NamedTuple):
    """What a signature is good for."""

    service: str
    region: str


class SignedHttp:
    """Sends with botocore's credentials, signer and connections, and so raises its errors.

    Args:
        endpoint: Decides whether the environment's proxy applies.
        verify: A CA bundle, in place of the one that the session or the environment names.
    """

    def __init__(
        self, session: Session, endpoint: str, config: Config, verify: str | bool | None = None
    ) -> None:
        settings: Any = config  # the stubs list none of its attributes
        bundle: Any = session.get_config_variable("ca_bundle") if verify is None else verify
        if bundle is None:
            bundle = os.environ.get("REQUESTS_CA_BUNDLE", True)
        # Without this, a small body waits about 40 ms for the server to acknowledge the headers.
        options: list[Any] = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        if settings.tcp_keepalive:
            options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
        self._credentials = session.get_credentials()
        self._connections = URLLib3Session(
            verify=bundle,
            proxies=get_environ_proxies(endpoint) if settings.proxies is None else settings.proxies,
            proxies_config=settings.proxies_config,
            client_cert=settings.client_cert,
            timeout=(settings.connect_timeout, settings.read_timeout),  # type: ignore[arg-type]
            max_pool_connections=settings.max_pool_connections,
            socket_options=options,
        )

    def credentials(self) -> ReadOnlyCredentials:
        """Return the keys to sign with now, which botocore renews before they run out."""
        if self._credentials is None:
            raise NoCredentialsError
        return self._credentials.get_frozen_credentials()

    def send(
        self, method: str, url: str, headers: dict[str, str], body: bytes, scope: Scope
    ) -> AWSResponse:
        """Make one attempt, and return the whole response, whatever its status."""
        request = AWSRequest(method, url, headers, body)
        SigV4Auth(self.credentials(), *scope).add_auth(request)
        prepared = request.prepare()
        if "AWS_LAMBDA_FUNCTION_NAME" in os.environ and (trace := os.getenv("_X_AMZN_TRACE_ID")):
            # Lambda counts the hops in it, to stop a function that keeps invoking itself.
            prepared.headers["X-Amzn-Trace-Id"] = quote(trace, safe="-=;:+&[]{}\"',")
        return self._connections.send(prepared)

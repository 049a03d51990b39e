"""Pooled HTTP connections that are set up, and that fail, as botocore's do.

botocore's own read the CA bundle again for each connection, which takes longer than 50 requests.
"""

from __future__ import annotations

import os
import socket
import ssl
import threading
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import urllib3
from botocore import exceptions
from botocore.httpsession import get_cert_path
from urllib3 import exceptions as causes

from stream_constructs.sdk.proxies import Proxy, proxies_for, proxy_at

if TYPE_CHECKING:
    from botocore.config import Config

# In this order, since urllib3 counts a refused connection as a timeout.
_ERRORS: dict[type[Exception], type[exceptions.BotoCoreError]] = {
    causes.SSLError: exceptions.SSLError,
    causes.NewConnectionError: exceptions.EndpointConnectionError,
    causes.ProxyError: exceptions.ProxyConnectionError,
    causes.ConnectTimeoutError: exceptions.ConnectTimeoutError,
    causes.ReadTimeoutError: exceptions.ReadTimeoutError,
    causes.ProtocolError: exceptions.ConnectionClosedError,
    Exception: exceptions.HTTPClientError,
}
_NEVER = urllib3.Retry(False)


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes


class Connections:
    """Takes its timeouts, pool size and proxies from a client's `Config`.

    Args:
        endpoint: Decides whether the environment's proxy applies.
        ca_bundle: The file of the authorities to trust, if it is not botocore's default.
    """

    def __init__(self, endpoint: str, config: Config, ca_bundle: str | None) -> None:
        settings: Any = config  # the stubs list none of its attributes
        # Without this, a small body waits about 40 ms for the server to acknowledge the headers.
        socket_options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        if settings.tcp_keepalive:
            socket_options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
        self._proxies = proxies_for(endpoint, settings.proxies)
        self._ca_bundle = ca_bundle or os.getenv("REQUESTS_CA_BUNDLE") or str(get_cert_path(True))
        self._options: dict[str, Any] = {
            "timeout": urllib3.Timeout(
                connect=settings.connect_timeout, read=settings.read_timeout
            ),
            "maxsize": settings.max_pool_connections,
            "socket_options": socket_options,
        }
        self._pools: dict[str, urllib3.HTTPConnectionPool] = {}
        self._setting_up = threading.Lock()  # a fork could copy a global one while it is held

    def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        """Make one attempt, and return the whole response, whatever its status."""
        scheme, _, host, *path = url.split("/", 3)
        try:
            pool = self._pools.get(origin := f"{scheme}//{host}") or self._open(origin)
            # A proxy tunnels HTTPS, but forwards plain HTTP, for which it needs the whole URL.
            target = url if pool.proxy and scheme == "http:" else f"/{''.join(path)}"
            response = pool.urlopen(
                method,
                target,
                body or None,
                headers,
                _NEVER,
                redirect=False,
                assert_same_host=False,
                decode_content=False,
            )
        except Exception as error:
            kind = next(ours for cause, ours in _ERRORS.items() if isinstance(error, cause))
            proxy = self._proxy_for(url)
            raise kind(endpoint_url=url, proxy_url=proxy and proxy.url, error=error) from error
        received = {name.lower(): value for name, value in response.headers.itermerged()}
        return Response(response.status, received, response.data)

    def _proxy_for(self, url: str) -> Proxy | None:
        address = self._proxies.get(url.partition(":")[0])
        return proxy_at(address) if address else None

    def _open(self, origin: str) -> urllib3.HTTPConnectionPool:
        proxy = self._proxy_for(origin)
        options = dict(self._options)
        if proxy and proxy.url.startswith("https:"):
            # Not our context: urllib3 1, which a function may have, would check no host name.
            options["ca_certs"] = self._ca_bundle
        with self._setting_up:  # a batch's threads all get here at once
            if origin.startswith("https:"):
                options["ssl_context"] = _context_trusting(self._ca_bundle)
            manager = (
                urllib3.ProxyManager(proxy.url, proxy_headers=proxy.headers, **options)
                if proxy
                else urllib3.PoolManager(**options)
            )
            return self._pools.setdefault(origin, manager.connection_from_url(origin))


@cache
def _context_trusting(ca_bundle: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # urllib3 then checks the name itself. Its version 1 withholds an IP address from the context.
    context.check_hostname = context.hostname_checks_common_name = False
    try:
        context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise causes.SSLError(f"cannot read the CA bundle {ca_bundle}: {error}") from error
    return context

"""Pooled HTTP connections that are set up, and that fail, as botocore's do.

botocore's own read the CA bundle again for each connection, which takes longer than 50 requests.
"""

from __future__ import annotations

import os
import socket
import threading
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import urllib3
from botocore import exceptions
from botocore.httpsession import (
    ProxyConfiguration,
    create_urllib3_context,
    get_cert_path,
    mask_proxy_url,
)
from botocore.utils import get_environ_proxies
from urllib3 import exceptions as causes

if TYPE_CHECKING:
    from ssl import SSLContext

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
_setting_up = threading.Lock()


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
        proxies = get_environ_proxies(endpoint) if settings.proxies is None else settings.proxies
        # Without this, a small body waits about 40 ms for the server to acknowledge the headers.
        socket_options = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        if settings.tcp_keepalive:
            socket_options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
        self._proxies = ProxyConfiguration(proxies)
        self._ca_bundle = ca_bundle or os.getenv("REQUESTS_CA_BUNDLE") or str(get_cert_path(True))
        self._options: dict[str, Any] = {
            "timeout": urllib3.Timeout(
                connect=settings.connect_timeout, read=settings.read_timeout
            ),
            "maxsize": settings.max_pool_connections,
            "socket_options": socket_options,
        }
        self._pools: dict[str, urllib3.HTTPConnectionPool] = {}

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
            proxy = mask_proxy_url(self._proxies.proxy_url_for(url) or "")
            raise kind(endpoint_url=url, proxy_url=proxy, error=error) from error
        received = {name.lower(): value for name, value in response.headers.itermerged()}
        return Response(response.status, received, response.data)

    def _open(self, origin: str) -> urllib3.HTTPConnectionPool:
        proxy = self._proxies.proxy_url_for(origin)
        with _setting_up:  # a batch's threads all get here at once
            is_secure = any(url and url.startswith("https:") for url in (origin, proxy))
            context = _context_trusting(self._ca_bundle) if is_secure else None
            options: dict[str, Any] = self._options | {"ssl_context": context}
            manager = (
                urllib3.ProxyManager(
                    proxy,
                    proxy_headers=self._proxies.proxy_headers_for(proxy),
                    proxy_ssl_context=context,
                    **options,
                )
                if proxy
                else urllib3.PoolManager(**options)
            )
            return self._pools.setdefault(origin, manager.connection_from_url(origin))


@cache
def _context_trusting(ca_bundle: str) -> SSLContext:
    context: SSLContext = create_urllib3_context()
    try:
        context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise causes.SSLError(f"cannot read the CA bundle {ca_bundle}: {error}") from error
    return context

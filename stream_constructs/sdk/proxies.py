"""Choosing a proxy as botocore does, with none of its undocumented helpers."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass


class Proxy(NamedTuple):
    url: str
    """Without the user and password, so that an error may show it."""
    headers: dict[str, str]


def proxies_for(endpoint: str, configured: Mapping[str, str] | None) -> Mapping[str, str]:
    """Return the address of a client's proxy for each scheme that has one."""
    if configured is not None:
        return configured
    return {} if proxy_bypass(urlsplit(endpoint).netloc) else getproxies()


def proxy_at(address: str) -> Proxy:
    if not address.startswith(("http:", "https:")):
        address = f"http://{address.removeprefix('//')}"
    parts, headers = urlsplit(address), {}
    if parts.username and parts.password:
        login = f"{unquote(parts.username)}:{unquote(parts.password)}"
        headers["Proxy-Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    return Proxy(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", headers)

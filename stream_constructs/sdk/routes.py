"""Where a call goes, and how it is signed.

That depends on the Region, the environment, the profile, the credentials' account and any ARN in
the call, by rules that change with botocore. So none of them is repeated here. botocore prepares a
request that names the same resources, and the answer is read off it instead of sending it.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from botocore import xform_name
from botocore.exceptions import UnsupportedSignatureVersionError

from stream_constructs.sdk.signed_http import Scope

if TYPE_CHECKING:
    from collections.abc import Iterable

    from botocore.awsrequest import AWSPreparedRequest
    from botocore.client import BaseClient

_SIGNED_FOR = re.compile(r"AWS4-HMAC-SHA256 Credential=.*/\d{8}/([^/]*)/([^/]+)/aws4_request")
_CBOR_PATH = re.compile(r"service/[^/]+/operation/[^/]+$")  # where botocore prefers that to JSON
_MOST_REMEMBERED = 256


class Route(NamedTuple):
    url: str
    scope: Scope
    user_agent: str


class _Prepared(Exception):
    """Carries a request out of botocore, just before it would be sent."""

    def __init__(self, request: AWSPreparedRequest) -> None:
        self.request = request


class Routes:
    """Asks botocore once for each operation, set of resources and access key.

    Args:
        client: Validates no parameters, and from now on sends none of these operations.
    """

    def __init__(self, client: BaseClient, operations: Iterable[str]) -> None:
        self._client = client
        self._known: dict[tuple[str, str, str | None], Route] = {}
        for operation in operations:
            client.meta.events.register(f"before-send.*.{operation}", _hold_back)

    def find(self, operation: str, resources: dict[str, Any], access_key: str | None) -> Route:
        key = operation, repr(resources), access_key
        if (route := self._known.get(key)) is None:
            if len(self._known) >= _MOST_REMEMBERED:
                self._known.clear()
            route = self._known[key] = self._ask(operation, resources)
        return route

    def _ask(self, operation: str, resources: dict[str, Any]) -> Route:
        try:
            getattr(self._client, xform_name(operation))(**resources)
        except _Prepared as prepared:
            return _route_of(prepared.request)
        raise RuntimeError(f"a hook answered {operation} before botocore had chosen its endpoint")


def _hold_back(request: AWSPreparedRequest, **_: object) -> NoReturn:
    raise _Prepared(request)


def _route_of(request: AWSPreparedRequest) -> Route:
    authorization, user_agent = (
        value.decode() if isinstance(value := request.headers.get(name, ""), bytes) else value
        for name in ("Authorization", "User-Agent")
    )
    if not (signed := _SIGNED_FOR.match(authorization)):
        raise UnsupportedSignatureVersionError(signature_version=authorization.partition(" ")[0])
    region, service = signed.groups()
    return Route(_CBOR_PATH.sub("", request.url), Scope(service, region), user_agent)

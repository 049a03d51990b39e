"""Making a call without botocore's hooks, serializer and parser, which are most of its cost."""

from __future__ import annotations

import random
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache
from http.client import responses
from typing import TYPE_CHECKING, Any, cast
from zlib import crc32

from botocore.exceptions import ChecksumError, ClientError, HTTPClientError
from botocore.parsers import create_parser

from stream_constructs.runtime.transient import is_transient

if TYPE_CHECKING:
    from botocore.client import BaseClient

    from stream_constructs.sdk.connections import Response
    from stream_constructs.sdk.operations import Operation
    from stream_constructs.sdk.protocols import Fields
    from stream_constructs.sdk.routes import Routes
    from stream_constructs.sdk.signed_http import SignedHttp

_LONGEST_WAIT_SECONDS = 20


class DirectCall:
    """Stands in for one method of a client, with the same parameters, results and errors."""

    def __init__(
        self, name: str, operation: Operation, client: BaseClient, routes: Routes, http: SignedHttp
    ) -> None:
        config: Any = client.meta.config
        self._name = name
        self._operation = operation
        self._client = client
        self._routes = routes
        self._http = http
        self._headers = operation.protocol.headers(name)
        self._attempts = config.retries.get("total_max_attempts", 3)

    def __call__(self, **params: Any) -> Fields:
        operation = self._operation
        if operation.token and operation.token not in params:
            params[operation.token] = str(uuid.uuid4())
        resources, body = operation.resources(params), operation.protocol.write(params)
        retries = 0
        while True:
            route = self._routes.find(self._name, resources, self._http.credentials().access_key)
            headers = self._headers | {"User-Agent": route.user_agent}
            try:
                response = self._http.send("POST", route.url, headers, body, route.scope)
                return self._result_of(response, retries)
            except Exception as error:
                if retries + 1 >= self._attempts or not is_transient(error):
                    raise
                time.sleep(_backoff(error, retries))
            retries += 1

    def _result_of(self, response: Response, retries: int) -> Fields:
        status, headers, body = response
        if (expected := headers.get("x-amz-crc32")) and expected != (actual := str(crc32(body))):
            raise ChecksumError(
                checksum_type="crc32", expected_checksum=expected, actual_checksum=actual
            )
        if status >= 300:
            raise self._error_of(status, headers, body, retries)
        try:
            result = self._operation.protocol.read(body)
        except ValueError as error:
            # botocore would return no fields, which for a batch says that every entry was taken.
            raise HTTPClientError(error=f"unreadable answer to {self._name}: {error}") from None
        if self._operation.finish:
            self._operation.finish(result)
        metadata = {"HTTPStatusCode": status, "HTTPHeaders": headers, "RetryAttempts": retries}
        if "x-amzn-requestid" in headers:
            metadata["RequestId"] = headers["x-amzn-requestid"]
        result["ResponseMetadata"] = metadata
        return result

    def _error_of(
        self, status: int, headers: dict[str, str], body: bytes, retries: int
    ) -> Exception:
        protocol = self._operation.protocol
        parser: Any = create_parser(protocol.name)
        try:
            fields = parser.parse({"status_code": status, "headers": headers, "body": body}, None)
        except Exception:
            # A gateway's own page. botocore would lose the status, which shows an outage as one.
            fields = {
                "Error": {"Code": str(status), "Message": responses.get(status, "")},
                "ResponseMetadata": {"HTTPStatusCode": status, "HTTPHeaders": headers},
            }
        fields["ResponseMetadata"]["RetryAttempts"] = retries
        code = fields.get("Error", {}).get("Code")
        if shape := self._client.meta.service_model.shape_for_error_code(code):
            # Such as CancellationReasons, whose items botocore's parser would decode.
            with suppress(ValueError):
                details, members = protocol.read(body), shape.members  # type: ignore[attr-defined]
                fields |= {name: details[name] for name in members if name in details}
        error_class = cast("type[ClientError]", self._client.exceptions.from_code(code))
        return error_class(fields, self._name)


def remembering(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a client's method, as one that does not parse the same answer twice.

    It keeps every answer for as long as it lives, and equal results share their contents.
    """
    if not isinstance(method, DirectCall):
        return method
    call, protocol = copy(method), copy(method._operation.protocol)
    parse = cache(method._operation.protocol.read)
    protocol.read = lambda body: dict(parse(body))  # type: ignore[method-assign]
    call._operation = method._operation._replace(protocol=protocol)
    return call


def _backoff(error: Exception, retries: int) -> float:
    """Wait as botocore's standard mode does, which is longer after a throttle."""
    throttled = (
        isinstance(error, ClientError)
        and error.response["ResponseMetadata"]["HTTPStatusCode"] < 500
    )
    return random.uniform(0, min((1 if throttled else 0.05) * 2**retries, _LONGEST_WAIT_SECONDS))

"""Signed requests to OpenSearch's own API, for which botocore has no client."""

from hashlib import sha256
from urllib.parse import urlencode

from botocore.config import Config
from botocore.session import Session

from stream_constructs.sdk import signed_http

_CONNECT_SECONDS = 2
_READ_SECONDS = 30  # an ingest pipeline, or a new field, can make one request slow
_ONLY_OUTCOMES = urlencode({"filter_path": "error,items.*.status,items.*.error"})


class SignedHttp:
    """Talks to the domain or collection with the given ARN. It never retries."""

    def __init__(self, session: Session, endpoint: str, arn: str, *, connections: int) -> None:
        _, _, service, region, *_ = arn.split(":")
        self._scope = signed_http.Scope(service, region)
        self._endpoint = endpoint.rstrip("/")
        config = Config(
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_READ_SECONDS,
            max_pool_connections=connections,
        )
        self._http = signed_http.SignedHttp(session, endpoint, config)

    def request(self, method: str, path: str, body: bytes) -> tuple[int, bytes]:
        """Return the response's status and body."""
        is_bulk = path.endswith("/_bulk")
        if is_bulk and self._scope.service == "es":  # AWS documents the filter only for domains
            path += f"?{_ONLY_OUTCOMES}"
        headers = {
            "Content-Type": f"application/{'x-ndjson' if is_bulk else 'json'}",
            "X-Amz-Content-SHA256": sha256(body).hexdigest(),  # collections require it
        }
        response = self._http.send(method, self._endpoint + path, headers, body, self._scope)
        return response.status, response.body

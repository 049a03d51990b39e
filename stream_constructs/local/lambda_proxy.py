"""The Lambda API as clients see it: MiniStack's, with the state of our own pollers put in."""

import json
import ssl
from collections.abc import Mapping
from typing import Any

import urllib3

from stream_constructs.local.emulator import Emulator
from stream_constructs.local.http_server import Request, Response
from stream_constructs.local.poller import Poller

_MAPPINGS_PATH = "/2015-03-31/event-source-mappings"
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "connection")


class LambdaProxy:
    """Passes a pause or a resume on to the poller. Functions ask MiniStack itself."""

    def __init__(self, emulator: Emulator, pollers: Mapping[str, Poller]) -> None:
        self._endpoint = emulator.endpoint
        self._pollers = pollers
        context = ssl.create_default_context(cafile=emulator.certificate)
        self._upstream = urllib3.PoolManager(ssl_context=context, maxsize=32, retries=False)

    def __call__(self, request: Request) -> Response:
        uuid = request.path.rpartition("/")[2]
        poller = self._pollers.get(uuid)
        enable = request.json().get("Enabled") if poller and request.method == "PUT" else None
        reply = self._upstream.request(
            request.method,
            self._endpoint + request.path,
            body=request.body,
            headers=request.headers,
        )
        body = reply.data
        if request.path.startswith(_MAPPINGS_PATH) and reply.status < 300 and body:
            if poller and enable is not None:
                poller.enabled = enable
            document = json.loads(body)
            for mapping in document.get("EventSourceMappings", [document]):
                self._with_state(mapping)
            body = json.dumps(document).encode()
        headers = {k: v for k, v in reply.headers.items() if k.lower() not in _FRAMING_HEADERS}
        return Response(reply.status, body, headers)

    def _with_state(self, mapping: dict[str, Any]) -> dict[str, Any]:
        if poller := self._pollers.get(mapping.get("UUID", "")):
            mapping["State"] = "Enabled" if poller.enabled else "Disabled"
            mapping["LastProcessingResult"] = poller.last_result
        return mapping

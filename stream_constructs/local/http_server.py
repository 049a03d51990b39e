"""Small HTTP services on loopback, for what MiniStack lacks."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes

    @property
    def operation(self) -> str:
        """The operation's name, in AWS's JSON protocol."""
        return self.headers.get("x-amz-target", "").rpartition(".")[2]

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})

    @staticmethod
    def of(document: object, status: int = 200) -> "Response":
        return Response(status, json.dumps(document).encode())


class ServiceError(Exception):
    """Raise this from a service to answer as AWS does with an error."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(f"{code}: {message}")
        self.response = Response.of({"__type": code, "message": message}, status)


Service = Callable[[Request], Response]


@contextlib.contextmanager
def serve(service: Service) -> Iterator[str]:
    """Serve on a free loopback port, and give its URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            try:
                response = service(Request(self.command, self.path, headers, body))
            except ServiceError as error:
                response = error.response
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(response.body)))
            with contextlib.suppress(ConnectionError):  # the caller has stopped waiting
                self.end_headers()
                self.wfile.write(response.body)

        do_DELETE = do_GET = do_POST = do_PUT = answer  # noqa: N815

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

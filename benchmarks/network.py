"""A loopback server that answers for AWS after a delay, over a link of limited bandwidth.

It has a process of its own, so neither side is billed for its CPU or waits for its lock, and both
pay in full for serializing, signing, HTTP and parsing.
"""

import asyncio
import contextlib
import gc
import json
import math
import os
import select
import selectors
import subprocess
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from benchmarks import services
from benchmarks.timing import ROOT
from stream_constructs.local.environment import (
    DEFAULT_ACCOUNT,
    DEFAULT_REGION,
    aws_variables,
    isolated,
)
from stream_constructs.local.http_server import Request
from stream_constructs.runtime.values import Item

BITS_A_SECOND = 625e6
"""Each way, shared by all connections, as Lambda allows one execution environment."""

_METER, _LOAD = "/meter", "/load"


@contextlib.contextmanager
def simulated_aws() -> Iterator[None]:
    """Point every AWS client of this process, and of its children, at the server."""
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            variables = aws_variables(
                endpoint=f"http://127.0.0.1:{int(server.stdout.readline())}",
                certificate=Path(os.devnull),
                empty_file=Path(os.devnull),
                account=DEFAULT_ACCOUNT,
                region=DEFAULT_REGION,
            )
            del variables["AWS_CA_BUNDLE"], variables["NODE_EXTRA_CA_CERTS"]
            with mock.patch.dict(os.environ, isolated(variables), clear=True):
                yield
        finally:
            server.terminate()


def endpoint() -> str:
    return os.environ["AWS_ENDPOINT_URL"]


def usage_of(work: Callable[[], object]) -> Counter[str]:
    """Do the work, and return the requests that it made and the units that AWS would bill."""
    _control("PUT", _METER)
    work()
    return Counter(_control("DELETE", _METER))


def load(table: str, items: list[Item]) -> None:
    """Put items into a table, as the application would have, with no delay."""
    _control("PUT", _LOAD, [{"TableName": table, "Item": item} for item in items])


def _control(method: str, path: str, document: object = None) -> Any:
    with contextlib.closing(HTTPConnection(urlsplit(endpoint()).netloc)) as connection:
        connection.request(method, path, json.dumps(document).encode())
        return json.load(connection.getresponse())


class _Link:
    """One direction of the network. Messages cross it one after another."""

    def __init__(self) -> None:
        self._free_at = 0.0

    def carry(self, size: int, start: float) -> float:
        """Return when the last byte arrives."""
        self._free_at = max(self._free_at, start) + 8 * size / BITS_A_SECOND
        return self._free_at


_up, _down = _Link(), _Link()


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._head: tuple[str, str, dict[str, str]] | None = None

    def data_received(self, data: bytes) -> None:
        if not (self._received or self._head):
            self._began = self._loop.time()
        self._received += data
        if self._head is None and not self._read_head():
            return
        if len(self._received) >= int(self._head[2].get("content-length", 0)):
            request = Request(*self._head, bytes(self._received))
            self._received, self._head = bytearray(), None
            self._respond(request)

    def _read_head(self) -> bool:
        self._head_size = self._received.find(b"\r\n\r\n")
        if self._head_size < 0:
            return False
        first, *lines = self._received[: self._head_size].decode().split("\r\n")
        del self._received[: self._head_size + 4]
        fields = (line.partition(": ") for line in lines)
        method, path, _ = first.split()
        self._head = method, path, {name.lower(): value for name, _, value in fields}
        if "expect" in self._head[2]:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return True

    def _respond(self, request: Request) -> None:
        if request.path in (_METER, _LOAD):
            self._transport.write(_response(200, json.dumps(_obey(request))))
            return
        arrived = max(
            _up.carry(self._head_size + len(request.body), self._began), self._loop.time()
        )
        if services.tables.usage is not None:
            services.tables.usage.update(services.usage_of(request))
        try:
            response = _response(*services.answer(request, arrived))
        except Exception as error:
            traceback.print_exc()
            # Not a 500, which a recipe would wait out for minutes.
            refusal = {"__type": "NotSimulated", "message": repr(error)}
            response = _response(400, json.dumps(refusal))
        ready = arrived + services.delay_of(request)
        self._loop.call_at(ready, self._send, response, ready)

    def _send(self, response: bytes, ready: float) -> None:
        self._loop.call_at(_down.carry(len(response), ready), self._transport.write, response)


def _obey(request: Request) -> object:
    if request.path == _LOAD:
        return len([services.tables.write("Put", action, math.inf) for action in request.json()])
    # Metering is slow, so it is off while anything is timed.
    usage = services.tables.usage
    services.tables.usage = Counter() if request.method == "PUT" else None
    return usage


def _response(status: int, text: str) -> bytes:
    body = text.encode()
    return (
        f'HTTP/1.1 {status} -\r\nETag: "1"\r\nContent-Length: {len(body)}\r\n\r\n'.encode() + body
    )


async def _serve() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(_Connection, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


class _PreciseSelector(selectors.DefaultSelector):
    """The default rounds each wait up to a whole millisecond, which is a tenth of a request."""

    def select(self, timeout: float | None = None) -> Any:
        select.select([self], [], [], timeout)
        return super().select(0)


if __name__ == "__main__":
    gc.disable()  # stored items hold no cycles, and walking them would delay answers
    with asyncio.Runner(
        loop_factory=lambda: asyncio.SelectorEventLoop(_PreciseSelector())
    ) as runner:
        runner.run(_serve())

"""What AWS puts in front of OpenSearch: TLS, and a check of each request's signature."""

import contextlib
import hashlib
import hmac
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(.+?)/(.+), SignedHeaders=(.+), Signature=(\w+)"
)


def is_signed(method, path, headers, body, *, secret, region, service):
    """Work the signature out from the bytes that arrived, without botocore."""
    parts = _AUTHORIZATION.fullmatch(headers.get("Authorization", ""))
    digest = hashlib.sha256(body).hexdigest()
    if not parts or headers["X-Amz-Content-SHA256"] != digest:
        return False
    _, _, names, signature = parts.groups()
    time = headers["X-Amz-Date"]
    scope = [time[:8], region, service, "aws4_request"]
    signed = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    path, _, query = path.partition("?")
    pairs = "&".join(
        sorted(f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in parse_qsl(query))
    )
    request = "\n".join([method, quote(path), pairs, signed, names, digest])
    text = ["AWS4-HMAC-SHA256", time, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()]
    key = f"AWS4{secret}".encode()
    for part in [*scope, "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature


@contextlib.contextmanager
def front_door(pem, admits, request, port=0):
    """Pass the requests that `admits` to `request`, and yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            admitted = admits(self.command, self.path, self.headers, body)
            status, reply = request(self.command, self.path, body) if admitted else (403, b"")
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_HEAD = do_POST = do_PUT = answer  # noqa: N815

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

import contextlib
import multiprocessing
import select
import socket
import ssl
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import (
    ConnectionClosedError,
    NoCredentialsError,
    ProxyConnectionError,
    SSLError,
)

from stream_constructs.sdk import assume_role, connections, new_session, services, sink_client
from stream_constructs.sdk.signed_http import Scope, SignedHttp
from tests.sdk.both_ways import clients


def signature_for(request, credentials, scope):
    """Sign what the server received, as AWS does to check it."""
    names = request.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    headers = {name: request.headers[name] for name in names}
    received = AWSRequest(request.method, f"http://host{request.path}", headers, request.body)
    received.context["timestamp"] = request.headers["x-amz-date"]
    auth = SigV4Auth(credentials, *scope)
    return auth.signature(auth.string_to_sign(received, auth.canonical_request(received)), received)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("POST", "/", b"{}"), ("GET", "/a%2Cb/_search?size=1&q=a%20b", b""), ("PUT", "/a", b"")],
)
def test_the_signature_covers_what_arrives(server, monkeypatch, method, path, body):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token")
    scope, http = Scope("es", "eu-west-1"), SignedHttp(new_session(), server.url, Config())
    response = http.send(method, server.url + path, {"Content-Type": "text/plain"}, body, scope)

    [request] = server.requests
    assert (response.status, response.body) == (200, b"{}")
    assert (request.method, request.path, request.body) == (method, path, body)
    assert request.headers["authorization"].endswith(
        "/eu-west-1/es/aws4_request, "
        "SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, "
        f"Signature={signature_for(request, Credentials('test', 'test'), scope)}"
    )


def test_an_assumed_roles_keys_are_renewed_before_they_run_out(server):
    issued = []

    def assume(**request):
        issued.append(f"key{len(issued)}")
        lasts = timedelta(hours=1) if len(server.requests) else timedelta(seconds=30)
        keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "SessionToken"), issued[-1])
        return {"Credentials": keys | {"Expiration": datetime.now(UTC) + lasts}}

    session = assume_role(SimpleNamespace(assume_role=assume), "role", new_session())
    dynamodb = sink_client(services.DYNAMODB, session=session)
    assert not issued
    for _ in range(3):
        dynamodb.scan(TableName="orders")

    first, second, third = (each.headers["x-amz-security-token"] for each in server.requests)
    assert first != second == third == issued[-1]
    keys, scope = Credentials(third, third), Scope("dynamodb", "us-east-1")
    last = server.requests[-1]
    assert last.headers["authorization"].endswith(signature_for(last, keys, scope))


def test_missing_credentials_are_botocores_error(server, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    for client in clients("dynamodb"):
        with pytest.raises(NoCredentialsError):
            client.scan(TableName="orders")
    assert not server.requests


def test_lambdas_trace_goes_along_so_that_it_can_stop_a_loop(server, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "f")
    pair = clients("dynamodb")
    for trace in ("Root=1-a;Lineage=1:b:0", "Root=1-a;Lineage=1:b:1 é"):
        monkeypatch.setenv("_X_AMZN_TRACE_ID", trace)
        for client in pair:
            client.scan(TableName="orders")
    traces = [request.headers["x-amzn-trace-id"] for request in server.requests]
    assert traces[0] == traces[1] != traces[2] == traces[3]


@pytest.mark.parametrize(
    ("no_proxy", "config", "proxied"),
    [("", Config(), True), ("127.0.0.1", Config(), False), ("", Config(proxies={}), False)],
)
def test_the_environments_proxy_is_used_as_by_botocore(
    server, monkeypatch, no_proxy, config, proxied
):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", no_proxy)
    monkeypatch.delenv("NO_PROXY", raising=False)
    for client in clients("dynamodb", config=config):
        client.scan(TableName="orders")
    assert [each.path for each in server.requests] == [f"{server.url}/" if proxied else "/"] * 2


class Handler(BaseHTTPRequestHandler):
    """A server that closes each connection, and a proxy that tunnels to loopback."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "9" if self.path == "/cut-short" else "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.send_response_only(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


@contextlib.contextmanager
def running(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.tunnels, server.address = [], f"127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.fixture
def private_tls(request, tmp_path):
    """A server's URL, and the CA bundle without which nobody trusts it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(getattr(request, "param", "127.0.0.1")).configure_cert(context)
    authority.cert_pem.write_to_path(bundle := str(tmp_path / "ca.pem"))
    with running(context) as https:
        yield f"https://{https.address}", bundle


@pytest.mark.parametrize("named_by", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "verify"])
def test_a_ca_bundle_is_found_as_by_botocore(private_tls, monkeypatch, named_by):
    url, bundle = private_tls
    monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)
    monkeypatch.setenv(named_by, bundle)
    options = {"verify": bundle} if named_by == "verify" else {}
    for client in clients("dynamodb", endpoint_url=url, **options):
        assert client.scan(TableName="orders")["ResponseMetadata"]["HTTPStatusCode"] == 200


def test_an_unknown_certificate_is_refused(private_tls):
    for client in clients("dynamodb", endpoint_url=private_tls[0]):
        with pytest.raises(SSLError):
            client.scan(TableName="orders")


@pytest.mark.parametrize("private_tls", ["other.example"], indirect=True)
def test_a_trusted_certificate_for_another_host_is_refused(private_tls):
    url, bundle = private_tls
    for client in clients("dynamodb", endpoint_url=url, verify=bundle):
        with pytest.raises(SSLError, match="doesn't match"):
            client.scan(TableName="orders")


def test_a_missing_ca_bundle_is_refused(private_tls, tmp_path):
    for client in clients("dynamodb", endpoint_url=private_tls[0], verify=str(tmp_path / "none")):
        with pytest.raises(SSLError, match="No such file"):
            client.scan(TableName="orders")


def test_the_ca_bundle_is_read_once_for_all_connections(private_tls):
    url, bundle = private_tls
    dynamodb = clients("dynamodb", endpoint_url=url, verify=bundle)[1]
    dynamodb.scan(TableName="orders")
    Path(bundle).unlink()
    assert dynamodb.scan(TableName="orders")["ResponseMetadata"]["HTTPStatusCode"] == 200


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_a_thread_connects_can_connect(server, monkeypatch):
    began, forked = threading.Event(), threading.Event()
    monkeypatch.setattr(connections, "_context_trusting", lambda _: began.set() or forked.wait(9))

    def send(url):
        connections.Connections(url, Config(), None).send("POST", url, {}, b"{}")

    with ThreadPoolExecutor(1) as thread:
        thread.submit(send, "https://127.0.0.1:9")
        assert began.wait(9)
        child = multiprocessing.get_context("fork").Process(target=send, args=[server.url])
        child.start()
        forked.set()
    child.join(9)
    child.kill()
    assert len(server.requests) == 1


@pytest.mark.parametrize("start", ["http://", "//", ""])
def test_https_is_tunnelled_through_a_proxy_with_its_password(private_tls, start):
    url, bundle = private_tls
    with running() as proxy:
        config = Config(proxies={"https": f"{start}me:p%40ss@{proxy.address}"})
        for client in clients("dynamodb", config=config, endpoint_url=url, verify=bundle):
            client.scan(TableName="orders")
    assert proxy.tunnels == [(url.removeprefix("https://"), "Basic bWU6cEBzcw==")] * 2


def test_an_error_about_a_proxy_hides_its_password(server):
    with running() as proxy:
        config = Config(proxies={"http": f"http://me:secret@{proxy.address}"})
    for client in clients("dynamodb", config=config):
        with pytest.raises(ProxyConnectionError, match=proxy.address) as raised:
            client.scan(TableName="orders")
        assert "secret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("name", ["127.0.0.1", "other.example"])
def test_a_tls_proxy_needs_a_certificate_for_its_own_name(private_tls, name):
    url, bundle = private_tls
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(bundle, append=True)
    with running(context) as proxy:
        config = Config(proxies={"https": f"https://{proxy.address}"})
        dynamodb = clients("dynamodb", config=config, endpoint_url=url, verify=bundle)[1]
        is_own = name == "127.0.0.1"
        with (
            contextlib.nullcontext() if is_own else pytest.raises((ProxyConnectionError, SSLError))
        ):
            dynamodb.scan(TableName="orders")
    assert len(proxy.tunnels) == is_own


def test_an_answer_that_is_cut_short_is_a_closed_connection():
    with running() as http:
        for client in clients("dynamodb", endpoint_url=f"http://{http.address}/cut-short"):
            with pytest.raises(ConnectionClosedError):
                client.scan(TableName="orders")

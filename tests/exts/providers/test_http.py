"""The client, against servers and a proxy on loopback. The name model.test resolves to loopback here."""

import asyncio
import contextlib
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pycurl
import pytest

from bos.core import ConfigError, ProviderError
from bos.exts.providers import _http
from bos.exts.providers.openai_chat import openai
from support.model_server import ModelServer, Reply, chunk, says

HI = [{"role": "user", "content": "hi"}]
HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    class Resolving(_http._Handle):
        def setopt(self, option, value):
            if option == pycurl.URL:
                super().setopt(pycurl.RESOLVE, [f"model.test:{urlsplit(value).port}:127.0.0.1"])
            super().setopt(option, value)

    monkeypatch.setattr(_http, "_Handle", Resolving)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)


@contextlib.contextmanager
def listening(handle):
    """A TCP server that gives each connection to `handle`. Yields its URL."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda connection, *_: handle(connection)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def proxy_to(server):
    """A proxy that sends everything to `server`. Yields its URL, and the start of each connection's first request."""
    seen = []

    def handle(client):
        with socket.create_connection(server.server_address) as upstream, contextlib.suppress(OSError):
            first = client.recv(65536)
            seen.append(first.decode())
            if first.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(first)
            other = {client: upstream, upstream: client}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    with listening(handle) as url:
        yield url, seen


@pytest.fixture
def tls_server(tmp_path):
    """A model server for https://model.test, whose certificate is in cert.pem."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=model.test -addext subjectAltName=DNS:model.test -addext basicConstraints=critical,CA:FALSE"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.handle_error = lambda *_: None
    server.url = f"https://model.test:{server.server_port}"
    with server:
        server.script("secure")
        yield server


async def test_each_token_arrives_before_the_next_is_sent(server, services):
    gates = [threading.Event(), threading.Event()]
    server.script(Reply([chunk(content="a"), gates[0], chunk(content="b"), gates[1], chunk("stop")]))
    async with asyncio.timeout(10), contextlib.aclosing(openai(HI, "m", services=services)) as stream:
        for gate, text in zip(gates, "ab", strict=True):
            assert await anext(stream) == text
            gate.set()


async def test_the_connection_is_reused(server, call):
    connections = []
    server.verify_request = lambda _, address: connections.append(address) or True
    server.script("one", "two", "three")
    for _ in range(3):
        await call(openai)
    assert len(connections) == 1


async def test_a_request_that_follows_at_once_is_not_ended_with_the_last(call):
    body = b"".join(says("ok").parts)
    whole = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)

    def handle(connection):
        while request := connection.recv(65536):
            if request.endswith(b"}"):
                connection.sendall(whole)

    with listening(handle) as url:
        async with asyncio.timeout(10):
            assert [(await call(openai, base_url=url)).text for _ in range(10)] == ["ok"] * 10


async def test_a_server_that_stays_open_after_the_last_event(server, call):
    server.script(Reply([*says("ok").parts, 30]))
    async with asyncio.timeout(10):
        assert (await call(openai)).text == "ok"


@pytest.mark.parametrize(
    "start", [HEAD + chunk(content="a"), HEAD, b""], ids=["while streaming", "after headers", "before headers"]
)
async def test_cancelling_closes_the_connection(call, start):
    asked, cancelled, closed = threading.Event(), threading.Event(), threading.Event()

    def handle(connection):
        connection.recv(65536)
        connection.sendall(start)
        asked.set()
        cancelled.wait(10)
        with contextlib.suppress(ConnectionError):
            while connection.recv(65536):
                pass
        closed.set()

    with listening(handle) as url:
        task = asyncio.create_task(call(openai, base_url=url))
        assert await asyncio.to_thread(asked.wait, 10)
        await asyncio.sleep(0.05)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        assert await asyncio.to_thread(closed.wait, 10)


@pytest.mark.parametrize("start", [b"", HEAD + chunk(content="a")], ids=["no answer", "half an answer"])
async def test_a_dropped_connection_is_retryable(call, start):
    def handle(connection):
        connection.recv(65536)
        connection.sendall(start)

    with listening(handle) as url, pytest.raises(ProviderError, match=r"connection to .* failed") as caught:
        await call(openai, base_url=url)
    assert caught.value.retryable


async def test_a_server_that_is_not_running(call):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ProviderError, match="Is the server running"):
            await call(openai, base_url=f"http://127.0.0.1:{unused.getsockname()[1]}")


async def test_a_reply_is_bounded(server, call, monkeypatch):
    monkeypatch.setattr(_http, "MAX_REPLY_BYTES", 2**20)
    server.script(Reply([b"data: " + b"x" * 2**21, 30]))
    with pytest.raises(ProviderError, match="larger than 1 MiB") as caught:
        await call(openai)
    assert not caught.value.retryable


@pytest.mark.parametrize(
    ("host", "variables", "proxied"),
    [
        ("model.test", {"HTTP_PROXY": "{}"}, True),
        ("model.test", {"all_proxy": "{}"}, True),
        ("model.test", {"HTTPS_PROXY": "{}"}, False),
        ("model.test", {"HTTP_PROXY": "{}", "NO_PROXY": "other.test, .test"}, False),
        ("model.test", {"HTTP_PROXY": "{}", "no_proxy": "*"}, False),
        ("127.0.0.1", {"HTTP_PROXY": "{}", "ALL_PROXY": "{}"}, False),
        ("localhost", {"HTTP_PROXY": "{}"}, False),
    ],
)
async def test_proxy_variables(server, call, monkeypatch, host, variables, proxied):
    server.script("ok")
    with proxy_to(server) as (url, seen):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(url))
        assert (await call(openai, base_url=f"http://{host}:{server.server_port}")).text == "ok"
    assert bool(seen) is proxied


async def test_tls_through_a_proxy_with_a_password(tls_server, call, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "cert.pem")
    with proxy_to(tls_server) as (url, seen):
        monkeypatch.setenv("HTTPS_PROXY", url.replace("//", "//me:pw@"))
        assert (await call(openai, base_url=tls_server.url)).text == "secure"
    assert seen[0].startswith("CONNECT model.test")
    assert "Basic bWU6cHc=" in seen[0]


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_ca_variables(tls_server, call, monkeypatch, variable):
    monkeypatch.setenv(variable, "cert.pem")
    assert (await call(openai, base_url=tls_server.url)).text == "secure"


async def test_an_unknown_certificate_is_refused_even_after_plain_http(server, tls_server, call):
    server.script("plain")
    await call(openai, base_url=f"http://model.test:{server.server_port}")
    with pytest.raises(ProviderError, match="SSL_CERT_FILE") as caught:
        await call(openai, base_url=tls_server.url)
    assert (caught.value.retryable, tls_server.requests) == (False, [])


async def test_only_tls_needs_certificates(server, tls_server, call, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    monkeypatch.setenv("SSL_CERT_DIR", "missing")
    server.script("plain")
    assert (await call(openai)).text == "plain"
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        await call(openai, base_url=tls_server.url)


async def test_a_proxy_variable_that_is_not_a_url(server, call, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://[")
    with pytest.raises(ConfigError, match="HTTP_PROXY"):
        await call(openai, base_url=f"http://model.test:{server.server_port}")

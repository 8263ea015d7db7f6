"""Credentials, against a server on loopback that is also its own OAuth authority."""

import asyncio
import json
import runpy
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from bos.core import BosError, ToolError
from bos.exts.mcp_client.command import mcp
from bos.exts.mcp_client.definition import definitions
from bos.exts.mcp_client.login import log_in
from support.commands import write

answer = runpy.run_path(str(Path(__file__).with_name("rough_server.py")))["answer"]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        url, query = self.server.url, dict(parse_qsl(urlsplit(self.path).query))
        if "oauth-protected-resource" in self.path:
            self.reply(200, {"resource": f"{url}/mcp", "authorization_servers": [url]})
        elif "oauth-authorization-server" in self.path:
            endpoints = {f"{kind}_endpoint": f"{url}/as/{kind}" for kind in ("authorization", "token", "registration")}
            self.reply(200, {"issuer": url, "response_types_supported": ["code"], **endpoints})
        elif self.path.startswith("/as/authorization"):
            self.server.scopes = query.get("scope", "").split()
            self.reply(302, Location=f"{query['redirect_uri']}?{urlencode({'code': 'c', 'state': query['state']})}")
        else:
            self.reply(405)

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.server
        if self.path == "/as/registration":
            self.reply(201, {**json.loads(body), "client_id": "dynamic"})
        elif self.path == "/as/token" and server.revoked:
            self.reply(400, {"error": "invalid_grant"})
        elif self.path == "/as/token":
            server.grants.append(dict(parse_qsl(body)))
            server.token = f"access-{len(server.grants)}"
            self.reply(200, {"access_token": server.token, "token_type": "Bearer", "refresh_token": "refresh-1"})
        elif self.headers["Authorization"] != f"Bearer {server.token}":
            self.reply(401)
        elif "tools/call" in body and server.needed_scope not in (None, *server.scopes):
            challenge = f'Bearer error="insufficient_scope", scope="{server.needed_scope}"'
            self.reply(403, **{"WWW-Authenticate": challenge})
        elif self.headers.get("Mcp-Session-Id", server.session) != server.session:
            self.reply(404)
        elif "id" in (request := json.loads(body)):
            self.reply(200, answer(request), **{"Mcp-Session-Id": server.session})
        else:
            self.reply(202)


@pytest.fixture
def remote():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.token, server.session = f"http://127.0.0.1:{server.server_port}", "t0ken-123", "one"
        server.grants, server.revoked, server.scopes, server.needed_scope = [], False, [], None
        server.table = {"type": "http", "url": f"{server.url}/mcp"}
        server.authorised = {**server.table, "headers": {"Authorization": f"Bearer {server.token}"}}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_bearer_variable_is_sent_and_kept_from_commands(app_with, remote):
    app = app_with({**remote.table, "auth": "github_cli"}, env={"BOS_MCP_BEARER_TOKEN_S": remote.token})
    assert app.call_tool("mcp__s__a_b") == "ran a_b"
    assert "BOS_MCP_BEARER_TOKEN_S" in app.services.secrets.variables


def test_github_cli(app_with, remote):
    gh = write("bin/gh", f'#!/bin/sh\n[ "$*" = "auth token" ] && echo {remote.token}\n')
    gh.chmod(0o755)
    app = app_with({**remote.table, "auth": "github_cli"}, env={"PATH": str(gh.parent)})
    assert app.call_tool("mcp__s__a_b") == "ran a_b"


def test_a_refusal_names_the_status(app_with, remote, warnings_of):
    assert "HTTP 401, so check its credentials" in warnings_of(app_with(remote.table))


def test_a_forgotten_session_is_replaced_and_a_lost_server_is_reported(app_with, remote):
    app = app_with(remote.authorised)
    app.call_tool("mcp__s__a_b")
    remote.session = "two"
    assert app.call_tool("mcp__s__a_b") == "ran a_b"
    remote.shutdown()
    remote.server_close()
    with pytest.raises(ToolError, match="connection was lost"):
        app.call_tool("mcp__s__a_b")


def test_a_private_authority(app_with, remote, warnings_of, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    remote.socket = context.wrap_socket(remote.socket, server_side=True)
    table = {**remote.authorised, "url": remote.table["url"].replace("http", "https")}
    assert "certificate" in warnings_of(app_with(table))
    options = {"options": {"mcp_client": {"tls": {"ca_bundle_path": str(tmp_path / "ca.pem")}}}}
    assert app_with(table, options).call_tool("mcp__s__a_b") == "ran a_b"


def log_in_by_browser(app, definition):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def browse(url):
        asyncio.get_running_loop().run_in_executor(None, lambda: urlopen(url).close())

    app.run(log_in(definition, port, browse))


def test_the_login_command(remote, monkeypatch):
    monkeypatch.setattr("webbrowser.open", lambda url: urlopen(url).close())
    config = write("bos.toml", f'[mcp.s]\nurl = "{remote.table["url"]}"\ntype = "http"\nauth = "oauth"')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    done = CliRunner().invoke(mcp, ["login", "s", "-c", str(config), "--port", port, "--json"], catch_exceptions=False)
    assert (json.loads(done.stdout), len(remote.grants)) == ({"logged_in": "s"}, 1)


def test_the_next_login_asks_for_the_scope_that_a_call_lacked(app_with, remote):
    app = app_with({**remote.table, "auth": "oauth"})
    [definition] = definitions(app.services)
    log_in_by_browser(app, definition)
    remote.needed_scope = "write"
    with pytest.raises(ToolError, match="boscli mcp login s"):
        app.call_tool("mcp__s__a_b")
    log_in_by_browser(app, definition)
    assert remote.scopes == ["write"]
    assert app.call_tool("mcp__s__a_b") == "ran a_b"


@pytest.mark.parametrize("client", [{}, {"auth_client_id": "ours", "auth_client_secret": "$SECRET"}])
def test_oauth(app_with, remote, client):
    app = app_with({**remote.table, "auth": "oauth", **client}, env={"SECRET": "hush-hush-1"})
    [definition] = definitions(app.services)
    with pytest.raises(BosError, match="boscli mcp login s"):
        definition.check()
    log_in_by_browser(app, definition)
    assert definition.login_file.stat().st_mode & 0o777 == 0o600
    assert "hush" not in definition.login_file.read_text()
    assert remote.grants[0]["client_id"] == client.get("auth_client_id", "dynamic")
    assert remote.grants[0].get("client_secret") == ("hush-hush-1" if client else None)

    remote.token = "expired"
    assert app.call_tool("mcp__s__a_b") == "ran a_b"
    assert remote.grants[1]["grant_type"] == "refresh_token"
    assert "access-2" in definition.login_file.read_text()

    remote.token, remote.revoked = "expired", True
    with pytest.raises(ToolError, match="boscli mcp login s"):
        app.call_tool("mcp__s__a_b")

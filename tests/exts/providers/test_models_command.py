"""`boscli models`."""

import json
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.commands import boscli, write


@contextmanager
def serving(answers):
    """Each answer is JSON or a status, under its path; for a POST, under the path and the model."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, suffix=""):
            server.headers.append(self.headers)
            answer = answers.get(self.path + suffix, 404)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def do_POST(self):
            self.do_GET(" " + json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"])

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.headers = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def models(*arguments, config=""):
    return boscli("-c", write("config.toml", config), "models", *arguments)


NIM = {"/v1/health/ready": {}, "/v1/models": {"data": [{"id": "meta/llama", "max_model_len": 8192}, {"id": "old"}]}}


def nim_config(server):
    return f"""
[providers.nim]
base_url = "{server.url}/v1"
api_key = "$NIM_KEY"
extra_headers.X-Team = "search"

[[providers.nim.models]]
id = "old"
name = "The old one"

[models.large]
provider = "nim"
model = "old"
"""


def test_ollama_is_described_by_its_own_api_and_the_toml_can_be_appended(monkeypatch):
    info = {"general.architecture": "qwen2", "qwen2.context_length": 32768}
    answers = {
        "/v1/models": {"data": [{"id": name} for name in ("coder:1.5b", "tuned", 'say "hi"', "embed", "\x1b[2J")]},
        "/api/show coder:1.5b": {"model_info": info, "details": {"parameter_size": "1.5B"}, "capabilities": ["tools"]},
        "/api/show tuned": {"model_info": info, "parameters": "temperature 0.7\nnum_ctx    4096"},
        "/api/show embed": {"capabilities": ["embedding"]},
    }
    with serving(answers) as server:
        monkeypatch.setenv("OLLAMA_BASE_URL", server.url)
        assert "ollama/coder:1.5b  32,768   1.5B tools" in models("discover", "ollama").stdout
        toml = models("discover", "ollama", "--toml").stdout
    listed = json.loads(models("list", "--json", config=toml).stdout)["models"]
    windows = {row["model"]: row["context_window"] for row in listed}
    assert windows == {"ollama/coder:1.5b": 32768, "ollama/tuned": 4096, 'ollama/say "hi"': None}


def test_a_profile_is_asked_with_its_key_and_only_new_models_are_offered(monkeypatch):
    monkeypatch.setenv("NIM_KEY", "nim-key")
    with serving(NIM) as server:
        config = nim_config(server)
        result = models("discover", "openai-compat", "--profile", "nim", "--toml", config=config)
    assert "is ready" in result.stderr
    assert (server.headers[-1]["authorization"], server.headers[-1]["x-team"]) == ("Bearer nim-key", "search")
    rows = [line.split() for line in models("list", config=config + result.stdout).stdout.splitlines()]
    assert rows[1:] == [["nim/old", "The", "old", "one", "-", "large"], ["nim/meta/llama", "-", "8,192", "-"]]


@pytest.mark.parametrize("flags", [(), ("--api-key", "")])
def test_another_server_gets_nothing_of_the_profile(server, flags):
    with serving(NIM) as other:
        arguments = "discover", "openai-compat", "--profile", "nim", "--base-url", f"{other.url}/v1", "--json", *flags
        found = json.loads(models(*arguments, config=nim_config(server)).stdout)
    assert (found["ready"], len(found["models"])) == (True, 2)
    assert not any("authorization" in each or "x-team" in each for each in other.headers)


def test_a_new_server_gets_a_whole_table_without_the_key():
    with serving({"/v1/models": NIM["/v1/models"]}) as server:
        result = models("discover", "openai-compat", "--base-url", f"{server.url}/v1", "--api-key", "a$key", "--toml")
    table = tomllib.loads(result.stdout)["providers"]["custom"]
    assert (table["base_url"], table["api_key"]) == (f"{server.url}/v1", "${CUSTOM_API_KEY}")
    assert (server.headers[-1]["authorization"], result.stderr) == ("Bearer a$key", "")


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({"/v1/health/ready": 503, "/v1/models": 503}, "not ready yet"),
        ({"/v1/models": 401}, "--api-key"),
        ({}, "usually ends in /v1"),
        ({"/v1/models": "<html>"}, "did not answer with a list of models"),
    ],
)
def test_a_server_that_gives_no_list(answers, message):
    with serving(answers) as server:
        result = models("discover", "openai-compat", "--base-url", f"{server.url}/v1")
    assert (result.returncode > 0, message in result.stderr) == (True, True)


def test_a_misspelt_profile(server):
    result = models("discover", "openai-compat", "--profile", "nimm", config=nim_config(server))
    assert "Did you mean 'nim'" in result.stderr

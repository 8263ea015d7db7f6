import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from websockets.sync.client import connect

from support.commands import BOSCLI, boscli, write
from support.model_server import Reply, says
from support.waiting import wait_until

MODEL = '[agent.defaults]\nmodel = "openai/m"\n'
CONNECT = """
import sys, click
from bos.cli import config_option, connect_to_gateway

@click.command()
@config_option
def main():
    address = connect_to_gateway(start=True)
    print(address.url, address.key, address.workspace.workspace_dir, any("bos.exts" in name for name in sys.modules))

main()
"""


@pytest.fixture(autouse=True)
def workspace(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    write(".bos/config.toml", MODEL)
    yield
    for config in tmp_path / ".bos/config.toml", Path(os.environ["BOS_HOME"], "presets/team/none"):
        if config.with_name("gateway.state").exists():
            gateway("stop", "--force", "-c", config if config.exists() else "team")


def gateway(*arguments, code=0, **options):
    result = boscli("gateway", *arguments, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def state():
    return json.loads(Path(".bos/gateway.state").read_text())


def client():
    headers = {"authorization": f"Bearer {Path('.bos/gateway.key').read_text()}"}
    return httpx2.Client(base_url=f"http://127.0.0.1:{state()['port']}", headers=headers, timeout=30)


def test_two_starts_give_one_gateway_that_outlives_a_broken_config():
    config = f'{MODEL}[platform]\nenvfile = ".env"\n[runtime.gateway]\napi_key_env = "DOOR"\n'
    write(".bos/config.toml", config)
    write(".bos/.env", "DOOR=from-the-envfile\n")
    write("json.py", "raise SystemExit('a file of the workspace was imported')")
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(gateway, ["start", "start"]))
    pid = state()["pid"]
    assert all(f"(pid {pid})" in each for each in said)
    assert sum("already running" in each for each in said) == 1
    assert os.getsid(pid) != os.getsid(0)

    write(".bos/config.toml", config.replace("model", "modle"))
    assert "left running" in gateway("restart", code=2)
    write(".bos/config.toml", "[broken")
    status = json.loads(gateway("status", "--json"))
    assert (status["pid"], status["actors"][0]["name"]) == (pid, "main")
    assert "Stopped" in gateway("stop")
    assert not Path(".bos/gateway.state").exists()


def test_a_stale_state_file_is_never_believed():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        write(".bos/gateway.state", json.dumps({"pid": bystander.pid, "port": 1}))
        assert json.loads(gateway("status", "--json", code=1))["running"] is False
        assert "No gateway" in gateway("stop", "--force")
        bystander.communicate(b"\n")
    assert bystander.returncode == 0
    Path(".bos/gateway.state").unlink()


def test_start_says_why_it_cannot():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in gateway("start", "--port", taken.getsockname()[1], code=1)
    write(".bos/config.toml", f'{MODEL}[runtime.gateway]\nport = "high"\n')
    assert "runtime.gateway.port" in gateway("start", code=2)
    assert not Path(".bos/gateway.state").exists()


def test_an_accepted_message_survives_a_kill(server):
    server.script(Reply([release := threading.Event()]), "Still here.")
    gateway("start")
    with client() as http:
        assert http.post("/api/chats/c/messages", json={"text": "Hello", "wait": False}).status_code == 202
    wait_until(lambda: server.requests)
    os.kill(state()["pid"], signal.SIGKILL)
    release.set()
    gateway("start")
    with client() as http:
        wait_until(lambda: "Still here." in http.get("/api/chats/c").text)


def test_a_stop_drains_with_streams_and_approvals_working(server):
    server.script(says(calls=[("WriteFile", {"path": "note.txt", "content": "kept"})]), "Written.")
    with subprocess.Popen([BOSCLI, "gateway", "start", "--foreground"], stdout=subprocess.PIPE) as process:
        try:
            assert b"running at" in process.stdout.readline()
            address = f"ws://127.0.0.1:{state()['port']}/ws"
            with (
                client() as http,
                connect(address, additional_headers={"authorization": http.headers["authorization"]}),
                http.stream("POST", "/api/chats/c/messages", json={"text": "Write", "stream": True}) as stream,
            ):
                frames = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
                approval = next(frame for frame in frames if frame["type"] == "approval")
                process.terminate()
                wait_until(lambda: http.get("/api/status").json()["state"] == "draining")
                assert http.post("/api/chats/d/messages", json={"text": "Late"}).status_code == 503
                http.post(f"/api/approvals/{approval['id']}", json={"decision": "once"}).raise_for_status()
                assert list(frames)[-1]["text"] == "Written."
                assert process.wait(30) == 0  # with the idle WebSocket still open
        finally:
            process.kill()
    assert Path("note.txt").read_text() == "kept"


def test_reload_is_kept_by_a_restart_and_a_broken_edit_changes_nothing():
    gateway("start", "--reload")
    first = state()["pid"]
    gateway("restart")
    assert state()["pid"] != first
    with client() as http:
        write(".bos/agents/poet.md", "You write poems.")
        wait_until(lambda: "poet" in http.get("/v1/agent-kinds").text)
        write(".bos/extensions/bad.py", "raise ValueError('half an edit')")
        wait_until(lambda: http.get("/api/status").json()["reload_error"])
        assert "half an edit" in gateway("status")
        write(".bos/extensions/bad.py", "")
        write(".bos/config.toml", f'{MODEL}[runtime.gateway]\nport = 1\n[runtime.actors.ada]\nagent = "poet"\n')
        wait_until(lambda: "needs a restart" in Path(".bos/gateway.log").read_text())
        status = http.get("/api/status").json()
    assert (status["actors"][0]["name"], status["reload_error"]) == ("ada", None)
    gateway("stop")


def test_the_log_is_private_bounded_and_plain_text_and_status_shows_a_failing_channel():
    write(".bos/config.toml", f'{MODEL}[runtime.actors.main]\nagent = "BOS"\n')
    with open(".bos/config.toml", "a") as config:
        config.write('[[runtime.channels]]\ntype = "Noisy"\nchannel_id = "noisy"\n')
    write(
        ".bos/extensions/noisy.py",
        r"""
        from bos.core import ep_channel

        print(("x" * 999 + "\n") * 5000, "\x1b]0;title\x07 the end")

        @ep_channel(name="Noisy")
        class Noisy:
            async def run(self, mailbox):
                raise OSError("no line")
        """,
    )
    gateway("start")
    assert "no line" in gateway("status")
    with subprocess.Popen([BOSCLI, "gateway", "logs", "-f", "-n", "5"], stdout=subprocess.PIPE, text=True) as follower:
        try:
            line = next(line for line in follower.stdout if "the end" in line)
            assert "\x1b" not in line
            gateway("stop")
            assert next(line for line in follower.stdout if "Stopped" in line)
        finally:
            follower.kill()
    logs = [each.stat() for each in Path(".bos").glob("gateway.log*")]
    assert [(each.st_mode & 0o777, each.st_size <= 2 * 2**20) for each in logs] == [(0o600, True)] * 2


def test_a_client_starts_a_preset_and_learns_where_it_works(tmp_path, monkeypatch):
    monkeypatch.setenv("BOS_MODEL", "openai/m")
    monkeypatch.setenv("BOS_GATEWAY_API_KEY", "from-the-shell")
    url, *rest = subprocess.check_output([sys.executable, "-c", CONNECT, "-c", "team"], text=True).split()
    assert rest == ["from-the-shell", str(tmp_path), "False"]
    monkeypatch.delenv("BOS_GATEWAY_API_KEY")
    said = gateway("status", "-c", "team", cwd=tmp_path / ".bos")
    assert url in said
    assert f"working in {tmp_path}." in said
    assert "Set BOS_GATEWAY_API_KEY" in said


def test_a_gateway_is_found_after_its_data_directory_changes_and_hides_its_flags():
    gateway("start", "--set", "exts.ep_provider.groq.api_key=hunter2hunter2")
    assert b"hunter2" not in Path(f"/proc/{state()['pid']}/cmdline").read_bytes()
    write("bos.toml", 'options.data_directory = "elsewhere"')
    assert "Stopped the gateway" in gateway("stop")

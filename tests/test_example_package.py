"""The example's wheel and ours, in a clean environment, used through the real `boscli`."""

import importlib.util
import json
import math
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection, parse_headers
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.commands import write
from support.model_server import fails, says

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "plugins-example"

pytestmark = pytest.mark.xdist_group("example")  # one worker builds the environment


def run(*command):
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The environment's `bin`. Its scope makes it run before a test hides the user's proxy and uv's cache."""
    folder, uv = tmp_path_factory.mktemp("example") / "mes outils à moi", find_uv_bin()
    for project in ROOT, EXAMPLE:  # uv builds the wheel from the sdist
        run(uv, "build", "--python", sys.executable, "--out-dir", folder, project)
    run(uv, "venv", "--python", sys.executable, folder / "env")
    run(uv, "pip", "install", "--compile-bytecode", "--python", folder / "env", *folder.glob("*.whl"))
    return folder / "env/bin"


@pytest.fixture
def boscli(programs, server, monkeypatch):
    """Runs in the workspace that the example's README shows."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("BOS_MODEL", "openai/m")
    for title, text in re.findall(r'title="(.+?)"\n(.*?)```', (EXAMPLE / "README.md").read_text(), re.DOTALL):
        write(title, text)
    run(programs / "boscli", "trust")

    def command(*arguments):
        done = run(programs / "boscli", *arguments)
        assert "warning" not in done.stderr.lower()
        return done.stdout

    return command


def test_it_is_not_in_the_environment_of_the_other_tests():
    assert importlib.util.find_spec("bos_helpdesk") is None


def test_it_pulls_in_nothing_but_click(programs):
    code = "import importlib.metadata as m; print(*m.requires('bos-helpdesk'))"
    assert run(programs / "python", "-c", code).stdout == "click>=8.2\n"


def test_the_base_install_is_small(programs):
    """Counts as `du -m` does on a disk with 4 KiB blocks, whichever disk this is."""
    blocks = sum(math.ceil(path.lstat().st_size / 4096) for path in programs.parent.rglob("*"))
    assert blocks * 4096 / 2**20 <= 120


def test_a_customer_is_helped(boscli, server):
    search, ticket = ("SearchFaq", {"query": "refund"}), ("OpenTicket", {"summary": "Charged twice"})
    server.script(says(calls=[search, ticket]), "I opened a ticket.")
    answer = boscli("ask", "--agent", "helpdesk-billing", "--chat", "ada", "Refund 4111 1111 1111 1111, please")
    assert answer.strip() == "I opened a ticket."

    system, prompt, _, found, opened = (message["content"] for message in server.requests[-1].body["messages"])
    assert "customers of Acme Mail" in system
    assert "a person for invoices and refunds" in system
    assert prompt == "Refund [card number], please"
    assert json.loads(found) == [{"question": "How do I get a refund?", "answer": "Write to us within 30 days."}]
    ticket_id, *fields = boscli("tickets").strip().split("  ")
    assert (opened, fields) == (f"Opened ticket {ticket_id}.", ["normal", "billing", "Charged twice"])

    server.script("You are welcome.")
    boscli("ask", "--agent", "helpdesk", "--continue", "Thanks")
    assert server.requests[-1].body["messages"][1]["content"] == prompt
    with closing(sqlite3.connect(".bos/chats.db")) as db:
        assert db.execute("SELECT chat_id, count(*) FROM records GROUP BY chat_id").fetchall() == [("ada", 7)]
    assert not os.path.exists(".bos/messages")


def test_the_provider_answers_by_name_and_as_a_fallback(boscli, server):
    server.script(fails(402))
    for model in "faq/faq.md", "openai/m":
        answer = boscli("ask", "--agent", "helpdesk", "--model", model, "Can I have a refund?")
        assert answer.strip() == "Write to us within 30 days."
    assert len(server.requests) == 1


def test_the_skill_is_found_through_its_entry_point(boscli, server):
    server.script(says(calls=[("LoadSkill", {"name": "triage"})]), "It is urgent.")
    boscli("ask", "--agent", "BOS", "Triage this")
    system, *_, loaded = (message["content"] for message in server.requests[-1].body["messages"])
    assert "- triage: Decide how urgent" in system
    assert "Promise no date." in loaded


def test_the_webhook_is_answered_through_the_gateway(boscli, server, monkeypatch):
    monkeypatch.setenv("HELPDESK_WEBHOOK_SECRET", secret := "0123456789abcdef")
    server.script("Hello, Ada.")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as site:
        site.settimeout(60)
        table = re.search(r"```toml\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.DOTALL)[1]
        with open(".bos/config.toml", "a") as config:
            config.write(table.replace("8000", str(site.getsockname()[1])).replace(" }", f", port = {port} }}"))
        boscli("gateway", "start")
        try:
            assert "site" in boscli("gateway", "status")
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as client:
                client.request("POST", "/", '{"chat_id": "ada", "text": "Hi"}', {"Authorization": f"Bearer {secret}"})
                with client.getresponse() as response:
                    assert response.status == 202
            with site.accept()[0] as connection, connection.makefile("rb") as request:
                assert request.readline().startswith(b"POST /answers ")
                answer = json.loads(request.read(int(parse_headers(request)["Content-Length"])))
                connection.sendall(b"HTTP/1.0 204 No Content\r\n\r\n")
        finally:
            boscli("gateway", "stop")
    assert (answer["chat_id"], answer["actor"], answer["text"]) == ("ada", "main", "Hello, Ada.")


def test_it_is_listed_and_healthy(boscli):
    assert re.search(r"tickets +List the help desk's open tickets", boscli("--help"))
    listed = boscli("ext", "list")
    for name in "SearchFaq", "faq", "SqliteChatStore", "MaskCards", "helpdesk-billing", "Tickets", "Folder":
        assert re.search(rf"\b{name} .*bos-helpdesk 0\.1\.0", listed)
    boscli("doctor")

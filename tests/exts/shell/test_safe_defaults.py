"""Bash and the file tools with every built-in extension, as a new workspace has them."""

from pathlib import Path

import pytest

from bos.testing import calls
from support.apps import scripted
from support.commands import write

SECRET = "k7Qp2mVx9Lw4Zr8T"


@pytest.mark.parametrize("command", ["env", "cat .bos/.env"])
async def test_the_envfile_reaches_neither_the_model_nor_any_stored_file(command, caplog):
    envfile = write(".bos/.env", f"ACME_API_KEY={SECRET}\n")
    config = {"platform": {"envfile": ".env"}, "permissions": {"allowed_tools": ["Bash"]}}
    async with scripted(calls(("Bash", {"command": command})), "Done.", config=config) as app:
        await app.agent().run("c", "Go.")
    assert app.script.results[0].endswith("[exit code 0]")
    stored = [file.read_text() for file in envfile.parent.rglob("*") if file.is_file() and file != envfile]
    assert SECRET not in f"{app.script.requests} {stored} {caplog.text}"


async def test_bash_is_disabled_by_its_name_in_lower_case():
    agents = {"main": {"model": "script/m", "tools": {"disabled": ["bash"]}}}
    config = {"agents": agents, "permissions": {"skip_requests": True}}
    async with scripted(calls(("Bash", {"command": "touch ran"})), "Done.", config=config) as app:
        await app.agent().run("c", "Go.")
    assert ("Bash" in app.script.tool_names, Path("ran").exists()) == (False, False)


async def test_an_allowed_write_cannot_pair_a_telegram_user_where_state_lies_among_the_work():
    pairing = calls(("WriteFile", {"path": "telegram/paired/telegram/7", "content": ""}))
    async with scripted(pairing, "Done.", config={"permissions": {"allowed_tools": ["WriteFile"]}}, bos_dir=".") as app:
        await app.agent().run("c", "Go.")
    assert "own files" in app.script.results[0]
    assert not Path("telegram").exists()

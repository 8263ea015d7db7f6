import asyncio
import threading
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from textual.events import Key

from bos.exts.tui import client as client_module
from bos.exts.tui import dialogs
from bos.exts.tui.app import ChatApp
from bos.exts.tui.blocks import Answer
from bos.exts.tui.client import Address, Client
from bos.gateway import hub
from bos.sdk import BosApp, Workspace
from support.apps import extension
from support.commands import boscli, write
from support.contests import enter, writes
from support.gateways import MODEL, gateway
from support.model_server import Reply, chunk, says

CONFIG = """# Mine.
[agent.defaults]
model = "openai/gpt-4o"

[runtime.actors.main]
agent = "BOS"

[runtime.actors.poet]
agent = "BOS"
display_name = "Poet [/b]"
"""
HOSTILE = "[/src/x] <b> \x1b[2J"
SHOWN = r"[/src/x] <b> \x1b[2J"


class User:
    def __init__(self, pilot, http):
        self.pilot, self.app, self.http, self.press = pilot, pilot.app, http, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        for _ in range(500):
            if condition():
                return
            await asyncio.sleep(0.02)
        pytest.fail(self.screen)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def enters(self, text):
        self.app.prompt.put(text)
        await self.press("enter")

    async def picks(self, heading, text):
        await self.sees(heading)
        self.app.screen.query_one("Input").value = text
        await self.pilot.pause()
        await self.press("enter")


@asynccontextmanager
async def chatting(workspace=None):
    workspace = workspace or Workspace.from_file(write(".bos/config.toml", CONFIG))
    async with gateway(lambda: workspace) as http, BosApp(workspace) as bos:
        app = ChatApp(bos, Client(Address(str(http.base_url).rstrip("/"), http.gateway.key)), "c")
        async with app.run_test(size=(80, 30), tooltips=True) as pilot:
            await asyncio.wait_for(app.online.wait(), 20)
            yield User(pilot, http)


def held(release, first="Early", then=" and late."):
    return Reply([chunk(content=first), release, *says(then).parts])


async def test_a_turn_is_shown_as_text_both_live_and_from_the_store(server):
    write("a.txt", f"file {HOSTILE}")
    tasks = {"tasks": [{"text": "Read [/it]", "status": "in_progress"}]}
    first = says("Looking.", [("ReadFile", {"path": "a.txt"}), ("Tasks", tasks)])
    first.parts.insert(0, chunk(reasoning_content="Hmm [/x]."))
    server.script(first, f"**Found** {HOSTILE}\n\n| [/h] |\n|---|\n| [/cell] |")
    async with chatting() as user:
        await user.enters(f"@poet {HOSTILE}")
        await user.sees("Poet [/b]", f"Found {SHOWN}", "▸ ReadFile a.txt", "Reasoning", "● Read [/it]", "24 tokens · $")
        await user.pilot.hover("MarkdownTableCellContents")
        await user.pilot.pause(user.app.TOOLTIP_DELAY + 0.1)
        await user.enters("/new")
        await user.until(lambda: "Found" not in user.screen and " 0 tokens" in user.screen)
        await user.enters("/chats")
        await user.picks("Chats", "src")
        await user.sees("Poet [/b]", f"Found {SHOWN}", "● Read [/it]", "24 tokens")
        assert "file [" not in user.screen
        await user.pilot.click("Fold")
        await user.sees(f"file {SHOWN}")


async def test_steering_queueing_and_interrupting(server):
    first, second = threading.Event(), threading.Event()
    looks = says(calls=[("GlobSearch", {"pattern": "*"})])
    server.script(Reply([chunk(content="Early"), first, *looks.parts]), "Steered.", held(second, "Queued"))
    async with chatting() as user:
        await user.enters("@poet go")
        await user.sees("Early", "is working")
        await user.enters("left")
        await user.enters("/queue later")
        await user.sees("steer: left", "queue: later")
        first.set()
        await user.sees("Steered.", "Queued")
        assert "left" in server.requests[1].body["messages"][-1]["content"]
        await user.press("escape")
        await user.sees("Interrupted.", "To main")
        second.set()


async def test_approval(server, monkeypatch):
    monkeypatch.setattr(dialogs, "QUIET_SECONDS", 1000)
    writes = [says(calls=[("WriteFile", {"path": name, "content": f"{HOSTILE}\n"})]) for name in "ab"]
    server.script(*writes, "Done.")
    async with chatting() as user:
        await user.enters("write")
        await user.sees(f"+{SHOWN}", "Allow WriteFile for this chat")
        await user.press("y", "tab", "tab", "enter", "ctrl+y")
        dialog = user.app.screen
        dialog._arm()
        await user.press("y", "enter")
        assert user.app.screen is dialog
        await user.press("tab", "tab", "enter")
        await user.until(lambda: user.app.screen is not dialog and "Allow once" in user.screen)
        [pending] = (await user.http.get("/api/approvals")).json()
        await user.http.post(f"/api/approvals/{pending['id']}", json={"decision": "deny"})
        await user.sees("Done.", "✗ WriteFile b")
        assert (len(user.app.screen_stack), Path("a").exists(), Path("b").exists()) == (1, True, False)


async def test_input_and_commands_of_extensions(server):
    extension(
        "shout",
        """
        from bos.exts.tui.contract import pep_tui_command

        @pep_tui_command
        async def shout(tui, argument):
            await tui.send(argument.upper() or 1 / 0)
        """,
    )
    server.script("Heard.")
    async with chatting() as user:
        await user.press("@", "p", "tab", "ctrl+j", "x")
        assert user.app.prompt.text == "@poet \nx"
        user.app.prompt.put("/sh")
        await user.press("tab", "a", "enter")
        await user.sees("Heard.")
        await user.press("up")
        assert (user.app.prompt.text, server.requests[0].body["messages"][-1]["content"]) == ("/shout a", "A")
        await user.enters("/shout")
        await user.enters("/shuot")
        await user.sees("ZeroDivisionError", "Did you mean '/shout'")


async def test_enter_does_not_overtake_what_was_typed_before_it(server):
    server.script("Heard.")
    async with chatting() as user:
        for key in [*"hello", "enter"]:
            user.app.post_message(Key(key, None if key == "enter" else key))
        await user.sees("Heard.")
    assert server.requests[0].body["messages"][-1]["content"] == "hello"


async def test_settings_are_saved_and_say_when_they_apply(server):
    async with chatting() as user:
        await user.enters("/theme")
        await user.picks("Type to filter", "nord")
        await user.sees("Theme: nord. This applies at once.")
        await user.enters("/settings")
        await user.picks("when each applies", "model")
        await user.picks("Enter saves", "openai/other")
        await user.sees("openai/other. This applies after `boscli gateway restart`")
        assert user.app.theme == "nord"
    saved = tomllib.loads(text := Path(".bos/config.toml").read_text())
    assert text.startswith("# Mine.")
    assert (saved["options"], saved["agent"]["defaults"]) == ({"tui": {"theme": "nord"}}, {"model": "openai/other"})


def test_doctor_names_an_unknown_theme():
    doctor = boscli("doctor", "-c", write(".bos/config.toml", 'options.tui.theme = "nrod"'))
    assert doctor.returncode
    assert "options.tui.theme: There is no theme 'nrod'" in " ".join((doctor.stdout + doctor.stderr).split())


async def test_a_preset_is_never_written(server, monkeypatch):
    monkeypatch.setenv("BOS_MODEL", "openai/m")
    workspace = Workspace.from_preset("default")
    before = workspace.config_file.read_bytes()
    async with chatting(workspace) as user:
        await user.enters("/theme")
        await user.picks("Type to filter", "nord")
        await user.sees("Saved in")
    assert workspace.config_file.read_bytes() == before
    assert Workspace.from_preset("default").config["options"]["tui"]["theme"] == "nord"


@pytest.mark.parametrize("remembered", [True, False])
async def test_what_happens_during_a_break_is_shown_once(server, monkeypatch, remembered):
    sockets, reachable, connect = [], asyncio.Event(), client_module.connect

    @asynccontextmanager
    async def breakable(*arguments, **options):
        await reachable.wait()
        async with connect(*arguments, **options) as socket:
            sockets.append(socket)
            yield socket

    monkeypatch.setattr(client_module, "connect", breakable)
    reachable.set()
    server.script(held(release := threading.Event()), "Second.")
    async with chatting() as user:
        await user.enters("go")
        await user.sees("Early")
        answer = user.app.query_one(Answer)
        reachable.clear()
        await sockets[0].close()
        await user.sees("Reconnecting")
        if not remembered:
            monkeypatch.setattr(hub, "REPLAY_BYTES", 0)
        release.set()
        await user.http.post("/api/chats/c/messages", json={"text": "more"})
        reachable.set()
        await user.sees("Early and late.", "Second.", "To main")
        assert (user.screen.count("Early"), answer.is_attached) == (1, remembered)


async def test_a_long_chat_is_fetched_from_its_end(server):
    server.script(*(f"Answer {n}\n\n- one point\n- another" for n in range(1, 13)))
    async with BosApp(MODEL) as app:
        for n in range(1, 13):
            await app.agent().run("c", f"Question {n}")
    async with chatting() as user:
        await user.sees("Answer 12")
        assert len(user.app.query(Answer)) == 3
        await user.press("pageup")
        await user.sees("Answer 9", "Question 10")
        assert len(user.app.query(Answer)) == 12


async def test_withdrawn_text_notices_and_subagents(server):
    call = {"id": "1", "name": "Bash", "arguments": {"command": "make"}}
    inner = {"type": "tool_start", "call": {**call, "name": "Inner"}, "agent": "scout", "turn_id": "t"}
    async with chatting() as user:
        for frame in [
            {"type": "text", "text": "Wrong"},
            {"type": "discard"},
            {"type": "notice", "text": "Trying again."},
            {"type": "text", "text": "Right"},
            {"type": "tool_start", "call": call},
            {"type": "tool_output", "call": call, "text": HOSTILE},
            {"type": "subagent", "event": inner},
        ]:
            user.http.gateway.hub.publish({**frame, "chat_id": "c"}, ["chat:c"], 0)
        await user.sees("Trying again.", "Right", SHOWN, "Subagent scout", "→ Inner command: make")
        assert "Wrong" not in user.screen


async def test_stored_results_stay_with_their_calls(server):
    extension(
        "naps",
        """
        import asyncio

        @ep_tool(parallel_safe=True)
        async def nap(seconds: float):
            await asyncio.sleep(seconds)
            return f"slept {seconds:g}"
        """,
    )
    server.script(says(calls=[("nap", {"seconds": 0.1}), ("nap", {"seconds": 0})]), "Done.")
    async with chatting() as user:
        await user.http.post("/api/chats/d/messages", json={"text": "nap"})
        await user.enters("/chats d")
        await user.sees("Done.")
        await user.press("ctrl+o")
        await user.sees("slept 0.1")
        assert "seconds: 0.1 slept 0.1" in " ".join(user.screen.split())


async def test_resting_the_mouse_on_a_table_cell_reads_no_markup(server):
    server.script("| Path |\n|---|\n| [/src/x] |")
    async with chatting() as user:
        await user.enters("list")
        await user.sees("[/src/x]")
        user.app.screen._handle_tooltip_timer(user.app.query("MarkdownTableCellContents").last())
        await user.pilot.pause()
        assert user.app.is_running


async def test_the_gateways_live_events_are_shown_and_its_turns_count_as_local(server):
    write("a.txt", "text")
    server.script(says("", [("ReadFile", {"path": "a.txt"})]), "Read it.")
    config = write(".bos/config.toml", f"{CONFIG}[options.flow_awareness]\nenabled = true\n")
    async with chatting(Workspace.from_file(config)) as user:
        await user.enters("go")
        await user.sees("Read it.")
        await user.enters("/files")
        await user.sees("from the gateway", "file_tool.action", "path=a.txt")
        await user.enters("/flow-awareness")
        await user.sees("max_file_events: 20", "flow_awareness.empty")
        assert (await user.http.get("/v1/agent-runs")).json()["runs"][0]["surface"] == "tui"


async def test_only_an_answers_last_paragraph_has_no_gap_below_it(server):
    release = threading.Event()
    server.script(held(release, "One.\n\nTwo.", "\n\nThree."))

    def gaps():
        return [block.styles.margin.bottom for answer in user.app.query(Answer) for block in answer.children]

    async with chatting() as user:
        await user.enters("go")
        await user.until(lambda: gaps() == [1, 0])
        release.set()
        await user.until(lambda: gaps() == [1, 1, 0] and not user.app.transcript.running)
        streamed = user.app.query_one(Answer)
        user.app.open_chat("c")
        await user.until(lambda: not streamed.is_attached and gaps() == [1, 1, 0])


async def test_an_arena_round_is_run_compared_and_accepted():
    async with chatting() as user:
        enter(
            (await user.http.gateway.runtime()).app,
            a=writes({"x": "left"}, "First."),
            b=writes({"x": "right"}, "Second."),
        )
        await user.enters("/arena Write x")
        await user.picks("The models to compare", "toy/a toy/b")
        await user.picks("A command that checks", "")
        await user.sees("+left", "+right", "Type /arena")
        await user.enters("/arena")
        await user.picks("Dismiss the round", "Accept 2")
        await user.sees("Write x", "Second.", "Accepted 2: toy/b")
    assert Path("x").read_text() == "right"

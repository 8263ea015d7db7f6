import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.apps import extension, stored
from support.commands import BOSCLI, boscli, write
from support.model_server import Reply, chunk, fails, says
from support.waiting import wait_until


@pytest.fixture
def project(server, monkeypatch):
    write(".bos/config.toml", '[agent.defaults]\nmodel = "openai/m"')
    monkeypatch.setenv("BOS_TRUST_WORKSPACE", "1")
    return server


@contextmanager
def started(*arguments):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BOSCLI, *arguments], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def contents(request):
    return [message["content"] for message in request.body["messages"][1:]]


def test_with_no_workspace_it_answers_about_a_file_here(server):
    write("notes.txt", "the code is 42")
    server.script(says("Let me look.", [("ReadFile", {"path": "notes.txt"})]), "It is 42.")
    done = boscli("ask", "--model", "openai/m", "What", "is it?")
    assert (done.returncode, done.stdout) == (0, "It is 42.\n")
    assert done.stderr == 'Let me look.\n→ ReadFile {"path": "notes.txt"}\n'
    assert contents(server.requests[1])[0] == "What is it?"
    assert "the code is 42" in contents(server.requests[1])[-1]
    assert os.listdir() == ["notes.txt"]
    assert len(list(Path(os.environ["BOS_HOME"], "presets/default/messages").iterdir())) == 1


def test_the_answer_streams_into_a_pipe(project):
    seen = threading.Event()
    project.script(Reply([chunk(content="first\n"), seen, chunk("stop", content="second")]))
    with started("ask", "go") as process:
        assert process.stdout.readline() == "first\n"
        assert process.poll() is None
        seen.set()
        assert process.stdout.read() == "second\n"


def test_a_remark_stays_out_of_stdout_while_a_slow_call_streams(project):
    opening = {"index": 0, "id": "1", "function": {"name": "GlobSearch", "arguments": '{"pattern":'}}
    ending = {"index": 0, "function": {"arguments": '"*"}'}}
    parts = [chunk(content="Looking."), chunk(tool_calls=[opening]), 0.8, chunk("tool_calls", tool_calls=[ending])]
    project.script(Reply(parts), "Done.")
    assert boscli("ask", "go").stdout == "Done.\n"


@pytest.mark.parametrize("to_file", [True, False])
def test_a_file_or_no_stream_gets_the_exact_answer_after_a_retry(project, to_file):
    project.script(Reply([chunk(content="Wrong st"), 0.6]), "Right.")
    with open("out", "w+") as out:
        command = [BOSCLI, "ask", "go", *([] if to_file else ["--no-stream"])]
        done = subprocess.run(command, input="", text=True, stdout=out if to_file else subprocess.PIPE)
    assert (done.stdout or Path("out").read_text()) == "Right.\n"


def test_what_extensions_print_stays_out_of_stdout(project):
    extension(
        "loud", "import os\nprint('at import')\n@ep_tool\ndef loud(): print('in a tool'); os.system('echo child')"
    )
    project.script(says(calls=[("loud", {})]), "Quiet.")
    done = boscli("ask", "go")
    assert done.stdout == "Quiet.\n"
    assert all(text in done.stderr for text in ("at import", "in a tool", "child"))


def test_a_terminal_is_shown_escapes_as_text(project):
    project.script(says(calls=[("ReadFile", {"path": "\x1b[2J"})]), "a\x1b]0;title\x07b")
    ours, theirs = os.openpty()
    subprocess.run([BOSCLI, "ask", "go"], stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    assert r"a\x1b]0;title\x07b" in shown
    assert "\x1b[2J" not in shown


def test_piped_input_is_the_prompt_or_follows_it(project):
    project.script("a", "b")
    boscli("ask", input="\ufeffalone\r\n")
    boscli("ask", "Summarise", input="this text\n")
    assert [contents(request) for request in project.requests] == [["alone"], ["Summarise\n\nthis text"]]


def test_chat_and_continue(project):
    project.script("1", "2", "3", "4")
    boscli("ask", "--chat", "work", "a")
    boscli("ask", "b")
    boscli("ask", "--chat", "work", "c")
    boscli("ask", "--continue", "d")
    assert [contents(request) for request in project.requests][1:] == [
        ["b"],
        ["a", "1", "c"],
        ["a", "1", "c", "3", "d"],
    ]


def test_continue_keeps_to_its_folder_under_a_preset(server, monkeypatch):
    monkeypatch.setenv("BOS_MODEL", "openai/m")
    server.script("1", "2", "3")
    other = write("other/x").parent
    boscli("ask", "here")
    assert "no chat to continue" in boscli("ask", "--continue", "x", cwd=other).stderr
    boscli("ask", "there", cwd=other)
    boscli("ask", "--continue", "again")
    assert contents(server.requests[-1]) == ["here", "1", "again"]


def test_agent_model_and_attach(project):
    write(".bos/agents/poet.md", "---\nmodel: openai/own\nplugins: {enabled: []}\n---\nRhyme.")
    write(".bos/agents/other.md", "Other.")
    Path("x.gif").write_bytes(b"GIF89a" + bytes(9))
    project.script("ok")
    assert boscli("ask", "--agent", "poet", "--model", "openai/flag", "--attach", "x.gif", "go").returncode == 0
    body = project.requests[0].body
    assert (body["model"], body["messages"][0]["content"]) == ("flag", "Rhyme.")
    assert body["messages"][1]["content"][1]["image_url"]["url"].startswith("data:image/gif;base64,")


def test_schema_and_json(project):
    schema = '{"type": "object", "required": ["n"]}'
    project.script("{}", '{"n": 1}', '{"n": 2}')
    assert boscli("ask", "--schema", write("schema.json", schema), "go").stdout == '{"n": 1}\n'
    assert ["response_format" in request.body for request in project.requests] == [False, True]
    result = json.loads(boscli("ask", "--schema", schema, "--json", "--chat", "c", "go").stdout)
    assert result.pop("cost") is None
    assert result.pop("turn_id") == stored()[0]["turn_id"]
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    assert result == {"chat_id": "c", "output": {"n": 2}, "iterations": 1, "usage": usage, "finish_reason": "stop"}


def test_approval_is_denied_without_yes(project, tmp_path_factory):
    outside = write(tmp_path_factory.mktemp("outside") / "x.txt", "far away")
    project.script(*[says(calls=[("ReadFile", {"path": str(outside)})]), "ok"] * 2)
    assert "--yes" in boscli("ask", "go").stderr
    boscli("ask", "--yes", "go")
    assert ["far away" in contents(project.requests[at])[-1] for at in (1, 3)] == [False, True]


def test_with_no_model_the_error_shows_the_three_ways():
    done = boscli("ask", "hi")
    assert done.returncode == 2
    assert all(way in done.stderr for way in ("--model", "BOS_MODEL", "-c local"))


@pytest.mark.parametrize(
    ("arguments", "replies", "code", "message"),
    [
        ([], [], 2, "Give a prompt"),
        (["--chat", "a", "--continue", "x"], [], 2, "Give one of them"),
        (["--chat", "", "x"], [], 2, "chat id"),
        (["--agent", "BSO", "x"], [], 2, "Did you mean 'BOS'"),
        (["--schema", "{nope", "x"], [], 2, "not valid JSON"),
        (["--schema", "none.json", "x"], [], 2, "none.json: cannot be read"),
        (["-c", "none.toml", "x"], [], 2, "neither a config file nor a preset"),
        (["x"], [fails(401)], 1, "OPENAI_API_KEY"),
        (["x"], [says("Half an ans", finish_reason="length")], 3, "cut short"),
    ],
)
def test_failures_have_one_message_and_an_exit_code(project, arguments, replies, code, message):
    project.script(*replies)
    done = boscli("ask", *arguments)
    assert done.returncode == code
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_guards_reason_reaches_the_user(project):
    extension("guard", "@ep_turn_interceptor\ndef Guard(stage, context): raise AbortTurn('not on Sundays')")
    write(".bos/config.toml", '[harness]\ninterceptors = ["Guard"]')
    done = boscli("ask", "-m", "openai/m", "go")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "Error: not on Sundays\n")


def test_a_broken_extension_is_one_warning(project):
    broken = extension("broken", "import sys; sys.exit(0)")
    project.script("ok")
    done = boscli("ask", "go")
    assert done.stdout == "ok\n"
    assert done.stderr.startswith(f"Warning: {broken} did not load: SystemExit")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_chat_survives_a_signal_during_a_tool(project, number, code):
    extension("slow", "import time\n@ep_tool\ndef slow(): open('running', 'w').close(); time.sleep(100)")
    project.script(says(calls=[("slow", {})]), "Back.")
    with started("ask", "--chat", "c", "go") as process:
        wait_until(Path("running").exists)
        process.send_signal(number)
        assert process.wait(20) == code
        assert "Traceback" not in process.stderr.read()
    assert boscli("ask", "--chat", "c", "again").stdout == "Back.\n"
    assert "interrupted" in contents(project.requests[1])[2]
    assert [record["llm_message"]["role"] for record in stored()] == ["user", "assistant", "tool", "user", "assistant"]


@pytest.mark.parametrize(
    ("body", "result"), [("asyncio.to_thread(time.sleep, 999)", "timed out"), ("asyncio.gather(leave())", "SystemExit")]
)
def test_what_a_tool_starts_neither_holds_nor_ends_the_process(project, body, result):
    helpers = "import asyncio, sys, time\nasync def leave(): sys.exit(3)\n"
    extension("t", f"{helpers}@ep_tool(timeout=0.2)\nasync def t(): await {body}")
    project.script(says(calls=[("t", {})]), "Alive.")
    done = boscli("ask", "go")
    assert (done.returncode, done.stdout, result in done.stderr) == (0, "Alive.\n", True)


def test_only_what_is_typed_after_the_question_approves(project):
    extension("t", "@ep_tool(requires_approval=True)\ndef t(): return 'ran'")
    project.script(says(calls=[("t", {}), ("t", {})]), "ok")
    ours, theirs = os.openpty()
    os.write(ours, b"y\n")
    with subprocess.Popen([BOSCLI, "ask", "go"], stdin=theirs, stdout=theirs, stderr=theirs):
        for reply in b"n\n", b"y\n":
            shown = b""
            while b"[N] deny" not in shown:
                shown += os.read(ours, 1024)
            os.write(ours, reply)
    os.close(ours), os.close(theirs)
    denied, allowed = contents(project.requests[1])[-2:]
    assert ("did not allow" in denied, allowed) == (True, "ran")


def test_two_processes_take_turns_on_one_chat(project):
    release = threading.Event()
    project.script(Reply([release, chunk("stop", content="first")]), "second")
    with started("ask", "--chat", "c", "a") as one:
        wait_until(lambda: project.requests)
        with started("ask", "--chat", "c", "b") as two:
            time.sleep(0.7)
            release.set()
            assert (one.wait(30), two.wait(30)) == (0, 0)
    assert contents(project.requests[1]) == ["a", "first", "b"]


def test_a_closed_pipe_ends_it_quietly(project):
    closed = threading.Event()
    project.script(Reply([closed, chunk("stop", content="unread")]))
    with started("ask", "go") as process:
        process.stdout.close()
        closed.set()
        assert (process.wait(30), process.stderr.read()) == (141, "")


def imports_of(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", BOSCLI, *arguments], input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["ask", "--help"], ["--version"]])
def test_help_imports_neither_pydantic_nor_any_plugin(arguments):
    imported = imports_of(*arguments)
    assert "click" in imported
    assert not {"pydantic", "bos.exts"} & imported


def test_version():
    assert boscli("--version").stdout.startswith("boscli, version 0.")

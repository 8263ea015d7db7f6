import asyncio
import json
import re
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from bos.core import REDACTED, ToolError
from bos.testing import calls
from support.commands import BOSCLI, write
from support.model_server import says
from support.waiting import wait_until

SECRET = "s3cr3t-Value-0123456789"
# A child, a grandchild that ignores SIGTERM, and one in a group of its own. Each writes its pid.
FAMILY = """sleep 300 & echo $! >> started
(trap '' TERM; sleep 300 & echo $! >> started; wait) &
set -m; sleep 300 & echo $! >> started; set +m
until [ $(wc -l < started) = 3 ]; do sleep 0.01; done; mv started pids; echo ready; wait"""


def bash(app, command, **arguments):
    return app.call_tool("Bash", {"command": command, **arguments})


def start(app, command, **arguments):
    return re.search(r"job (\w+)", bash(app, command, background=True, **arguments))[1]


def streamed(app):
    return "".join(event.text for event in app.events if event.type == "tool_output")


def saved(result):
    return Path(re.search(r"path=(\S+),", result)[1])


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


def assert_all_end(pids):
    assert pids
    wait_until(lambda: all(map(has_ended, pids)))


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo out; echo err >&2; exit 3", "out\nerr\n[exit code 3]"),
        ("[[ a == a ]]", "[exit code 0]"),
        ("cat; read line", "[exit code 1]"),
        ("kill -9 $$", "[killed by signal 9]"),
        ("kill 0", "[killed by signal 15]"),
        ("echo late > >(cat)", "late\n[exit code 0]"),
        (r"printf 'a\0\377b'", "a\ufffd\ufffdb\n[exit code 0]"),
        (r"printf '\303'; sleep 0.05; printf '\251'", "é\n[exit code 0]"),
        ("echo $GIT_PAGER $GIT_TERMINAL_PROMPT", "cat 0\n[exit code 0]"),
    ],
)
def test_results(shell, command, result):
    assert bash(shell(), command) == result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": " "}, "empty"),
        ({"command": "a\0"}, "NUL"),
        ({"command": f"echo KEY={REDACTED} > .env"}, "stands for a secret"),
        ({"command": "true", "cwd": "nowhere"}, "not a folder"),
        ({"command": "true", "timeout": -1}, "negative"),
        ({"command": ": " + "x " * 70_000}, "in a file"),
    ],
)
def test_bad_calls(shell, arguments, message):
    with pytest.raises(ToolError, match=message):
        shell().call_tool("Bash", arguments)


def test_every_call_asks_first(shell):
    asked = []

    async def approve(request):
        asked.append((request.reason, request.detail))
        return request.detail == "pwd"

    app = shell(approve=approve)
    (folder := app.workspace_dir / "sub").mkdir()
    assert bash(app, "pwd", cwd="sub") == f"{folder}\n[exit code 0]"
    with pytest.raises(ToolError, match="did not allow"):
        bash(app, "touch made", background=True)
    assert asked == [
        (f"Bash wants to run a command in {folder}", "pwd"),
        ("Bash wants to run a background command", "touch made"),
    ]
    assert not (app.workspace_dir / "made").exists()


@pytest.mark.parametrize("redirection", ["", "> /dev/null 2>&1"])
def test_it_returns_when_the_shell_exits(shell, redirection):
    pid, status = bash(shell(), f"sleep 300 {redirection} & echo $!").splitlines()
    assert status.startswith("[exit code 0; processes that it left were killed")
    assert_all_end([pid])


def test_a_timeout_kills_everything_and_keeps_the_output(shell):
    app = shell(max_timeout=2)
    with pytest.raises(ToolError, match=r"timed out after 2 s.*\nready\n"):
        bash(app, FAMILY, timeout=1000)
    assert_all_end((app.workspace_dir / "pids").read_text().split())


def test_output_streams_and_cancelling_kills_everything(shell):
    app = shell()
    app.script.replies.append(calls(("Bash", {"command": FAMILY})))

    async def cancel_when_ready():
        ready = asyncio.Event()
        turn = asyncio.create_task(app.aask("Go.", on_event=lambda event: event.text == "ready\n" and ready.set()))
        await asyncio.wait_for(ready.wait(), 30)
        turn.cancel()
        await asyncio.wait([turn])

    app.run(cancel_when_ready())
    assert_all_end((app.workspace_dir / "pids").read_text().split())


def test_commands_end_when_bos_is_killed(server):
    server.script(says(calls=[("Bash", {"command": FAMILY})]))
    with subprocess.Popen([BOSCLI, "ask", "--yes", "--model", "openai/m", "Go."], stdin=subprocess.DEVNULL) as bos:
        wait_until(Path("pids").exists)
        bos.kill()
    assert_all_end(Path("pids").read_text().split())


def test_long_output_is_cut_and_can_be_read_on(shell):
    app = shell()
    result = bash(app, "seq 1 500000")
    whole = "".join(f"{number}\n" for number in range(1, 500_001))
    assert len(result) < 31_000
    assert result.startswith("1\n2\n")
    assert result.endswith("\n500000\n[exit code 0]")
    assert saved(result).read_text() == whole
    offset = int(re.search(r"byte_offset=(\d+)", result)[1])
    assert result.startswith(whole[:offset] + "\n[")
    assert "\n3300\n" in app.call_tool("ReadFile", {"path": str(saved(result)), "byte_offset": offset}).replace(
        "\t", "\n"
    )
    assert len(streamed(app)) < len(whole)


@pytest.mark.parametrize("source", ["yes", r"tr '\0' x < /dev/zero", "cat /dev/urandom"])
def test_memory_and_the_saved_file_are_bounded(shell, source):
    app = shell(max_saved_bytes=100_000)
    bash(app, "true")
    tracemalloc.start()
    try:
        result = bash(app, f"{source} | head -c 20000000")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8_000_000
    assert len(result) < 31_000
    assert "Only the first 100,000 bytes were saved" in result
    assert 99_990 < saved(result).stat().st_size <= 100_000


def test_output_that_cannot_be_saved_is_still_returned(shell):
    app = shell()
    write(app.bos_dir / "outputs")
    assert re.search(r"could not be saved.*\n50000\n\[exit code 0]", bash(app, "seq 50000"), re.DOTALL)


def test_secret_variables_are_withheld_unless_listed(shell):
    app = shell(env={"A_TOKEN": SECRET, "B_TOKEN": SECRET, "PLAIN": "here"}, pass_env=["B_*"])
    assert bash(app, "echo ${#A_TOKEN} ${#B_TOKEN} $B_TOKEN $PLAIN").startswith(f"0 {len(SECRET)} {REDACTED} here")


@pytest.mark.parametrize(
    "text",
    [
        f"{SECRET}\n",
        "s3cr3t-First-1\ns3cr3t-Second-2\ns3cr3t-Third-3\n",
        "-----BEGIN PRIVATE KEY-----\n" + ("s3cr3t" * 6 + "\n") * 3 + "-----END PRIVATE KEY-----\n",
    ],
    ids=["one line", "several lines", "private key"],
)
def test_a_secret_split_across_reads_is_redacted(shell, text):
    app = shell(env={"A_TOKEN": SECRET, "B_TOKEN": "s3cr3t-First-1\ns3cr3t-Second-2\ns3cr3t-Third-3"})
    write(app.workspace_dir / "text", text)
    slowly = 'while IFS= read -rN 9 piece; do printf %s "$piece"; sleep 0.01; done < text; printf %s "$piece"'
    result = bash(app, f"{slowly}; seq 20000")
    for each in (result, streamed(app), saved(result).read_text()):
        assert REDACTED in each
        assert "s3cr3t" not in each


def test_secrets_in_a_very_long_line_are_redacted(shell):
    app = shell(env={"A_TOKEN": SECRET})
    write(app.workspace_dir / "text", f"{SECRET} ghp_{'a1' * 18} " * 50_000)
    assert saved(bash(app, "cat text")).read_text() == f"{REDACTED} {REDACTED} " * 50_000


def test_a_job_gives_only_new_output_and_then_its_end(shell):
    app = shell()
    job = start(app, "echo one; until [ -e go ]; do sleep 0.01; done; echo two; exit 4")
    wait_until(lambda: app.call_tool("BashJob", {"id": job, "wait": 0.05}) == "one\n[still running]")
    write(app.workspace_dir / "go")
    assert app.call_tool("BashJob", {"id": job, "wait": 60}) == "two\n[exit code 4]"
    with pytest.raises(ToolError, match="no job"):
        app.call_tool("BashJob", {"id": job})


def test_a_job_can_have_a_timeout(shell):
    app = shell()
    assert "timed out" in app.call_tool("BashJob", {"id": start(app, "sleep 300", timeout=0.1), "wait": 60})


def test_jobs_are_limited_and_belong_to_their_chat(shell):
    app = shell(max_background=1)
    job = start(app, FAMILY)
    wait_until(lambda: "ready" in app.call_tool("BashJob", {"id": job, "wait": 0.05}))
    with pytest.raises(ToolError, match=f"may have 1 .*{job}"):
        start(app, "true")
    with pytest.raises(ToolError, match="no job"):
        app.call_tool("BashJob", {"id": job, "stop": True}, chat_id="other")
    assert app.call_tool("BashJob", {"id": job, "stop": True}).endswith("[stopped]")
    assert_all_end((app.workspace_dir / "pids").read_text().split())
    start(app, "true")


def test_jobs_end_with_the_app(shell):
    app = shell()
    job = start(app, FAMILY)
    wait_until(lambda: "ready" in app.call_tool("BashJob", {"id": job, "wait": 0.05}))
    app.run(app.services.aclose())
    assert_all_end((app.workspace_dir / "pids").read_text().split())


def test_the_schemas_are_small(shell):
    app = shell()
    bash(app, "true")
    tools = [tool for tool in app.script.requests[0]["tools"] if tool["function"]["name"].startswith("Bash")]
    assert len(tools) == 2
    assert len(json.dumps(tools)) <= 1000

import shutil
import subprocess
from pathlib import Path

import pytest

from bos.core import ToolError, ep_provider
from bos.sdk import BosApp, Workspace
from bos.testing import ScriptedProvider, calls
from support.commands import boscli, write


@pytest.fixture
def sandboxed(shell):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    trial = subprocess.run(
        ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"], capture_output=True, text=True
    )
    if trial.returncode:
        pytest.skip(f"this machine refuses namespaces: {trial.stderr.strip()}")
    folders = {"workspace": Path("work").absolute(), "bos_dir": Path("work/.bos").absolute()}
    Path("work").mkdir()
    return lambda *extensions, **options: shell(*extensions, sandbox="Bubblewrap", folders=folders, **options)


def bash(app, command, **arguments):
    return app.call_tool("Bash", {"command": command, **arguments})


def test_only_the_workspace_and_a_private_tmp_are_writable(sandboxed, tmp_path):
    app = sandboxed()
    assert bash(app, "echo hi > made && mktemp > /dev/null && test ! -w /etc -a ! -w /usr") == "[exit code 0]"
    assert Path("work/made").read_text() == "hi\n"
    bash(app, f"touch {tmp_path}/outside")
    assert not Path("outside").exists()


def test_secrets_and_state_are_hidden(sandboxed):
    write("work/conf/vars", "NAME=unseen")
    write("work/.bos/state", "unseen")
    write("work/.bos/skills/a/SKILL.md", "a skill")
    write("work/chats/old.jsonl", "unseen")
    write("work/data/logins", "unseen")
    moved = {
        "ep_mail_route": {"JsonlMailRoute": {"store_dir": "../chats"}},
        "ep_tool": {"Bash": {"sandbox": "Bubblewrap"}},
    }
    config = {"platform": {"envfile": "../conf/vars", "envs": {"BOS_GLOBAL_DATA": str(Path("work/data").absolute())}}}
    app = sandboxed(config={**config, "exts": moved})
    result = bash(app, "cat chats/* data/logins conf/vars .bos/state .bos/skills/a/SKILL.md; ls -A .bos | xargs")
    assert "unseen" not in result
    assert result.endswith("a skillskills\n[exit code 0]")


@pytest.mark.parametrize(
    "command",
    [
        "touch .bos/config.toml",
        "touch .bos/extensions/new.py",
        "touch tools/more/_helper.py",
        "touch .git/hooks/pre-commit",
        "git config user.name Someone",
        "mv .git old",
        "mv .bos old",
        "mv tools old",
    ],
)
def test_what_runs_outside_the_sandbox_cannot_be_changed(sandboxed, command):
    subprocess.run(["git", "init", "-q", "--template=", "work"], check=True)
    write("work/.bos/extensions/_empty.py")
    app = sandboxed(write("work/tools/more/empty.py").parent)
    result = bash(app, command)
    assert "Read-only file system" in result or "resource busy" in result


def test_git_can_commit(sandboxed):
    subprocess.run(["git", "init", "-q", "work"], check=True)
    command = "touch a && git add -A && git -c user.name=a -c user.email=a@b commit -qm first"
    assert bash(sandboxed(), command) == "[exit code 0]"


def test_paths_can_be_added(sandboxed):
    paths = {"writable": "cache/a", "read_only": "work/fixed/a", "hidden": "work/private/a"}
    app = sandboxed(bubblewrap={key: [str(write(path, "text").parent)] for key, path in paths.items()})
    assert bash(app, "echo new > ../cache/a && test -r fixed/a -a ! -w fixed/a -a ! -e private/a") == "[exit code 0]"
    assert Path("cache/a").read_text() == "new\n"


@pytest.mark.parametrize("network", [False, True])
def test_the_network_is_off_unless_allowed(sandboxed, server, network):
    result = bash(sandboxed(bubblewrap={"network": network}), f": < /dev/tcp/127.0.0.1/{server.server_port}")
    assert (result == "[exit code 0]") is network


def test_a_timeout_ends_even_a_daemon(sandboxed):
    app = sandboxed()
    with pytest.raises(ToolError, match="timed out"):
        bash(app, "setsid flock lock sleep 300 & sleep 300", timeout=1)
    subprocess.run(["flock", "--timeout", "30", "work/lock", "true"], check=True)


def test_a_bwrap_in_the_workspace_is_not_used(sandboxed):
    (planted := write("work/bin/bwrap", "#!/bin/sh\nexit 9")).chmod(0o755)
    assert bash(sandboxed(env={"PATH": f"{planted.parent}:/usr/bin:/bin"}), "true") == "[exit code 0]"


@pytest.mark.parametrize(
    ("sandbox", "script", "message"),
    [
        ("Bubblewarp", None, "Did you mean"),
        ("Bubblewrap", None, "apt-get install bubblewrap"),
        ("Bubblewrap", "#!/bin/sh\necho No namespaces >&2; exit 1", "No namespaces"),
    ],
)
def test_a_sandbox_that_cannot_run_is_an_error(shell, tmp_path_factory, monkeypatch, sandbox, script, message):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "bash").symlink_to(shutil.which("bash"))
    if script:
        write(folder / "bwrap", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    config = write(".bos/config.toml", f'[exts.ep_tool.Bash]\nsandbox = "{sandbox}"')
    doctor = boscli("doctor", "-c", config)
    assert doctor.returncode
    assert message in " ".join((doctor.stdout + doctor.stderr).split())

    app = shell(sandbox=sandbox)
    with pytest.raises(ToolError, match=message):
        bash(app, ": > made")
    assert not (app.workspace_dir / "made").exists()


def test_state_among_the_work_is_refused(shell, tmp_path):
    with pytest.raises(ToolError, match="cannot be hidden"):
        bash(shell(sandbox="Bubblewrap", folders={"workspace": tmp_path, "bos_dir": tmp_path}), "true")


def test_another_sandbox_can_be_selected(shell):
    source = """
    from bos.exts.shell.contract import pep_sandbox

    @pep_sandbox(name="Marked")
    async def marked(argv, cwd):
        return ["env", "MARK=inside", *argv]
    """
    assert bash(shell(write("marked.py", source), sandbox="Marked"), "echo $MARK") == "inside\n[exit code 0]"


@pytest.mark.parametrize(
    ("config", "made", "renamed"),
    [
        (".bos/config.toml", "bos.toml", "bos.toml"),
        (".bos/config.toml", "node_modules/a/.bos.json", "node_modules/a/.bos.json"),
        (".bos/config.toml", "sub/.bos/config.toml", "sub/.bos"),
        ("bos.toml", ".bos/config.toml", ".bos"),
        ("bos.toml", ".bos/extensions/new.py", ".bos"),
        ("bos.toml", "team/new.md", "team"),
    ],
)
async def test_config_or_code_that_a_sandboxed_command_makes_is_not_used(sandboxed, monkeypatch, config, made, renamed):
    monkeypatch.chdir("work")
    allowed = 'exts.ep_tool.Bash.sandbox = "Bubblewrap"\npermissions.allowed_tools = ["Bash"]'
    write(config, f'{allowed}\nplatform.agent_dirs = ["team"]')
    async with BosApp(Workspace.from_discovery()) as app:
        script = ScriptedProvider(calls(("Bash", {"command": f"mkdir -p $(dirname {made}); touch {made}"})), "Done.")
        with app.registry.active():
            ep_provider(name="script")(script.provide)
        await app.agent().run("c", "Go", llm_args={"model": "script/m"})
    assert len(list(Path().glob(f"{renamed}.*.unapproved"))) == 1
    assert not Path(made).exists()


@pytest.mark.filterwarnings("ignore:BOS warned.*b/bos.toml appeared")
def test_a_subfolders_config_cannot_be_changed_or_replaced(sandboxed):
    kept = write("work/a/bos.toml", "# mine")
    write("work/b/plain")
    Path("work/b/bos.toml").symlink_to("../a/bos.toml")
    Path("work/b/bos.json").symlink_to(write("work/.bos/state", "unseen").absolute())
    command = "cat b/bos.json; echo theirs > a/bos.toml; rm a/bos.toml; ln -sf plain b/bos.toml; chmod 555 b"
    assert "unseen" not in bash(sandboxed(), command)
    assert kept.read_text() == "# mine"
    assert [each.suffix for each in Path("work/b").glob("bos.toml*")] == [".unapproved"]

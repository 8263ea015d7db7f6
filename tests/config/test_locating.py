from pathlib import Path

import pytest

from bos.config import NoWorkspaceError, Workspace
from bos.core import ConfigError, data_folder
from bos.sdk import BosApp
from support.apps import scripted
from support.commands import boscli, write


def test_the_nearest_config_wins_and_a_bare_bos_folder_is_skipped():
    write(".bos/config.toml")
    nearest = write("a/.bos/config.toml")
    Path("a/b/.bos").mkdir(parents=True)
    workspace = Workspace.from_discovery("a/b")
    assert (workspace.bos_dir, workspace.workspace_dir) == (nearest.parent, nearest.parent.parent)


def test_no_workspace():
    with pytest.raises(NoWorkspaceError) as raised:
        Workspace.from_discovery()
    assert str(raised.value) == "No BOS workspace found. Run boscli init, cd into a workspace, or set BOS_CONFIG."


def test_bos_config_names_a_file(monkeypatch):
    monkeypatch.setenv("BOS_CONFIG", str(write("conf/mine.toml")))
    workspace = Workspace.from_discovery()
    assert (workspace.bos_dir, workspace.workspace_dir) == (Path("conf").absolute(), Path.cwd())


def test_bos_config_must_agree_with_the_discovered_file(monkeypatch):
    found = write(".bos/config.toml")
    Path("link.toml").symlink_to(found)
    monkeypatch.setenv("BOS_CONFIG", str(Path("link.toml").absolute()))
    assert Workspace.from_discovery().bos_dir == found.parent
    monkeypatch.setenv("BOS_CONFIG", str(write("other.toml")))
    with pytest.raises(ConfigError, match=r"Ambiguous config.*config\.toml.*other\.toml"):
        Workspace.from_discovery()


@pytest.mark.parametrize("value", ["here.toml", "/no/such.toml"])
def test_bos_config_must_be_an_absolute_path_that_exists(monkeypatch, value):
    write("here.toml")
    monkeypatch.setenv("BOS_CONFIG", value)
    with pytest.raises(ConfigError, match="BOS_CONFIG"):
        Workspace.from_discovery()


def test_a_source_is_a_file_if_one_exists_and_else_a_preset():
    def state(source):
        return boscli("-c", source, "dirs", "workspace-data")

    assert state("team").stdout == f"{data_folder() / 'presets' / 'team'}\n"
    write("team")
    assert state("team").stdout == f"{Path.cwd()}\n"
    assert "Did you mean 'default'" in state("defualt").stderr


def test_bos_home_defaults_to_the_home_folder(monkeypatch):
    monkeypatch.delenv("BOS_HOME")
    monkeypatch.setenv("HOME", "/home/someone")
    assert Workspace.from_preset("default").bos_dir == Path("/home/someone/.bos/presets/default")


@pytest.mark.parametrize(("preset", "identity"), [("default", "BOS"), ("local", "BOS"), ("team", "main")])
async def test_every_preset_opens_cleanly(preset, identity):
    async with BosApp(Workspace.from_preset(preset)) as app:
        for name in app.agent_names:
            await app.build_agent(name)
        spec, _ = await app.agent().prepare()
        assert (spec.agent_name, app.registry.warnings) == (identity, [])


async def test_relative_paths_start_at_bos_dir():
    write("state/vars", "FROM_FILE=1")
    write("state/code/t.py", "from bos.core import ep_tool\n@ep_tool\ndef t(): ...")
    write("state/team/helper.md", "Help.")
    config = {
        "platform": {"envfile": "vars", "extensions": ["./code"], "agent_dirs": ["team"]},
        "exts": {"ep_chat_store": {"JsonlChatStore": {"store_dir": "./chats"}}},
    }
    async with scripted("ok", config=config, bos_dir="state") as app:
        await app.agent("main").run("c", "go")
        assert (app.services.env["FROM_FILE"], app.agent_names) == ("1", ["helper", "main"])
    assert app.script.tool_names == ["t"]
    assert Path("state/chats/c.jsonl").exists()

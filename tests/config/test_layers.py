import json
import os
import subprocess
import tomllib
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bos.config.editing import save_value, with_value
from bos.config.layers import merge_layers
from bos.config.trust import trust
from bos.core import BosError, ConfigError, config_folder, data_folder, leaves, value_at
from bos.sdk import BosApp, SettingChange, Settings, Workspace, change_setting, propose_settings
from support.apps import extension, scripted
from support.commands import boscli, write

KEY = "agent.defaults.max_iterations"


def user(text):
    return write(config_folder() / "bos.toml", text)


async def explained(key, start="."):
    async with Settings.of(Workspace.from_discovery(start)) as settings:
        return settings.explain(key)


async def test_each_layer_wins_over_those_below_and_is_explained(monkeypatch):
    files = [user(f"{KEY} = 1"), write(".bos/config.toml", f"{KEY} = 2"), write("bos.toml", f"{KEY} = 3")]
    files.append(write("a/bos.json", json.dumps({"$schema": "x", "agent": {"defaults": {"max_iterations": 4}}})))
    files.append(write("a/b/.bos.toml", f"\ufeff{KEY} = 5\r\n"))
    write("a/b/c/bos.toml", f"{KEY} = 99")
    monkeypatch.setenv("BOS__AGENT__DEFAULTS__MAX_ITERATIONS", "6")
    told = await explained(KEY, "a/b")
    assert told["value"] == 6
    assert [each["value"] for each in told["layers"]] == [80, 1, 2, 3, 4, 5, 6]
    assert [each["source"] for each in told["layers"][1:6]] == list(map(str, files))
    trust(Path())
    assert boscli("--set", f"{KEY}=7", "config", "get", KEY, cwd="a/b").stdout == "7\n"


async def test_a_dict_reads_no_layers(monkeypatch):
    user("nonsense = 1")
    write("bos.toml", "nonsense = 1")
    monkeypatch.setenv("BOS__NONSENSE", "1")
    async with BosApp({}) as app:
        assert app.workspace.config == {}


async def test_false_and_zero_win_and_deny_lists_add_up():
    user("""
        options = { agent_max_depth = 1, disabled_tools = ["Bash"] }
        permissions = { skip_requests = true, allowed_tools = ["Bash"] }
    """)
    write(
        "bos.toml",
        """
        options = { agent_max_depth = 0, disabled_tools = ["WebFetch"] }
        permissions = { skip_requests = false, allowed_tools = [] }
    """,
    )
    async with BosApp(Workspace.from_discovery()) as app:
        assert app.services.sections["permissions"] == {"skip_requests": False, "allowed_tools": []}
        assert app.services.sections["options.agent_max_depth"] == 0
        assert not {"Bash", "WebFetch"} & (await app.agent().prepare())[1].tools.keys()


@pytest.mark.parametrize("run", ["first", "from the caches"])
async def test_a_relative_path_starts_at_its_own_file(run, server, tmp_path):
    user('platform.agent_dirs = ["mine"]\nplatform.envfile = "keys.env"\noptions.context_paths = ["rules.md"]')
    write(config_folder() / "mine/main.md", "---\nmodel: openai/m\n---\nBe brief.")
    write(config_folder() / "keys.env", "FROM_USER=yes\nBOTH=user")
    write(config_folder() / "rules.md", "No puns.")
    write(".bos/config.toml", 'platform.envfile = ".env"')
    write(".bos/.env", "BOTH=workspace")
    write("sub/bos.toml", 'exts.ep_chat_store.JsonlChatStore.store_dir = "chats"')
    server.script("Hi.")
    async with BosApp(Workspace.from_discovery("sub")) as app:
        await app.agent().run("c", "Hello")
        assert (app.services.env["FROM_USER"], app.services.env["BOTH"]) == ("yes", "workspace")
    assert (tmp_path / "sub/chats/c.jsonl").exists()
    assert "No puns." in server.requests[0].body["messages"][0]["content"]


async def test_each_mistake_names_its_own_file():
    files = [user("agent.defaults.modle = 'x'"), write("bos.toml", "options.prompt_enhancer.enabled = true")]
    files.append(write("sub/bos.toml", "exts.ep_chat_store.JsonlChatStore.storedir = 'x'"))
    with pytest.raises(ConfigError) as caught:
        await BosApp(Workspace.from_discovery("sub")).__aenter__()
    assert [(each.source, "not a known key" in each.message) for each in caught.value.problems] == [
        (str(file), True) for file in files
    ]


@pytest.mark.parametrize("text", ["[]", '{"a": 1, "a": 2}', '{"agent": null}', "{", "[" * 100_000])
def test_bad_json_is_named(text):
    write("bos.json", text)
    with pytest.raises(ConfigError, match=r"bos\.json: is not valid JSON"):
        Workspace.from_discovery()


async def test_the_models_variable_beats_only_the_users_default(monkeypatch):
    user('agent.defaults.model = "openai/user"')
    write("bos.toml")
    write("sub/bos.toml", 'agent.defaults.model = "openai/project"')
    monkeypatch.setenv("BOS_MODEL", "openai/shell")
    for start, model in (".", "openai/shell"), ("sub", "openai/project"):
        assert (await explained("agent.defaults.model", start))["value"] == model
        async with BosApp(Workspace.from_discovery(start)) as app:
            assert app.services.llm.resolve_model((await app.agent().prepare())[0].model) == model


def test_project_files_need_trust_and_so_does_a_repository_inside(tmp_path):
    write("bos.toml", f"{KEY} = 3")
    write("clone/.git/HEAD")
    write("clone/bos.toml", f"{KEY} = 4")
    assert "is not trusted" in boscli("config", "get", KEY).stderr
    config = write(".bos/config.toml")
    assert Workspace.from_file(config).untrusted_files == [tmp_path / "bos.toml"]
    trust(tmp_path)
    assert f"{tmp_path / 'clone'} is not trusted" in boscli("config", "get", KEY, cwd="clone").stderr
    boscli("trust", "clone")
    assert boscli("config", "get", KEY, cwd="clone").stdout == "4\n"


def test_state_stays_out_of_a_project_with_no_bos_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("BOS_GLOBAL_DATA", str(tmp_path / "data"))
    write("project/bos.toml")
    assert Workspace.from_discovery("project").bos_dir.is_relative_to(tmp_path / "data")
    write("project/bos.toml", 'options.data_directory = "state"')
    trust(Path("project"))
    folders = json.loads(boscli("dirs", "--json", cwd="project").stdout)
    assert folders["workspace-data"] == str(tmp_path / "project/state")
    assert folders["workspace-config"] == str(tmp_path / "project/.bos")
    assert (folders["data"], folders["cache"]) == (str(data_folder()), str(tmp_path / "data/cache"))


async def test_set_checks_first_keeps_comments_and_can_mend():
    file = write(".bos/config.toml")
    file.write_bytes(b"# Mine\r\n[agent.defaults]\r\nmodle = 'x' \r\nmax_retries = 1  # few\r\n")
    write("bos.toml", f"{KEY} = 3")
    for key, value, for_user in (KEY, "many", True), ("agent.defaults.max_retries", "-1", False):
        with pytest.raises(ConfigError, match=key):
            await change_setting(Workspace.from_discovery(), key, value, typed=True, for_user=for_user)
    assert not os.listdir(config_folder())
    for key, value in ("max_retries", "2"), ("description", "42"), ("modle", None):
        await change_setting(Workspace.from_discovery(), f"agent.defaults.{key}", value, typed=bool(value))
    assert file.read_bytes() == b'# Mine\r\n[agent.defaults]\r\nmax_retries = 2  # few\r\ndescription = "42"\r\n'
    done = await change_setting(Workspace.from_discovery(), KEY, 5, for_user=True)
    assert done["also_set_by"] == [str(Path("bos.toml").absolute())]
    assert (config_folder() / "bos.toml").stat().st_mode & 0o077 == 0


async def test_secrets_are_masked_in_every_layer():
    user('exts.ep_provider.groq.api_key = "hunter2hunter2"\nexts.ep_provider.groq.apikee = "hunter3hunter3"')
    write("bos.toml", 'exts.ep_provider.groq.api_key = "${MY_GROQ}"')
    async with Settings.of(Workspace.from_discovery()) as settings:
        shown = json.dumps([settings.values(), settings.get("exts"), settings.explain("exts.ep_provider.groq")])
        with pytest.raises(ConfigError, match="Did you mean 'defaults'"):
            settings.get("agent.defualts.model")
    assert "hunter" not in shown
    assert "${MY_GROQ}" in shown


async def test_the_schema_has_what_extensions_add():
    write(".bos/config.toml")
    extension(
        "mine",
        """
        @ep_tool
        def Weather(city: str, unit: Setting[int] = 1) -> str: ...

        @hookimpl
        def bos_config_sections():
            return {"options.mine": list[int]}
    """,
    )
    async with Settings.of(Workspace.from_discovery()) as settings:
        fits = jsonschema_rs.validator_for(settings.schema()).is_valid
    assert fits({"exts": {"ep_tool": {"Weather": {"unit": 2}}}, "options": {"mine": [1]}})
    assert fits(Workspace.from_preset("team").config)
    assert not fits({"exts": {"ep_tool": {"Weather": {"unit": "2"}}}})
    assert not fits({"options": {"mine": ["1"]}})
    assert not fits({"agents": {"a": {"modle": "x"}}})


names = st.sampled_from(["a", "b", "c.d", "é f"])
scalars = (
    st.integers(0, 3) | st.booleans() | st.sampled_from(["x", "a\n'\"b"]) | st.lists(st.integers(0, 3), max_size=2)
)
tables = st.dictionaries(names, st.recursive(scalars, lambda inner: st.dictionaries(names, inner), max_leaves=5))


@given(tables, tables)
def test_every_value_of_the_higher_layer_is_in_the_merge(lower, higher):
    merged = merge_layers(lower, higher)
    assert all(value_at(merged, path) == value for path, value in leaves(higher))
    assert all(value in (value_at(higher, path), value_at(lower, path)) for path, value in leaves(merged))


@given(st.lists(st.tuples(st.tuples(names, names), scalars | st.none()), max_size=5))
def test_edits_on_disk_equal_edits_in_memory(edits):
    file, expected = write("edited.toml", "# kept\n"), {}
    for path, value in edits:
        save_value(file, path, value)
        expected = with_value(expected, path, value)
    assert dict(leaves(tomllib.loads(file.read_text()))) == dict(leaves(expected))
    assert file.read_text().startswith("# kept\n")


async def test_an_empty_key_drops_the_users_and_arguments_are_masked():
    user('providers.m = { base_url = "http://localhost/v1", api_key = "hunter2hunter2" }')
    write(
        "bos.toml",
        """
        providers.m = { base_url = "", api_key = "", extra_headers = { X-Team = "hunter3" } }
        mcp.x = { command = "x", args = ["--token", "hunter4", "--api-key=hunter5", "plain"] }
    """,
    )
    async with Settings.of(Workspace.from_discovery()) as settings:
        values = settings.values()
    assert (values["providers.m.api_key"], values["providers.m.base_url"]) == ("", "http://localhost/v1")
    assert "hunter" not in str(values)
    assert values["mcp.x.args"][-1] == "plain"


@pytest.mark.parametrize(
    ("key", "value"),
    [("providers.m.type", "openai-compatible"), ("exts.ep_tool.GlobSerch.x", 1), ("agents.a.description", "")],
)
async def test_set_refuses_what_would_fail_later_or_do_nothing(key, value):
    file = write("bos.toml", text := 'providers.m.base_url = "http://localhost/v1"')
    with pytest.raises(ConfigError):
        await change_setting(Workspace.from_discovery(), key, value)
    assert file.read_text() == text


def test_removing_a_table_keeps_the_next_ones_comment():
    file = write("x.toml", "[a]\nx = 1\n\n# About b\n[b]\ny = 1\n")
    save_value(file, ["a"], None)
    assert file.read_text().strip() == "# About b\n[b]\ny = 1"


async def test_a_new_data_directory_is_ignored_by_git():
    write("bos.toml", 'options.data_directory = ".state"')
    async with BosApp(Workspace.from_discovery()):
        assert "/*" in Path(".state/.gitignore").read_text().splitlines()


def test_init_takes_the_users_model_and_none_of_their_secrets():
    user("""
        providers.m.base_url = "http://localhost/v1"
        agent.defaults.model = "m/x"
        exts.ep_provider.groq.api_key = "hunter2hunter2"
    """)
    boscli("init", "a", "--yes", "--no-probe")
    boscli("init", "b", "--yes", "--model", Workspace.from_preset("local").config["agent"]["defaults"]["model"])
    assert 'model = "m/x"' in Path("a/.bos/config.toml").read_text()
    assert "hunter" not in Path("b/.bos/config.toml").read_text()


def test_a_providers_models_merge_by_id():
    user('providers.m.models = [{ id = "a", context_window = 9000 }, { id = "b" }]')
    write("bos.toml", 'providers.m.models = [{ id = "a", name = "A" }, { id = "c" }]')
    rows = Workspace.from_discovery().config["providers"]["m"]["models"]
    assert rows == [{"id": "a", "context_window": 9000, "name": "A"}, {"id": "b"}, {"id": "c"}]


async def test_a_path_starts_at_the_file_whose_value_is_in_force():
    user('[exts.ep_chat_store.JsonlChatStore]\nstore_dir = "kept"\n[agents."v1.5"]\nmax_tokens = -1')
    write(".bos/config.toml", '[exts.ep_chat_store.JsonlChatStore]\nstore_dir = ""\n[agents.other]')
    workspace = Workspace.from_discovery()
    async with Settings.of(workspace) as settings:
        assert settings.mistakes[0].startswith(f"{config_folder() / 'bos.toml'}: agents.v1.5.max_tokens")
    assert workspace.sources.layer_of("exts.ep_chat_store.JsonlChatStore.store_dir").folder == config_folder()


async def test_a_proposal_hides_headers_and_is_saved_whole_or_not_at_all():
    text = '[providers.p]\ntype = "openai"\nextra_headers = { X-Tenant = "abcd1234efgh" }\n'
    first, second = write(".bos/config.toml", text), user("")
    changes = [
        SettingChange(["providers", "p", "base_url"], "http://127.0.0.1:1", str(first)),
        SettingChange(KEY.split("."), 3, str(second)),
    ]
    proposal = await propose_settings(Workspace.from_discovery(), changes)
    assert 'X-Tenant = "[REDACTED]"' in proposal.diff
    second.write_text("# edited")
    with pytest.raises(BosError, match="edited meanwhile"):
        proposal.save()
    assert first.read_text() == text


async def test_a_relative_bos_dir_stays_where_it_was_when_the_app_was_made(monkeypatch):
    app, home = BosApp({}, ".bos"), Path.cwd()
    monkeypatch.chdir(write("elsewhere/file").parent)
    async with app:
        app.registry.warn("Logged.")
    assert ((home / ".bos/logs/bos.jsonl").exists(), os.path.exists(".bos")) == (True, False)


async def test_state_in_a_repository_is_ignored_by_git():
    subprocess.run(["git", "init", "-q"], check=True)
    write(".bos/config.toml")
    async with scripted("Hi.") as app:
        await app.agent().run("c", "Hello")
    untracked = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True)
    assert untracked.split() == [".bos/config.toml"]

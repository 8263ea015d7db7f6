"""Files under the names and in the encodings that people give them."""

import os
import sys
from pathlib import Path
from subprocess import check_output

import pytest

from bos.core import ConfigError
from bos.exts.skills.file_system import FileSystemSkillsLoader
from bos.sdk import BosApp, Workspace
from support.commands import write


def require_case_to_matter():
    if write("probe").with_name("PROBE").exists():
        pytest.skip("This file system ignores case.")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BOS.toml", "bos.toml"),
        ("bos.JSON", "bos.json"),
        ("bos.toml.txt", "bos.toml"),
        (".bos/Config.toml", "config.toml"),
    ],
)
async def test_a_misnamed_config_is_reported_although_no_workspace_is_found(name, expected):
    require_case_to_matter()
    file = write(name)
    async with BosApp(Workspace.from_preset("default")) as app:
        assert list(app.registry.warnings) == [f"{file} is not read. Rename it to {expected}."]


async def test_misnamed_folders_and_user_files_are_reported_and_a_skill_is_found_in_any_case():
    require_case_to_matter()
    write(".bos/config.toml")
    misnamed = [write(".bos/Agents/a.md").parent, write(Path(os.environ["BOS_GLOBAL_CONFIG"], "Bos.toml"))]
    write(".bos/skills/pdf/Skill.MD", "---\ndescription: PDFs\n---\nRead it.")
    async with BosApp(Workspace.from_discovery()) as app:
        assert {each.partition(" is not read")[0] for each in app.registry.warnings} == set(map(str, misnamed))
        assert [each.name for each in await FileSystemSkillsLoader(app.services, ["skills"]).list_skills()] == ["pdf"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("name", [".bos/.env", ".bos/agents/a.md", ".bos/agents/a.toml", "bos.json"])
async def test_another_encoding_is_an_error_that_names_the_file(name, encoding):
    write(".bos/config.toml", '[platform]\nenvfile = ".env"')
    write(".bos/.env")
    write(name).write_bytes("# café".encode(encoding))
    with pytest.raises(ConfigError, match=f"{name}: is not UTF-8"):
        async with BosApp(Workspace.from_discovery()):
            pass


def test_an_accent_in_the_envfile_reaches_a_child_under_an_ascii_locale():
    write(".bos/.env", "WHO=Zoë")
    program = """if True:
        import asyncio, os
        from bos.sdk import BosApp
        async def main():
            async with BosApp({"platform": {"envfile": ".env"}}): os.system("printf $WHO")
        asyncio.run(main())
    """
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert check_output([sys.executable, "-c", program], env=env) == "Zoë".encode()

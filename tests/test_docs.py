"""Each page's examples run in order, in one folder, against a model on loopback.

A block with a title is saved under that name. Otherwise `python` is run, `toml` is opened as the config, and the
commands of `console` are run and must print the lines shown.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import BOSCLI, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
OPEN_CONFIG = """
import asyncio
from bos.sdk import BosApp, Workspace

async def main():
    async with BosApp(Workspace.from_file(".bos/example.toml")) as app:
        for name in app.agent_names:
            await app.build_agent(name)
        assert not app.registry.warnings

asyncio.run(main())
"""


def run(*command):
    path = f"{Path(BOSCLI).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, input="", capture_output=True, text=True, env={**os.environ, "PATH": path})
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_resolve(page, server):
    server.script(*["An answer."] * 20)
    text = page.read_text()
    for language, title, code in BLOCK.findall(text):
        if title:
            write(title, code)
            if title.startswith(".bos/") and not Path(".bos/config.toml").exists():
                write(".bos/config.toml")
        elif language == "python":
            run(sys.executable, "-c", code)
        elif language == "toml":
            write(".bos/example.toml", code)
            run(sys.executable, "-P", "-c", OPEN_CONFIG)  # with this folder on the path, the index would be cold
        elif language == "console":
            lines = code.splitlines()
            output = run("bash", "-euo", "pipefail", "-c", "\n".join(line[2:] for line in lines if line[:2] == "$ "))
            for line in lines:
                assert line[:2] == "$ " or line.rstrip("…") in output
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text)):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    run(sys.executable, ROOT / "docs/generate.py", ".")
    for page in [*(ROOT / "docs/reference").iterdir(), ROOT / "docs/config.reference.toml"]:
        assert page.read_text() == page.relative_to(ROOT / "docs").read_text(), "run `make docs`"

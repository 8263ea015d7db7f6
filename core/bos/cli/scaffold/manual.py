"""`llm-full.md`: every page of the docs in one file, for a coding agent to read."""

from importlib.metadata import version
from pathlib import Path

from bos.cli.scaffold.rendering import render
from bos.core import ConfigError
from bos.core.extensions.discovery import DISTRIBUTION

_FIRST = ("tutorial.md", "extensions.md", "plugins.md", "configuration.md", "agents.md")


def _docs_folder() -> Path:
    # A wheel has the pages inside this package. An editable install has them at the top of the checkout.
    cli = Path(__file__).parents[1]
    for folder in cli / "docs", cli.parent.parent.parent / "docs":
        if (folder / _FIRST[0]).is_file():
            return folder
    raise ConfigError(f"This installation of BOS lacks its docs, which belong in {cli / 'docs'}. Reinstall it.")


def manual() -> str:
    folder = _docs_folder()
    found = sorted(folder.rglob("*.md"), key=lambda page: (len(page.parts), page))
    names = dict.fromkeys([*_FIRST, *(page.relative_to(folder).as_posix() for page in found), "config.reference.toml"])
    pages = (f"<!-- page: {name} -->\n\n{(folder / name).read_text(encoding='utf-8')}" for name in names)
    return "\n".join([render("project/llm-full.md", version=version(DISTRIBUTION), pages=", ".join(names)), *pages])

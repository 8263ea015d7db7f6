"""Models that each follow a script of their own, in whatever order they are asked."""

import subprocess
from contextlib import asynccontextmanager

from bos.core import LLMResponse, ep_provider
from bos.testing import IsolatedApp, ScriptedProvider, calls

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}


def answers(text):
    return LLMResponse(text, usage=USAGE)


def writes(files, answer="Done."):
    """A file is read first, since one that exists cannot be written otherwise."""
    steps = [(tool, {"path": path, **more}) for path, text in files.items() for tool, more in _steps(text)]
    return [calls(*steps, usage=USAGE), answers(answer)]


def _steps(text):
    return ("ReadFile", {}), ("WriteFile", {"content": text})


def runs(command):
    return [calls(("Bash", {"command": command}), usage=USAGE), answers("Ran.")]


def enter(app, **scripts):
    """`toy/<name>` gives the replies of `<name>`. Returns each one's `ScriptedProvider`."""
    providers = {name: ScriptedProvider(*replies) for name, replies in scripts.items()}

    async def toy(**request):
        async for piece in providers[request["model"]].provide(**request):
            yield piece

    with app.registry.active():
        ep_provider(name="toy")(toy)
    return providers


@asynccontextmanager
async def contest(*extensions, config=None, **scripts):
    """An app with every built-in extension, whose workspace is the current folder."""
    async with IsolatedApp("bos.exts", *extensions, config=config or {}, workspace=".", bos_dir=".bos") as app:
        app.models = enter(app, **scripts)
        yield app


async def allow(request):
    return "once"


def git(*arguments, cwd="."):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout

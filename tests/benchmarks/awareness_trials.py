"""What the config layers and the awareness features add to an `ask`, in workspaces of several sizes."""

import dataclasses
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from dialogue import Task
from trials import ask_once

FEATURES = ("codebase_context", "workspace_observer", "flow_awareness")
IGNORED = ("*.py[cod]", "*.log", "*.egg-info/", "/build/", "/dist/", ".coverage*", ".idea/", "*.swp", "/.bos/")
LAYERS = {
    "global/bos.toml": "[options]\nagent_max_threads = 3\n",
    "work/.bos/config.toml": "[options]\nagent_max_depth = 1\n",
    "work/bos.toml": "[options.pruning]\nstart_at_percent = 70\n",
    "work/p0/bos.toml": "[options.pruning]\nstart_at_percent = 75\n",
}
ONE_FILE = {"work/.bos/config.toml": "".join(f"[options.{name}]\nenabled = false\n" for name in FEATURES)}


@contextmanager
def workspace(files, config, with_git):
    """Ten files to a folder, and ten folders to a folder. It is not beside the checkout, whose files would apply."""
    with tempfile.TemporaryDirectory() as top:
        root = Path(top, "work")
        for n in range(0, files, 10):
            folder = root.joinpath(*(f"p{digit}" for digit in str(n // 10).zfill(len(str(files)) - 2)))
            folder.mkdir(parents=True)
            for each in range(10):
                (folder / f"module_{n + each}.py").touch()
        for name, text in config.items():
            Path(top, name).parent.mkdir(exist_ok=True)
            Path(top, name).write_text(text)
        if with_git:
            (root / ".gitignore").write_text("\n".join(IGNORED))
            subprocess.run(["git", "init", "--quiet", root], check=True)
        yield root


def ask_in(arena, contestant, *, files, aware=True, with_git=True, continued=False):
    """Before each question of a continued chat, someone adds a file."""
    with workspace(files, LAYERS if aware else ONE_FILE, with_git) as root:
        variables = {"BOS_GLOBAL_CONFIG": str(root.parent / "global"), "BOS_TRUST_WORKSPACE": "1"}
        env, arena = arena.new_home(contestant) | variables, dataclasses.replace(arena, cwd=str(root / "p0"))
        for turn in count():
            if continued:
                (root / f"new_{turn}.py").touch()
            task, options = (Task(history=2 * turn), ("--chat", "long")) if continued else (Task(), ())
            sample = ask_once(arena, contestant, env, task, options)
            if turn:
                yield sample

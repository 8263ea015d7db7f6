"""`$VAR`, `${VAR}` and `$(command)` in credentials, URLs and headers."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bos import posix
from bos.core.errors import ConfigError
from bos.core.secrets import Secrets, is_secret_name
from bos.core.sources import Sources
from bos.core.threads import run_in_thread

_COMMAND_SECONDS = 30
_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\}|[{(])", re.ASCII)
_SHELL_TOKEN = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[()]""", re.DOTALL)
_ADDRESS_NAME = re.compile(r"(^|_)(url|uri|endpoint|api_base|proxy|headers)$", re.IGNORECASE)


class Expander:
    """What a variable or a command gives is never expanded again."""

    def __init__(self, env: Mapping[str, str], secrets: Secrets, sources: Sources) -> None:
        self._env = env
        self._secrets = secrets
        self._sources = sources
        self._outputs: dict[tuple[str, object], str] = {}
        self._one_command_at_a_time = threading.Lock()  # one may ask for a passphrase

    async def __call__(self, text: str, key: str, *, secret: bool = False) -> str:
        """`key` is the dotted key that has `text`. With `secret`, the result is redacted from then on."""
        await self._run_commands(text, key)
        return self.now(text, key, secret=secret)

    def now(self, text: str, key: str, *, secret: bool = False, run_commands: bool = True) -> str:
        """The same, but a command blocks the caller. Without `run_commands`, commands stay as they are written."""
        pieces = []
        for kind, piece in self._pieces(text, key):
            if kind == "variable":
                piece = self._variable(piece, key, secret)
            elif kind == "command" and run_commands:
                self._secrets.add_unless_ordinary([piece := self._output(piece, key)])
            elif kind == "command":
                piece = f"$({piece})"
            if secret and kind != "text":
                self._secrets.add([piece])
            pieces.append(piece)
        return "".join(pieces)

    async def in_settings(self, settings: dict[str, Any], key: str) -> dict[str, Any]:
        """A table of settings, with those expanded whose names say that they are credentials, URLs or headers."""
        texts: list[tuple[str, str]] = []
        _changing_expandable(settings, key, lambda text, at, secret: texts.append((text, at)))
        for text, at in texts:
            await self._run_commands(text, at)
        return self.in_settings_now(settings, key)

    def in_settings_now(self, settings: dict[str, Any], key: str) -> dict[str, Any]:
        """The same, but a command blocks the caller."""
        return dict(_changing_expandable(settings, key, self.now))

    async def _run_commands(self, text: str, key: str) -> None:
        """Off the event loop, so that `now` finds their output."""
        for kind, piece in list(self._pieces(text, key)) if "$(" in text else ():
            if kind == "command" and (piece, self._folder(key)) not in self._outputs:
                await run_in_thread(self._output, piece, key)

    def _folder(self, key: str) -> os.PathLike[str]:
        return self._sources.layer_of(key).folder

    def _pieces(self, text: str, key: str) -> Iterator[tuple[str, str]]:
        at = 0
        while found := _REFERENCE.search(text, at):
            yield "text", text[at : found.start()]
            at = found.end()
            if found[0] == "$$":
                yield "text", "$"
            elif name := found[1] or found[2]:
                yield "variable", name
            elif found[0] == "$(" and (end := _closing(text, at)):
                yield "command", text[at : end - 1]
                at = end
            else:
                raise self._error(key, "may use $NAME, ${NAME} and $(command). For a dollar sign, write $$.")
        yield "text", text[at:]

    def _variable(self, name: str, key: str, secret: bool) -> str:
        if name not in self._env and secret and not name.isupper():  # more likely a part of the secret itself
            raise self._error(key, "has a $ that names no variable that is set. For a dollar sign, write $$.")
        if name not in self._env:
            raise self._error(key, f"the variable {name} is not set. Export it, or add it to the envfile.")
        if secret:
            self._secrets.variables.add(name)
        return self._env[name]

    def _output(self, command: str, key: str) -> str:
        place = command, self._folder(key)
        if place not in self._outputs:
            with self._one_command_at_a_time:
                if place not in self._outputs:
                    self._outputs[place] = self._run(command, key)
        return self._outputs[place]

    def _run(self, command: str, key: str) -> str:
        import subprocess
        import tempfile

        folder = self._folder(key)
        # Files, not pipes: a password manager may leave an agent running that holds them open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=folder if os.path.isdir(folder) else None,
                env=dict(self._env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                **posix.own_group_unless_on_terminal(),
            )
            try:
                status = process.wait(_COMMAND_SECONDS)
            except subprocess.TimeoutExpired:
                posix.signal_group(process.pid)
                process.kill()
                process.wait()
                raise self._error(key, f"its command took over {_COMMAND_SECONDS} s. Try it in a shell.") from None
            text, complaint = (posix.read_at(each.fileno(), Secrets.MAX_LENGTH + 1, 0) for each in (output, errors))
        if status:
            why = self._secrets.redact(complaint.decode(errors="replace").strip().rpartition("\n")[2])[:200]
            raise self._error(key, f"its command ended with status {status}{why and f' ({why})'}. Try it in a shell.")
        if not 0 < len(text.strip()) <= len(text) <= Secrets.MAX_LENGTH:
            raise self._error(key, "its command printed nothing, or over 16 KiB. Try it in a shell.")
        return text.decode(errors="replace").strip()

    def _error(self, key: str, message: str) -> ConfigError:
        return ConfigError(self._sources.problem(key, message))


def _changing_expandable(value: Any, key: str, change: Callable[..., Any], *, is_header: bool = False) -> Any:
    name = key.rpartition(".")[2]
    if isinstance(value, dict):
        return {
            each: _changing_expandable(item, f"{key}.{each}", change, is_header=name.endswith("headers"))
            for each, item in value.items()
        }
    applies = is_header or ((is_secret_name(name) or _ADDRESS_NAME.search(name)) and "prompt" not in name)
    return change(value, key, secret=is_secret_name(name)) if applies and isinstance(value, str) else value


def _closing(text: str, start: int) -> int | None:
    depth = 1
    for token in _SHELL_TOKEN.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return None

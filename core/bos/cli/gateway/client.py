"""Asks the running gateway for its status, and finds its key on the way. No extension is imported."""

import contextlib
import http.client
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bos.cli.gateway.state import State
from bos.config.runtime import KEY_FILE, key_variable
from bos.config.variables import apply_envfile, apply_variables
from bos.core import BosError, read_text
from bos.core.environment import Environment


class Answer(NamedTuple):
    key: str
    status: dict[str, Any]


def ask_status(bos_dir: Path, state: State) -> Answer:
    """The gateway may have started in another shell, or before an edit, so each possible key is tried."""
    for key in dict.fromkeys(each.strip() for each in _possible_keys(bos_dir, state)):
        if not (key and key.isascii() and key.isprintable()):
            continue
        # Not urllib, which would hand the key to a proxy.
        connection = http.client.HTTPConnection(state.url.removeprefix("http://"), timeout=10)
        try:
            connection.request("GET", "/api/status", headers={"Authorization": f"Bearer {key}"})
            if (response := connection.getresponse()).status == http.HTTPStatus.OK:
                return Answer(key, json.load(response))
            if response.status != http.HTTPStatus.UNAUTHORIZED:
                raise http.client.HTTPException(f"{response.status} {response.reason}")
        except (OSError, http.client.HTTPException) as error:
            raise BosError(f"The gateway at {state.url} gave no status: {error}. See: boscli gateway logs") from None
        finally:
            connection.close()
    raise BosError(f"The gateway's key was not found. Set {state.key_variable} as it was when the gateway started.")


def _possible_keys(bos_dir: Path, state: State) -> Iterator[str]:
    with contextlib.suppress(BosError, AttributeError, TypeError, ValueError):  # the file may be broken in any way
        workspace = state.options.load()
        platform = workspace.config.get("platform", {})
        yield _value_of(key_variable(workspace.config), lambda env: apply_variables(env, workspace, platform, _ignore))
    yield _value_of(
        state.key_variable, lambda env: [apply_envfile(env, Path(each), _ignore) for each in state.envfiles]
    )
    yield os.environ.get(state.key_variable, "")
    with contextlib.suppress(BosError, OSError):
        yield read_text(bos_dir / KEY_FILE)


def _value_of(variable: str, apply: Callable[[Environment], object]) -> str:
    env = Environment()
    try:
        with contextlib.suppress(BosError):  # the envfile's good lines still count
            apply(env)
        return env.get(variable, "")
    finally:
        env.restore()


def _ignore(warning: str) -> None:
    pass

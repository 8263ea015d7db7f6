"""One configured server, and all that can be known of it without the SDK."""

import importlib.util
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

from bos.core import BosError, Services, data_folder, digest, is_loopback
from bos.exts.mcp_client.config import EXPANDED, OPTIONS, SECTION, Table, check_url

_BASICS = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")


def logins_folder() -> Path:
    return data_folder() / "mcp-logins"


def definitions(services: Services) -> list["Definition"]:
    return [Definition(name, table, services) for name, table in services.sections.get(SECTION, {}).items()]


class Definition:
    def __init__(self, name: str, written: Table, services: Services) -> None:
        self.name = name
        self.written = written
        self.services = services
        self.startup_timeout = written.get("startup_timeout", 30)
        self.bearer_variable = f"BOS_MCP_BEARER_TOKEN_{name.upper().replace('-', '_')}"
        self.bearer = services.env.get(self.bearer_variable, "").strip()
        self.uses_oauth = written.get("auth") == "oauth" and not self.bearer
        services.secrets.variables.add(self.bearer_variable)
        services.secrets.add([self.bearer])

    def error(self, problem: str) -> BosError:
        return BosError(self.services.secrets.redact_known(f"MCP server {self.name!r}: {problem}"))

    def login_needed(self) -> BosError:
        return self.error(f"it needs a login. Run: boscli mcp login {self.name}")

    @cached_property
    def table(self) -> Table:
        return self.expanded(run_commands=True)

    def expanded(self, *, run_commands: bool) -> Table:
        def expand(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {name: expand(item, f"{key}.{name}") for name, item in value.items()}
            return self.services.expand.now(value, key, run_commands=run_commands)

        table = {
            key: expand(value, f"{SECTION}.{self.name}.{key}") if key in EXPANDED else value
            for key, value in self.written.items()
        }
        self.services.secrets.add_named(table)
        return cast(Table, table)

    @property
    def environment(self) -> dict[str, str]:
        env = self.services.env
        return {name: env[name] for name in _BASICS if name in env} | self.table.get("env", {})

    @property
    def is_local(self) -> bool:
        return is_loopback(urlsplit(self.table["url"]).hostname or "")

    @property
    def ca_bundle(self) -> Path | None:
        path = self.services.sections.get(OPTIONS, {}).get("tls", {}).get("ca_bundle_path")
        return self.services.path(path, "tls.ca_bundle_path") if path else None

    @property
    def login_file(self) -> Path:
        """By address, so that another workspace cannot send a token elsewhere by using the same id."""
        return logins_folder() / f"{digest(self.table['url'], self.table.get('auth_client_id'))}.json"

    @property
    def scopes_file(self) -> Path:
        """The scopes that calls were refused for, which the next login asks for too."""
        return self.login_file.with_suffix(".scopes")

    def program(self) -> str:
        command = os.path.expanduser(self.table["command"])
        key = f"{SECTION}.{self.name}.command"
        path = (
            str(self.services.path(self.table["command"], key, start=self.services.workspace))
            if os.path.dirname(command)
            else command
        )
        if found := shutil.which(path, path=self.environment.get("PATH")):
            return found
        raise self.error(f"there is no program {command!r}. Install it, or correct `command`.")

    def check(self, *, logging_in: bool = False) -> None:
        """Raises `BosError` for whatever is sure to stop a connection."""
        if not importlib.util.find_spec("mcp"):
            raise self.error('the MCP SDK is missing. Run: boscli ext install "bos-framework[mcp]"')
        if "command" in self.table:
            self.program()
            return
        try:
            check_url(self.table["url"])
        except ValueError as error:
            raise self.error(str(error)) from None
        headers = self.table.get("headers", {})
        if not all(text.isascii() and text.isprintable() for text in (*headers, *headers.values(), self.bearer)):
            raise self.error("a header or the bearer token has a line break or a non-ASCII character. Remove it.")
        has_token = self.bearer or "auth" in self.table or "authorization" in map(str.lower, headers)
        if has_token and urlsplit(self.table["url"]).scheme == "http" and not self.is_local:
            raise self.error("its token would cross the network unencrypted. Use an https:// `url`.")
        if self.ca_bundle and not self.ca_bundle.is_file():
            raise self.error(f"there is no file {self.ca_bundle}. Correct {OPTIONS}.tls.ca_bundle_path.")
        if self.table.get("auth") == "github_cli" and not self.bearer:
            self.gh()
        if self.uses_oauth and not (logging_in or self.login_file.exists()):
            raise self.login_needed()

    def gh(self) -> str:
        if found := shutil.which("gh", path=self.services.env.get("PATH")):
            return found
        raise self.error(f"there is no program 'gh'. Install GitHub's CLI, or set {self.bearer_variable}.")

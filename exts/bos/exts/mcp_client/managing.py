"""What can be done to the configured servers: list, add, remove and try them."""

import asyncio
import shlex
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any

from bos.core import BosError, ConfigError, Services, did_you_mean
from bos.exts.mcp_client.config import SECTION, check_id, check_table
from bos.exts.mcp_client.definition import Definition, definitions
from bos.exts.mcp_client.server import Server
from bos.sdk import BosApp


def chosen(services: Services, names: Sequence[str]) -> list[Definition]:
    """All of them, if none is named."""
    known = {each.name: each for each in definitions(services)}
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or " Add it with `boscli mcp add`."
            raise ConfigError(f"There is no MCP server {name!r}.{hint}")
    return [known[name] for name in dict.fromkeys(names or known)]


async def describe_servers(services: Services) -> list[dict[str, Any]]:
    return [_described(each) for each in definitions(services)]


def _described(definition: Definition) -> dict[str, Any]:
    try:
        catalog = Server(definition).cached()
    except BosError:  # an unset variable, which `test` reports
        catalog = None
    table = definition.written
    target = table.get("url") or shlex.join([table["command"], *table.get("args", ())])
    return {
        "id": definition.name,
        "type": table.get("type", "stdio"),
        "tools": len(catalog["tools"]) if catalog else None,
        "target": definition.services.secrets.redact(target),
    }


async def add_server(app: BosApp, name: str, table: Mapping[str, Any]) -> str:
    """Returns the file that has it now."""
    try:
        check_id(name)
        check_table(table)
    except ValueError as error:
        raise ConfigError(f"{SECTION}.{name}: {error}") from None
    if name in app.services.sections.get(SECTION, {}):
        raise ConfigError(f"There is already an MCP server {name!r}. Remove it first, or choose another id.")
    app.workspace.save_value(file := app.workspace.file_to_edit([SECTION, name]), [SECTION, name], table)
    return file


async def remove_server(app: BosApp, name: str) -> list[str]:
    """Returns the files that had it."""
    [definition] = chosen(app.services, [name])
    layers = [each for each in app.workspace.layers if name in each.table.get(SECTION, {})]
    if not (files := [each.source for each in layers if each.file]):
        sources = " and ".join(each.source for each in layers)
        raise ConfigError(f"The MCP server {name!r} is in no file: it comes from {sources}. Remove it there.")
    for file in files:
        app.workspace.save_value(file, [SECTION, name], None)
    if definition.written.get("auth") == "oauth":
        with suppress(BosError):  # without its variables, there is no telling which login it had
            definition.login_file.unlink(missing_ok=True)
            definition.scopes_file.unlink(missing_ok=True)
    return files


async def try_servers(services: Services, names: Sequence[str]) -> list[dict[str, Any]]:
    """For each, its catalog or an error."""
    return await asyncio.gather(*map(_tried, chosen(services, names)))


async def _tried(definition: Definition) -> dict[str, Any]:
    async with aclosing(Server(definition)) as server:
        try:
            return {"id": definition.name, "error": None, **(await server.connect()).catalog}
        except BosError as error:
            return {"id": definition.name, "error": str(error)}

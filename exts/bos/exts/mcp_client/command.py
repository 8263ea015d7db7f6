"""Add, list and test the MCP servers that agents use."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, json_option, print_json, print_table, print_text, run_in_app

if TYPE_CHECKING:
    from bos.exts.mcp_client.definition import Definition
    from bos.sdk import BosApp


class _Group(click.Group):
    """`snippet` belongs to the extension that serves MCP, and is imported only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, "snippet"])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "snippet":
            return super().get_command(ctx, cmd_name)
        command: click.Command = pkgutil.resolve_name("bos.exts.mcp_server.snippet:snippet")
        return command


@click.group(cls=_Group, help=__doc__)
@config_option
def mcp() -> None:
    pass


def _chosen(app: BosApp, names: Sequence[str]) -> list[Definition]:
    """All of them, if none is named."""
    from bos.core import ConfigError, did_you_mean
    from bos.exts.mcp_client.definition import definitions

    known = {each.name: each for each in definitions(app.services)}
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or " Add it with `boscli mcp add`."
            raise ConfigError(f"There is no MCP server {name!r}.{hint}")
    return [known[name] for name in dict.fromkeys(names or known)]


def _show_none() -> None:
    click.echo("No MCP servers are configured. Add one with `boscli mcp add`.", err=True)


@mcp.command("list")
@config_option
@json_option
def list_servers(as_json: bool) -> None:
    """List the servers, and how many tools each had when it last ran. It starts none."""
    import shlex

    from bos.core import BosError
    from bos.exts.mcp_client.server import Server

    def describe(each: Definition) -> dict[str, Any]:
        try:
            catalog = Server(each).cached()
        except BosError:  # an unset variable, which `test` reports
            catalog = None
        table = each.written
        target = table.get("url") or shlex.join([table["command"], *table.get("args", ())])
        return {
            "id": each.name,
            "type": table.get("type", "stdio"),
            "tools": len(catalog["tools"]) if catalog else None,
            "target": each.services.secrets.redact(target),
        }

    async def work(app: BosApp) -> list[dict[str, Any]]:
        return [describe(each) for each in _chosen(app, ())]

    rows = run_in_app(work)
    if as_json:
        print_json(rows)
    elif rows:
        cells = [["?" if cell is None else cell for cell in row.values()] for row in rows]
        print_table(cells, ("ID", "TYPE", "TOOLS", "TARGET"))
    else:
        _show_none()


def _pairs(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if not all(name and sign for name, sign, _ in pairs):
        raise click.BadParameter("write it as NAME=VALUE.")
    return {name: value for name, _, value in pairs}


@mcp.command("add")
@click.argument("id")
@click.argument("command", nargs=-1)
@click.option("--url", help="The address of a streamable HTTP server, instead of COMMAND.")
@click.option("-e", "--env", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="A variable for COMMAND.")
@click.option("-H", "--header", multiple=True, callback=_pairs, metavar="NAME=VALUE", help="A header for --url.")
@click.option("--auth", type=click.Choice(["github_cli", "oauth"]), help="How to get a token for --url.")
@config_option
@json_option
def add(
    id: str,
    command: Sequence[str],
    url: str | None,
    env: dict[str, str],
    header: dict[str, str],
    auth: str | None,
    as_json: bool,
) -> None:
    """Add a server to the config. Put -- before a COMMAND that has options."""
    from bos.config import layer_to_edit, save_value
    from bos.core import ConfigError
    from bos.exts.mcp_client.config import SECTION, check_id, check_table

    if bool(command) == bool(url):
        raise click.UsageError("Give either a COMMAND or --url.")
    where = {"type": "http", "url": url} if url else {"command": command[0], "args": list(command[1:])}
    table = {key: value for key, value in {**where, "env": env, "headers": header, "auth": auth}.items() if value}
    try:
        check_id(id)
        check_table(table)
    except ValueError as error:
        raise ConfigError(f"{SECTION}.{id}: {error}") from None

    async def work(app: BosApp) -> object:
        if id in app.services.sections.get(SECTION, {}):
            raise ConfigError(f"There is already an MCP server {id!r}. Remove it first, or choose another id.")
        save_value(file := layer_to_edit(app.workspace, [SECTION, id]).source, [SECTION, id], table)
        return file

    file = run_in_app(work)
    if as_json:
        print_json({"id": id, "file": file})
    else:
        print_text(f"Added {id} to {file}. Next: boscli mcp {'login' if auth == 'oauth' else 'test'} {id}")


@mcp.command("remove")
@click.argument("id")
@config_option
@json_option
def remove(id: str, as_json: bool) -> None:
    """Remove a server from the config, and forget its login."""
    from contextlib import suppress

    from bos.config import save_value
    from bos.core import BosError
    from bos.exts.mcp_client.config import SECTION

    async def work(app: BosApp) -> list[str]:
        [definition] = _chosen(app, [id])
        files = [each.source for each in app.workspace.layers if each.file and id in each.table.get(SECTION, {})]
        for file in files:
            save_value(file, [SECTION, id], None)
        if definition.written.get("auth") == "oauth":
            with suppress(BosError):  # without its variables, there is no telling which login it had
                definition.login_file.unlink(missing_ok=True)
        return files

    files = run_in_app(work)
    print_json({"id": id, "files": files}) if as_json else print_text(f"Removed {id} from {' and '.join(files)}.")


@mcp.command("test")
@click.argument("ids", nargs=-1)
@config_option
@json_option
def test(ids: Sequence[str], as_json: bool) -> None:
    """Connect to the servers, or to all, and refresh their lists of tools. Exits with 1 if any fails."""
    import asyncio
    from contextlib import aclosing

    from bos.core import BosError
    from bos.exts.mcp_client.server import Server

    async def attempt(definition: Definition) -> dict[str, Any]:
        async with aclosing(Server(definition)) as server:
            try:
                return {"id": definition.name, "error": None, **(await server.connect()).catalog}
            except BosError as error:
                return {"id": definition.name, "error": str(error)}

    async def work(app: BosApp) -> list[dict[str, Any]]:
        return await asyncio.gather(*map(attempt, _chosen(app, ids)))

    reports = run_in_app(work)
    if as_json:
        print_json(reports)
    elif reports:
        print_text("\n".join(map(_summary, reports)))
    else:
        _show_none()
    if any(each["error"] for each in reports):
        raise SystemExit(1)


def _summary(report: dict[str, Any]) -> str:
    if report["error"]:
        return str(report["error"])
    lines = [f"{report['id']} works, with protocol {report['protocol']}."]
    lines += [f"  {name} ({'read-only' if t['read_only'] else 'asks first'})" for name, t in report["tools"].items()]
    lines += [f"  {name} is left out: {reason}" for name, reason in report["skipped"].items()]
    lines += [f"  It has {kind}." for kind in ("resources", "prompts") if report[kind]]
    return "\n".join(lines)


@mcp.command("login")
@click.argument("id")
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Where the browser returns, on 127.0.0.1. By default, 46895."
)
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@config_option
def login(id: str, port: int | None, no_browser: bool) -> None:
    """Log in to a server that has auth = "oauth"."""
    import threading
    import webbrowser

    def open_url(url: str) -> None:
        click.echo(f"To log in, open: {url}", err=True)
        if not no_browser:  # in a thread, since some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    async def work(app: BosApp) -> None:
        [definition] = _chosen(app, [id])
        if not definition.uses_oauth:
            raise definition.error(f'a login needs auth = "oauth", and {definition.bearer_variable} unset.')
        definition.check(logging_in=True)
        from bos.exts.mcp_client.login import log_in
        from bos.exts.mcp_client.oauth import CALLBACK_PORT

        await log_in(definition, port or CALLBACK_PORT, open_url)

    run_in_app(work)
    print_text(f"Logged in to {id}.")

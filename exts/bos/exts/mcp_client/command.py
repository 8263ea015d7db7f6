"""Add, list and test the MCP servers that agents use."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, json_option, print_json, print_list, print_text, run_in_app

if TYPE_CHECKING:
    from bos.sdk import BosApp

_NONE = "No MCP servers are configured. Add one with `boscli mcp add`."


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


@mcp.command("list")
@config_option
@json_option
def list_servers(as_json: bool) -> None:
    """List the servers, and how many tools each had when it last ran. It starts none."""
    from bos.exts.mcp_client.managing import describe_servers

    def cells(row: dict[str, Any]) -> list[object]:
        return ["?" if cell is None else cell for cell in row.values()]

    rows = run_in_app(lambda app: describe_servers(app.services))
    print_list(rows, cells, ("ID", "TYPE", "TOOLS", "TARGET"), as_json=as_json, empty=_NONE)


def _pairs(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    if not all(name and sign for name, sign, _ in pairs):
        raise click.BadParameter("write it as NAME=VALUE.")
    return {name: value for name, _, value in pairs}


@mcp.command("add")
@click.argument("id")
@click.argument("command", nargs=-1)
@click.option("--url", metavar="URL", help="The address of a streamable HTTP server, instead of COMMAND.")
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
    from bos.exts.mcp_client.managing import add_server

    if bool(command) == bool(url):
        raise click.UsageError("Give either a COMMAND or --url.")
    where = {"type": "http", "url": url} if url else {"command": command[0], "args": list(command[1:])}
    table = {key: value for key, value in {**where, "env": env, "headers": header, "auth": auth}.items() if value}
    file = run_in_app(lambda app: add_server(app, id, table))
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
    from bos.exts.mcp_client.managing import remove_server

    files = run_in_app(lambda app: remove_server(app, id))
    if as_json:
        print_json({"deleted": [id], "files": files})
    else:
        print_text(f"Removed {id} from {' and '.join(files)}.")


@mcp.command("test")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@config_option
@json_option
def test(ids: Sequence[str], as_json: bool) -> None:
    """Connect to the servers, or to all, and refresh their lists of tools. Exits with 1 if any fails."""
    from bos.exts.mcp_client.managing import try_servers

    reports = run_in_app(lambda app: try_servers(app.services, ids))
    if as_json:
        print_json(reports)
    elif reports:
        print_text("\n".join(map(_summary, reports)))
    else:
        click.echo(_NONE, err=True)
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
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Where the browser returns, on 127.0.0.1. By default, 46895.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@config_option
@json_option
def login(id: str, port: int | None, no_browser: bool, as_json: bool) -> None:
    """Log in to a server that has auth = "oauth"."""
    import threading
    import webbrowser

    from bos.exts.mcp_client.managing import chosen

    def open_url(url: str) -> None:
        click.echo(f"To log in, open: {url}", err=True)
        if not no_browser:  # in a thread, since some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    async def work(app: BosApp) -> None:
        [definition] = chosen(app.services, [id])
        if not definition.uses_oauth:
            raise definition.error(f'a login needs auth = "oauth", and {definition.bearer_variable} unset.')
        definition.check(logging_in=True)
        from bos.exts.mcp_client.login import log_in
        from bos.exts.mcp_client.oauth import CALLBACK_PORT

        await log_in(definition, port or CALLBACK_PORT, open_url)

    run_in_app(work)
    print_json({"logged_in": id}) if as_json else print_text(f"Logged in to {id}.")

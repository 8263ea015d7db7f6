"""List the configured models, or ask a server for its own."""

import re
from typing import TYPE_CHECKING, Any

import click

from bos.cli import config_option, json_option, print_json, print_table, print_text, run_in_app

if TYPE_CHECKING:
    from bos.exts.providers._discovery import Kind
    from bos.sdk import BosApp


@click.group(help=__doc__)
@config_option
def models() -> None:
    pass


@models.command("list")
@config_option
@json_option
def list_(as_json: bool) -> None:
    """List the models of [providers] and the aliases of [models]."""
    from bos.exts.providers._listing import list_models

    async def work(app: "BosApp") -> dict[str, Any]:
        return list_models(app.services)

    listing = run_in_app(work)
    if as_json:
        print_json(listing)
        return
    rows = [
        [row["model"], row["name"] or "-", _tokens(row["context_window"]), ", ".join(row["aliases"]) or "-"]
        for row in listing["models"]
    ]
    with_models = {row["model"].partition("/")[0] for row in listing["models"]}
    rows += [[f"{each['id']}/<model>", "-", "-", "-"] for each in listing["providers"] if each["id"] not in with_models]
    if rows:
        print_table(rows, ("MODEL", "NAME", "CONTEXT", "ALIASES"))
    else:
        click.echo("The config lists no models. To find some, run: boscli models discover --help", err=True)


@models.command()
@config_option
@click.argument("kind", type=click.Choice(["ollama", "openai-compat"]))
@click.option("--profile", metavar="ID", help="The provider to ask; with --base-url, it may be a new id.")
@click.option("--base-url", metavar="URL", help="Ask this server. The profile's key goes only to its own.")
@click.option("--api-key", metavar="KEY", help='Send this key instead of the profile\'s; "" sends none.')
@click.option("--toml", "only_toml", is_flag=True, help="Print only the TOML, to append it to a config file.")
@json_option
def discover(
    kind: "Kind", profile: str | None, base_url: str | None, api_key: str | None, only_toml: bool, as_json: bool
) -> None:
    """Ask a server for its models, and print what to add to the config."""
    from bos.exts.providers import _discovery
    from bos.exts.providers._snippet import snippet
    from bos.exts.providers.profiles import ID

    if profile is not None and not re.fullmatch(ID, profile):
        raise click.BadParameter('an id has up to 64 letters, digits, "-" and "_".', param_hint="--profile")
    name = profile or ("ollama" if kind == "ollama" else "custom")

    async def work(app: "BosApp") -> tuple[_discovery.Discovered, str]:
        services = app.services
        services.secrets.add([api_key or ""])
        found = await _discovery.discover(services, kind, profile, base_url, api_key)
        table = services.sections.get("providers", {}).get(name)
        if base_url and table and table.get("base_url", "").rstrip("/") != base_url.rstrip("/"):
            click.echo(f"[providers.{name}] may be another server. To add this one, give --profile a new id.", err=True)
        return found, snippet(found, name, table, is_built_in=base_url is None)

    found, toml = run_in_app(work)
    origin = found.endpoint.address.origin
    if as_json:
        listed = [model._asdict() for model in found.models]
        print_json({"provider": name, "origin": origin, "ready": found.ready, "models": listed, "toml": toml})
        return
    if found.ready is not None:
        click.echo(f"{origin} is {'ready' if found.ready else 'not ready yet'}.", err=True)
    if not found.models:
        advice = " Install one with: ollama pull <model>" if kind == "ollama" else ""
        click.echo(f"{origin} has no models.{advice}", err=True)
        return
    if not only_toml:
        rows = ([f"{name}/{each.id}", _tokens(each.context_window), each.details or "-"] for each in found.models)
        print_table(rows, ("MODEL", "CONTEXT", "DETAILS"))
    if not toml:
        click.echo("There is nothing to add to the config.", err=True)
        return
    print_text(f"\n{toml.rstrip()}")
    if kind == "ollama":
        click.echo("\nOllama may run a model with a smaller context. If `ollama ps` says so, use that size.", err=True)


def _tokens(count: int | None) -> str:
    return f"{count:,}" if count else "-"

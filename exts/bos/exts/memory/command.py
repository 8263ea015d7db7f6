"""List, search, edit and export what agents remember."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from bos.cli import (
    config_option,
    json_option,
    limit_option,
    print_json,
    print_list,
    print_text,
    reserved_stdout,
    run_in_app,
)
from bos.core import ConfigError, Services, ToolError
from bos.exts.memory.contract import DEFAULT_CONSOLIDATOR, Consolidation, Memory, pep_memory_consolidator
from bos.exts.memory.memories import LOCAL_BACKEND, Memories

T = TypeVar("T")


@click.group(help=__doc__)
@config_option
def memory() -> None:
    pass


def _command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A subcommand with the options that all share."""

    def decorate(function: Callable[..., None]) -> click.Command:
        scope = click.option(
            "--scope", metavar="NAME", help="An agent's or actor's name. By default, that of a bare `boscli ask`."
        )
        backend = click.option(
            "--backend", metavar="BACKEND", help="A pep_memory_backend. By default, the default agent's."
        )
        return memory.command(name)(config_option(scope(backend(json_option(function)))))

    return decorate


def _run(work: Callable[[Memories], Awaitable[T]], scope: str | None, backend: str | None) -> T:
    async def opened(services: Services) -> T:
        if scope and backend:
            return await work(Memories(services, backend, scope))
        spec, _ = await services.agents.agent().prepare()
        return await work(Memories.of(services, spec, backend, scope))

    try:
        return run_in_app(lambda app: opened(app.services))
    except ToolError as error:  # an unknown id or a text that is too long, which here is wrong usage
        raise ConfigError(str(error)) from None


def _show(found: Sequence[Memory], as_json: bool, limit: int | None = None) -> None:
    print_list(
        [each._asdict() for each in found],
        lambda row: (row["id"], row["updated_at"][:10], row["text"]),
        ("ID", "UPDATED", "TEXT"),
        as_json=as_json,
        empty="No memories found. `boscli memory scopes` shows which scopes have any.",
        limit=limit,
    )


def _show_saved(changed: Memory, as_json: bool) -> None:
    if as_json:
        print_json(changed._asdict())
    else:
        print_text(f"Saved memory {changed.id}: {changed.text}")


@_command("list")
@limit_option
def list_memories(limit: int, as_json: bool, **where: Any) -> None:
    """List the newest memories."""
    _show(_run(lambda memories: memories.newest(limit), **where), as_json, limit)


@_command("search")
@click.argument("words", nargs=-1, required=True)
@limit_option
def search(words: Sequence[str], limit: int, as_json: bool, **where: Any) -> None:
    """Show the best matches, as Recall ranks them."""
    _show(_run(lambda memories: memories.search(" ".join(words), limit), **where), as_json, limit)


@_command("add")
@click.argument("text")
def add(text: str, as_json: bool, **where: Any) -> None:
    """Save a memory."""
    _show_saved(_run(lambda memories: memories.add(text), **where), as_json)


@_command("edit")
@click.argument("id", type=int)
@click.argument("text", required=False)
def edit(id: int, text: str | None, as_json: bool, **where: Any) -> None:
    """Replace a memory's text. Without TEXT, open it in your editor."""
    if text is None:
        text = click.edit(_run(lambda memories: memories.get(id), **where).text)
    if text is None:
        raise click.ClickException("The editor saved nothing, so the memory is unchanged.")
    _show_saved(_run(lambda memories: memories.revise(id, text), **where), as_json)


@_command("delete")
@click.argument("id", type=int)
def delete(id: int, as_json: bool, **where: Any) -> None:
    """Delete a memory."""
    gone = _run(lambda memories: memories.forget(id), **where)
    print_json({"deleted": [id]}) if as_json else print_text(f"Deleted memory {id}: {gone.text}")


@_command("consolidate")
@click.argument("chat", required=False)
@click.option("-a", "--agent", metavar="NAME", help="The agent whose model, scope and backend to use.")
@click.option("-m", "--model", metavar="PROVIDER/MODEL", help="A model to use instead of the agent's.")
def consolidate(chat: str | None, agent: str | None, model: str | None, as_json: bool, **where: Any) -> None:
    """Have the model save the lasting facts of a CHAT, and merge duplicates. Without CHAT, only merge."""

    async def work(services: Services) -> Consolidation:
        given = {"agent": services.agents.agent(agent), "chat_id": chat, **where, **({"model": model} if model else {})}
        done: Consolidation = await services.registry.invoke(
            pep_memory_consolidator.name, DEFAULT_CONSOLIDATOR, **given
        )
        return done

    with reserved_stdout():
        done = run_in_app(lambda app: work(app.services))
    changes = {"added": done.added, "merged": done.merged, "removed": done.removed}
    if as_json:
        listed = {verb: [each._asdict() for each in found] for verb, found in changes.items()}
        print_json({**listed, "refused": done.refused})
        return
    lines = [f"{verb.title()} memory {each.id}: {each.text}" for verb, found in changes.items() for each in found]
    print_text("\n".join(lines) or "Nothing changed.")
    if done.refused:
        click.echo(f"Left out {done.refused} of the model's changes, which were invalid or lost something.", err=True)


@_command("export")
def export(as_json: bool, **where: Any) -> None:
    """Print all of a scope's memories, oldest first, as Markdown or JSON."""
    everything = _run(lambda memories: memories.newest(None), **where)[::-1]
    if as_json:
        _show(everything, as_json)
    elif everything:
        print_text("\n\n".join(f"## {each.id} ({each.updated_at})\n\n{each.text}" for each in everything))


@_command("migrate")
@click.option(
    "--from", "source", metavar="BACKEND", default=LOCAL_BACKEND, show_default=True, help="The backend to read."
)
def migrate(source: str, as_json: bool, **where: Any) -> None:
    """Copy every scope's memories, or one's, from another backend. Running it again adds nothing twice."""

    async def copy(target: Memories) -> dict[str, int]:
        old = await Memories(target.services, source, target.scope).backend()
        if old is await target.backend():
            raise click.UsageError(f"{source} is also the target. Name another with --backend or --from.")
        counts = {scope: count for scope, count in (await old.scopes()).items() if where["scope"] in (None, scope)}
        for scope in counts:
            for each in reversed(await old.newest(scope, None)):
                await Memories(target.services, target.backend_name, scope).add(each.text)
        return counts

    _show_counts(_run(copy, **where), as_json)


@_command("scopes")
def scopes(as_json: bool, **where: Any) -> None:
    """Count the memories of each scope."""

    async def count(memories: Memories) -> Mapping[str, int]:
        return await (await memories.backend()).scopes()

    _show_counts({name: n for name, n in _run(count, **where).items() if where["scope"] in (None, name)}, as_json)


def _show_counts(counts: Mapping[str, int], as_json: bool) -> None:
    rows = [{"scope": scope, "memories": count} for scope, count in counts.items()]
    print_list(rows, lambda row: list(row.values()), ("SCOPE", "MEMORIES"), as_json=as_json, empty="No memories found.")

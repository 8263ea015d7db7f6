"""Where the arena joins an app: its config, routes, slash command and MCP tools. The rest is imported on use."""

from collections.abc import Iterable, Mapping
from typing import Any

from bos.core import Services, ToolCallRequest, ToolContext, hookimpl
from bos.exts.mcp_server.contract import pep_mcp_tool
from bos.exts.tui.contract import Tui, pep_tui_command


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    from bos.exts.evaluation.arena.options import SECTION, Options

    return {SECTION: Options}


@hookimpl
def bos_gateway_routes() -> Iterable[Any]:
    """Adds /v1/arena/rounds."""
    from bos.exts.evaluation.arena.routes import ENDPOINTS

    return ENDPOINTS


@hookimpl
def bos_chat_deleted(services: Services, chat_id: str) -> None:
    """Removes the chat's arena rounds."""
    from bos.exts.evaluation.arena.store import Rounds

    Rounds(services).forget_chat(chat_id)


@pep_tui_command
async def arena(tui: Tui, argument: str, services: Services) -> None:
    """Compare models on a prompt; with none, settle the last round."""
    from bos.exts.evaluation.arena import options, slash_command

    await slash_command.arena(tui, argument, options.options_of(services))


@pep_mcp_tool(parallel_safe=True, timeout=0, queues_agent=True)
async def bos_arena_create_round(
    context: ToolContext,
    prompt: str,
    models: list[str] | None = None,
    verify: str | None = None,
    session_id: str | None = None,
    agent: str | None = None,
) -> Any:
    """Have several models take one task, each in its own copy of the workspace, and return their results.

    Args:
        models: Such as openai/gpt-5. By default, the configured ones.
        verify: A command that checks each copy. It needs the same permission as Bash.
        session_id: The chat to go on from.
    """
    from bos.exts.evaluation.arena.running import run_round

    if verify:
        as_bash = ToolContext(context.turn, ToolCallRequest(context.call.id, "Bash", {"command": verify}))
        await as_bash.require_approval("The round wants to run a verify command", detail=verify)
    return await run_round(
        context.services, prompt, models or (), verify=verify, chat_id=session_id, agent=agent, report=context.progress
    )


@pep_mcp_tool(parallel_safe=True, read_only=True, queues_agent=True)
async def bos_arena_get_candidates(context: ToolContext, round_id: str) -> Any:
    """Get a round, with each candidate's answer, changes, verdicts, cost and time."""
    from bos.exts.evaluation.arena.settling import show_round

    return await show_round(context.services, round_id)


@pep_mcp_tool(parallel_safe=True, timeout=0, queues_agent=True)
async def bos_arena_accept(context: ToolContext, round_id: str, candidate: str | int) -> Any:
    """Apply a candidate's changes to the workspace, and add its answer to the chat.

    Args:
        candidate: Its number, or its model.
    """
    from bos.exts.evaluation.arena.settling import accept

    return await accept(context.services, round_id, candidate)


@pep_mcp_tool(parallel_safe=True, queues_agent=True)
async def bos_arena_dismiss(context: ToolContext, round_id: str) -> Any:
    """End a round and apply nothing."""
    from bos.exts.evaluation.arena.settling import dismiss

    return await dismiss(context.services, round_id)


@pep_mcp_tool(parallel_safe=True, timeout=0, queues_agent=True)
async def bos_arena_merge(
    context: ToolContext, round_id: str, candidates: list[str | int] | None = None, model: str | None = None
) -> Any:
    """Have a model combine the candidates' answers into a further candidate."""
    from bos.exts.evaluation.arena.combining import merge

    return await merge(context.services, round_id, candidates or (), model)


@pep_mcp_tool(parallel_safe=True, queues_agent=True)
async def bos_arena_stitch(
    context: ToolContext, round_id: str, files: dict[str, str | int], answer: str | int | None = None
) -> Any:
    """Make a further candidate from chosen files of several.

    Args:
        files: From each path to the number of the candidate that it is taken from.
        answer: The candidate whose answer goes with the files.
    """
    from bos.exts.evaluation.arena.combining import stitch

    return await stitch(context.services, round_id, files, answer)

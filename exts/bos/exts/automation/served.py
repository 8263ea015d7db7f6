"""Queued runs and schedules over MCP."""

from typing import Any

from bos.core import ToolContext
from bos.exts.mcp_server.contract import pep_mcp_tool


@pep_mcp_tool(parallel_safe=True, queues_agent=True)
async def bos_nanite_enqueue(
    context: ToolContext, prompt: str, session_id: str | None = None, actor: str | None = None
) -> dict[str, str]:
    """Queue a task for the gateway to run unattended, and return at once.

    Args:
        session_id: The chat to go on with, if not a new one.
        actor: Who does it, if not the main actor.
    """
    from bos.exts.automation.jobs import queued_run
    from bos.exts.automation.runs import enqueue_run
    from bos.sdk import require_chat

    services = context.services
    if session_id is not None:
        await require_chat(services, session_id)
    return await queued_run(
        services, await enqueue_run(services, prompt, surface="nanite", actor=actor, chat_id=session_id)
    )


@pep_mcp_tool(parallel_safe=True, read_only=True)
async def bos_schedule_list(context: ToolContext) -> list[dict[str, Any]]:
    """List the schedules, with their next runs."""
    from bos.exts.automation.schedules import list_schedules

    return await list_schedules(context.services)


@pep_mcp_tool
async def bos_schedule_create(
    context: ToolContext,
    name: str,
    cron: str,
    prompt: str,
    timezone: str | None = None,
    actor: str | None = None,
    channel: str | None = None,
    channel_chat: str | None = None,
    catch_up: bool | None = None,
) -> dict[str, Any]:
    """Have the gateway run a prompt on a schedule.

    Args:
        cron: Minute, hour, day, month and weekday.
        timezone: An IANA name. The default is UTC.
        channel: With channel_chat, where the answer is delivered.
        catch_up: Whether missed runs are made up for, by one late run. The default is true.
    """
    from bos.exts.automation.schedules import new_schedule, save

    fields = {"name": name, "cron": cron, "prompt": prompt, "timezone": timezone, "actor": actor}
    fields |= {"channel": channel, "channel_chat": channel_chat}
    return await save(context.services, await new_schedule(context.services, {**fields, "catch_up": catch_up}))


@pep_mcp_tool
async def bos_schedule_update(
    context: ToolContext,
    name: str,
    cron: str | None = None,
    prompt: str | None = None,
    timezone: str | None = None,
    actor: str | None = None,
    channel: str | None = None,
    channel_chat: str | None = None,
    catch_up: bool | None = None,
) -> dict[str, Any]:
    """Change the given fields of a schedule. An empty string restores a field's default."""
    from bos.exts.automation.schedules import changed_schedule, save

    changes = {"cron": cron, "prompt": prompt, "timezone": timezone, "actor": actor}
    changes |= {"channel": channel, "channel_chat": channel_chat}
    schedule = await changed_schedule(context.services, name, {**changes, "catch_up": catch_up})
    return await save(context.services, schedule)


@pep_mcp_tool
async def bos_schedule_delete(context: ToolContext, name: str) -> dict[str, Any]:
    """Delete a schedule. A run that it has queued goes on."""
    from bos.exts.automation.schedules import delete_schedule

    return await delete_schedule(context.services, name)

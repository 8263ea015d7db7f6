"""What the agent's `Schedule` tool does."""

from typing import Any

from bos.core import ToolContext, ToolError, TurnContext
from bos.exts.automation import schedules
from bos.exts.automation.runs import JOB_KEY, actor_names


async def manage(context: ToolContext, action: str, name: str, fields: dict[str, Any]) -> Any:
    services, root = context.services, context.turn.root
    if action == "list":
        return await schedules.list_schedules(services)
    if JOB_KEY in root.metadata:
        raise ToolError("A run that nobody attends cannot change schedules. Say in your answer what should change.")
    if action == "delete":
        schedule = await schedules.changeable(services, name)
    else:
        # What an actor writes runs with its own tools, and not with those of another.
        fields["actor"] = root.agent_name if root.agent_name in actor_names(services) else None
        if action == "update":
            schedule = await schedules.changed_schedule(services, name, fields)
        elif fields["cron"] and fields["prompt"]:
            schedule = await schedules.new_schedule(services, {"name": name, **fields, **_where_asked(root)})
        else:
            raise ToolError("create needs name, cron and prompt.")
    shown = {key: value for key, value in schedule.row().items() if isinstance(value, str)}
    detail = "\n".join(f"{key}: {value}" for key, value in shown.items())
    await context.require_approval(f"Schedule would {action} the schedule {name!r}", detail=detail)
    if action == "delete":
        return await schedules.delete_schedule(services, name)
    return {**await schedules.save(services, schedule), "note": "It runs only while the gateway does."}


def _where_asked(turn: TurnContext) -> dict[str, str]:
    kind, _, channel = str(turn.metadata.get("surface")).partition(":")
    return {"channel": channel, "channel_chat": turn.chat_id.removeprefix(f"{channel}:")} if kind == "channel" else {}

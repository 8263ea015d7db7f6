"""The built-in actions."""

from typing import Any

from bos.core import Agent, Envelope
from bos.exts.automation.rules.contract import Firing, pep_rule_action

_MAX_NOTICE_CHARACTERS = 4000
_NOTICES = {
    "turn_ended": "A turn of chat {chat_id} ended: {status}. {error}",
    "tool_failed": "{tool} failed in chat {chat_id}. {error}",
    "chat_idle": "Chat {chat_id} is idle.",
    "token_pressure": "Chat {chat_id} fills {percent}% of its context.",
    "health_signal": "{labels.alertname} is {status}. {annotations.summary}",
}


@pep_rule_action
async def run_agent(
    firing: Firing,
    prompt: str,
    actor: str | None = None,
    same_chat: bool = False,
    channel: str | None = None,
    channel_chat: str | None = None,
) -> Any:
    """Queues a run, in a new chat or the event's. The event follows the prompt, as data."""
    from bos.exts.automation.rules.events import as_data
    from bos.exts.automation.runs import enqueue_run

    event, runtime = firing.event, firing.runtime
    if same_chat and not actor and event["agent"] in runtime.actors:
        actor = event["agent"]
    job_id = await enqueue_run(
        runtime.app.services,
        f"{prompt}\n\n{as_data(event)}",
        surface="rule",
        actor=actor,
        chat_id=event["chat_id"] if same_chat else None,
        channel=channel,
        channel_chat=channel_chat,
        job_id=f"{firing.id}-run",
        metadata=firing.metadata,
    )
    return {"job_id": job_id}


@pep_rule_action(needs_chat=True)
async def compact(firing: Firing) -> Any:
    """Summarises the event's chat."""
    return (await _agent_of(firing).compact(firing.event["chat_id"], model=firing.event["model"]))._asdict()


@pep_rule_action
async def consolidate_memory(firing: Firing, consolidator: str | None = None) -> Any:
    """Saves the lasting facts of the event's chat, if it has one, and merges duplicate memories."""
    from bos.exts.memory.contract import DEFAULT_CONSOLIDATOR, pep_memory_consolidator

    event = firing.event
    where = {"chat_id": event.get("chat_id"), "scope": event.get("agent"), "chat_model": event.get("model")}
    given = {"agent": _agent_of(firing), "backend": None, **where}
    done = await pep_memory_consolidator.invoke(consolidator or DEFAULT_CONSOLIDATOR, given)
    # Not the texts, which must not outlast a memory that is forgotten.
    return {"added": len(done.added), "merged": len(done.merged), "removed": len(done.removed), "refused": done.refused}


@pep_rule_action(template="text")
async def notify(firing: Firing, channel: str, channel_chat: str, text: str | None = None) -> None:
    """Sends text to a channel's chat. In it, `{field}` stands for that field of the event."""
    from bos.exts.automation.rules.events import PLACEHOLDER, cut, field_of

    event = firing.event
    filled = PLACEHOLDER.sub(lambda found: field_of(event, found[1]), text or _NOTICES[event["event"]])
    notice = cut(filled.strip(), _MAX_NOTICE_CHARACTERS) or f"Rule {firing.rule} fired."
    await firing.runtime.mail.deliver(Envelope(firing.runtime.actors.main, f"channel:{channel}", notice, channel_chat))


def _agent_of(firing: Firing) -> Agent:
    """The one whose turn made the event, or else the main actor's."""
    actors, event = firing.runtime.actors, firing.event
    actor = actors.get(event.get("agent", actors.main))
    if actor and actor.agent.name == event.get("agent_kind", actor.agent.name):
        return actor.agent
    return firing.runtime.app.agent(event["agent_kind"])

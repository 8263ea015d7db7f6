"""What operators may see of flow awareness: its settings and counts, and never a timeline."""

from typing import Any

from bos.core import Services
from bos.exts.flow.options import options_of
from bos.exts.logs.contract import EventRing, recent_as_text

FLOW_EVENTS = EventRing("flow_awareness")


async def status_of(services: Services, chat_id: str | None = None) -> dict[str, Any]:
    return {"config": options_of(services)._asdict(), "recent": await FLOW_EVENTS.recent(services, chat_id)}


def status_as_text(status: dict[str, Any], live: str = "this process") -> str:
    settings = [f"{key}: {str(value).lower()}" for key, value in status["config"].items()]
    advice = (
        []
        if status["config"]["enabled"]
        else ["To switch it on: boscli config set options.flow_awareness.enabled true"]
    )
    return "\n".join([*settings, *advice, "", recent_as_text(status["recent"], live)])

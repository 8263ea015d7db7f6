"""`options.privacy`: what the model and the store learn of who is asking."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typing_extensions import TypedDict

from bos.core import (
    About,
    AgentPlugin,
    HarnessPlugin,
    Services,
    Stage,
    TurnContext,
    TurnInterceptor,
    ep_plugin,
    hookimpl,
)

SECTION = "options.privacy"


class Options(TypedDict, total=False):
    suppress_requester_identity: Annotated[
        bool, About("Tell neither the model nor the store who is asking.", default=False)
    ]
    redact_requester_fields: Annotated[list[str], About("Fields of the requester to leave out.")]


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {SECTION: Options}


@ep_plugin(name="Privacy", always=True, when=SECTION)
class Privacy(HarnessPlugin, AgentPlugin):
    """Removes the requester's identity, or some of its fields, before the model or the store sees it."""

    stages = ("prepare",)

    async def setup(self, services: Services) -> None:
        self._options: Options = services.sections[SECTION]

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self]

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        requester = context.metadata.pop("requester", None)
        if isinstance(requester, dict) and not self._options.get("suppress_requester_identity"):
            hidden = {name.lower() for name in self._options.get("redact_requester_fields", ())}
            context.metadata["requester"] = {
                key: value for key, value in requester.items() if key.lower() not in hidden
            }

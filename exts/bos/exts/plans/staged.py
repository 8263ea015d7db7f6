"""`options.staged_workflow`: tools are read-only until the user approves a plan."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from typing_extensions import TypedDict

from bos.core import (
    About,
    AgentPlugin,
    ConfigError,
    HarnessPlugin,
    Services,
    Stage,
    ToolContext,
    ToolError,
    ToolRegistry,
    TurnContext,
    TurnInterceptor,
    check_binding,
    ep_plugin,
    hookimpl,
    read_text,
    select,
)
from bos.exts.plans.keeping import NO_PLAN, STAGED_WORKFLOW, TOOL, plan_of, save, shown

_APPROVED_IN = "plan_approved_in"
_TEMPLATE = "templates/staged_workflow_plan_phase.md"
_PLAN_PHASE = (
    "Each request starts with read-only tools. If it needs a change or a command, investigate first, then submit with "
    "Plan what you will change and how you will check it. Once it is approved, keep to it, or submit a new one."
)
# A subagent that planned at once would withdraw the approval of the plan that it was asked to carry out.
_FOR_SUBAGENTS = "Get on with your task. Submit a plan with Plan only if a call is denied for lack of one."


class Options(TypedDict, total=False):
    enabled: Annotated[bool, About("Keep tools read-only until there is a plan.", default=False)]
    require_approval_before_execute: Annotated[bool, About("Whether the user must approve the plan.", default=True)]
    plan_phase_prompt: Annotated[str, About("The instructions for planning.")]
    plan_phase_prompt_path: Annotated[str, About("A file that holds those instructions.")]


@hookimpl
def bos_config_sections() -> Mapping[str, Any]:
    return {STAGED_WORKFLOW: Options}


@ep_plugin(name="StagedWorkflow", always=True, when=STAGED_WORKFLOW)
class StagedWorkflow(HarnessPlugin):
    """Holds every agent to read-only tools until the user approves a plan."""

    async def setup(self, services: Services) -> None:
        options: Options = services.sections[STAGED_WORKFLOW]
        self._gate = AgentPlugin()
        if options.get("enabled"):
            if not select([TOOL], disabled=services.disabled_tools):
                message = f"disables {TOOL}, without which {STAGED_WORKFLOW} allows no change. Remove one of the two."
                raise ConfigError(services.registry.sources.problem("options.disabled_tools", message))
            self._gate = Gate(_prompt(options, services), asks=options.get("require_approval_before_execute", True))

    def validate_config(self, config: Mapping[str, Any]) -> None:
        check_binding(config, self.default_config())

    def bind(self, config: Mapping[str, Any]) -> AgentPlugin:
        return self._gate


class Gate(AgentPlugin):
    """The plan and its approval belong to the user's own chat, whichever subagent calls."""

    stages = ("before_tool",)

    def __init__(self, prompt: str, *, asks: bool) -> None:
        self._prompt = prompt
        self._asks = asks

    def register_tools(self, registry: ToolRegistry) -> None:
        # No timeout, since a submission can wait behind another that the user is still reading.
        registry(name=TOOL, read_only=True, timeout=0)(self._submit)

    def get_interceptors(self) -> Sequence[TurnInterceptor]:
        return [self]

    async def get_system_prompt_section(self, context: TurnContext) -> str | None:
        return _FOR_SUBAGENTS if context.parent else self._prompt

    async def get_summary_section(self, context: TurnContext) -> str | None:
        return shown(context.root)

    async def intercept(self, stage: Stage, context: TurnContext) -> None:
        if context.tool and not context.tool.metadata.get("read_only") and not _is_approved(context.root):
            context.deny(f"tools are read-only until a plan for this request is approved. Submit one with {TOOL}.")

    async def _submit(self, context: ToolContext, plan: str | None = None) -> str:
        """Submit `plan` for the user's approval, which unlocks tools that change things. Omit it to read the plan."""
        root = context.turn.root
        if plan is not None:
            if not plan.strip():
                raise ToolError("the plan is empty. Say what you will do.")
            # One at a time, so that the plan that is saved is the one that the user answers for.
            async with context.services.lock((_APPROVED_IN, root.chat_id)):
                if not (_is_approved(root) and plan_of(root) == context.services.secrets.redact(plan.strip())):
                    await self._seek_approval(plan, context)
            return "The plan is approved. Carry it out."
        status = "It is approved." if _is_approved(root) else "It is not approved for this request."
        return f"{text}\n\n{status}" if (text := shown(root)) else NO_PLAN

    async def _seek_approval(self, plan: str, context: ToolContext) -> None:
        root = context.turn.root
        if _is_approved(root):
            await root.save_state(_APPROVED_IN, None)
        await save(root, plan)
        if self._asks:
            await context.require_approval("The agent wants to carry out a plan", detail=plan_of(root), protected=True)
        await root.save_state(_APPROVED_IN, root.turn_id)


def _is_approved(root: TurnContext) -> bool:
    """An approval lapses with its turn: the next message may ask for something that the plan never covered."""
    return root.state.get(_APPROVED_IN) == root.turn_id


def _prompt(options: Options, services: Services) -> str:
    if text := options.get("plan_phase_prompt", "").strip():
        return text
    named = options.get("plan_phase_prompt_path")
    path = services.path(named or _TEMPLATE, "plan_phase_prompt_path")
    return (read_text(path).strip() if named or path.exists() else "") or _PLAN_PHASE

"""Which tools are served. Whatever could not work stops the start-up."""

import os

from bos.core import ConfigError, Extension, Problem, Services, ToolCaller, did_you_mean, select
from bos.exts.mcp_server.contract import allowed_roots, pep_mcp_tool
from bos.exts.mcp_server.options import SECTION, options_of


def problem(services: Services, key: str, message: str) -> Problem:
    return services.registry.sources.problem(f"{SECTION}.{key}", message)


async def expose(services: Services) -> tuple[dict[str, Extension], ToolCaller]:
    registry, names = services.registry, options_of(services)["exposed_tools"]
    available = dict(registry.extensions(pep_mcp_tool.name))
    # An agent sets up its plugins, which operations do not need.
    agent = None if available.keys() >= set(names) else services.agents.agent()
    if agent:
        of_agent = {name: tool.extension for name, tool in (await agent.prepare())[1].tools.items()}
        available = {**registry.extensions("ep_tool"), **of_agent, **available}
    problems = [
        problem(services, "allowed_roots", f"{root} is not a folder. Fix the path.")
        for root in allowed_roots(services)
        if not os.path.isdir(root)
    ]
    for name in names:
        if name not in available:
            hint = did_you_mean(name, available, list_choices=False) or " See: boscli ext list"
            problems.append(problem(services, "exposed_tools", f"there is no tool {name!r}.{hint}"))
        else:
            problems += [problem(services, "exposed_tools", why) for why in await _obstacles(services, available[name])]
    if problems:
        raise ConfigError(*problems)
    tools = {name: pep_mcp_tool.with_schema(available[name]) for name in names}
    return tools, await ToolCaller.of(services, list(tools.values()), agent)


async def _obstacles(services: Services, tool: Extension) -> list[str]:
    name, found = tool.name, []
    permissions = services.sections.get("permissions", {})
    allowed = ["*"] if permissions.get("skip_requests") else permissions.get("allowed_tools")
    if select([name], services.disabled_tools):
        found.append(f"{name} is also in options.disabled_tools. Remove it from one list.")
    if tool.metadata.get("runs_agent") or tool.metadata.get("queues_agent"):
        if allowed is None and tool.metadata.get("runs_agent"):
            found.append(
                f"{name} runs an agent with nobody to ask for approval, so it needs a non-interactive policy. "
                "In [permissions], set allowed_tools (it may be empty) or skip_requests = true."
            )
        spec, _ = await services.agents.agent().prepare()
        try:
            services.llm.resolve_model(spec.model)
        except ConfigError as error:
            cause = str(error).partition(" Choose one of:")[0]
            found.append(f"{name} needs a model. {cause} Set `model` in [agent.defaults], or BOS_MODEL.")
    elif _needs_approval(tool) and not select([name], allowed or ()):
        found.append(
            f"{name} needs approval, and there is nobody to ask, so it needs a non-interactive policy. "
            f'In [permissions], set allowed_tools = ["{name}"].'
        )
    return found


def _needs_approval(tool: Extension) -> bool:
    # The built-in tools that change things ask as they run, so they do not declare it.
    changes_things = tool.origin.kind == "built-in" and not tool.metadata.get("read_only")
    return bool(tool.metadata.get("requires_approval")) or changes_things

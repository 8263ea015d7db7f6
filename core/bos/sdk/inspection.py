"""What a workspace and one of its agents resolve to, as plain data with no secret in it."""

import dataclasses
import json
from typing import Any

from bos.config.agents import Layer
from bos.core import REDACTED, AgentSpec
from bos.core.agent.assembly import estimate_tokens
from bos.core.extensions.points import POINT
from bos.core.folders import user_folders
from bos.core.tables import leaves
from bos.core.validation import key_path
from bos.sdk.examined import ExaminedApp


def inspect_app(app: ExaminedApp) -> dict[str, Any]:
    workspace, registry = app.workspace, app.registry
    points = {
        name: {"description": point.description, "origin": str(point.origin), "extensions": registry.names(name)}
        for name, point in sorted(registry.extensions(POINT).items())
    }
    return {
        "paths": {
            "config_file": workspace.source,
            **{name: str(path) for name, path in (user_folders() | workspace.folders).items()},
        },
        "services": app.services.secrets.masked(app.services.harness),
        "points": points,
        "exts": _masked_exts(app),
        "agents": app.agent_names,
    }


def _masked_exts(app: ExaminedApp) -> Any:
    """A key with a mistake is masked too: it may be a misspelt `password`."""
    tables = app.services.secrets.masked(app.registry.tables)
    complaints = " ".join(finding.message for finding in (*app.faults, *app.registry.findings))
    for point, implementations in tables.items():
        for name, table in implementations.items():
            table.update({key: REDACTED for key in table if f"exts.{point}.{name}.{key}:" in complaints})
    return tables


async def inspect_agent(app: ExaminedApp, name: str | None) -> dict[str, Any]:
    secrets = app.services.secrets
    await app.open_store()
    configured, equipment = await app.agent(name).prepare()
    spec = app.with_model(configured)
    sources = {path: _source(layer) for layer in await app.layers_of(name) for path, _ in leaves(layer.table)}
    if spec.model and not configured.model:
        sources["model",] = "BOS_MODEL" if app.services.env.get("BOS_MODEL") else f"[exts.ep_provider.{spec.model}]"
    with app.registry.active():
        prompt = await equipment.system_prompt(app.sample_turn(spec, equipment))
    tools = json.dumps(equipment.schemas, ensure_ascii=False, separators=(",", ":"))
    return {
        "name": spec.name,
        "settings": {
            key_path(path): {"value": secrets.masked(value, path[-1]), "source": sources.get(path, "default")}
            for path, value in leaves(_table(spec))
        },
        "tools": [
            {"name": name, "origin": str(tool.extension.origin), **secrets.masked_text(tool.schema["function"])}
            for name, tool in equipment.tools.items()
            if tool.schema in equipment.schemas
        ],
        "plugins": [label for label, _ in equipment.plugins],
        "interceptors": [link.label for link in equipment.interceptors],
        "prompt": secrets.redact(prompt),
        "size": {
            "prompt_bytes": len(prompt.encode()),
            "tools_bytes": len(tools.encode()) if equipment.schemas else 0,
            "estimated_tokens": estimate_tokens([{"content": prompt + tools}]),
        },
    }


def _table(spec: AgentSpec) -> dict[str, Any]:
    table = {field.name: getattr(spec, field.name) for field in dataclasses.fields(spec) if field.name != "name"}
    table["plugin-bindings"] = table.pop("plugin_bindings")
    return table | {key: {"enabled": ["*"], **table[key]} for key in ("tools", "plugins")}


def _source(layer: Layer) -> str:
    return f"{layer.source} [{key_path(layer.location)}]" if layer.location else layer.source

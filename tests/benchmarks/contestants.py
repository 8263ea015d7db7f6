"""Who takes part, and how each is installed, configured and asked a question."""

from dataclasses import dataclass, field
from pathlib import Path

from dialogue import ADD_SCHEMA, MODEL

CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class PluginStyle:
    group: str
    source: str  # registers the function called $tool, which is defined above it
    tool_option: str | None = None  # for a command that offers the model only the tools that it is told to


@dataclass(frozen=True)
class Contestant:
    name: str
    distribution: str  # whose version is reported
    requirements: tuple[str, ...]
    command: tuple[str, ...] = ()  # takes the prompt last; without one, the driver runs as a script
    env: dict[str, str] = field(default_factory=dict)  # here and in `files`, $home and $url are filled in
    files: dict[str, str] = field(default_factory=dict)  # written into its home
    plugins: PluginStyle | None = None
    python: tuple[int, int] = (3, 11)

    @property
    def driver(self):
        return self.name.lower().replace("-", "_")


BOSCLI_ASK = ("boscli", "ask", "--model", f"openai/{MODEL}")
BOS_PLUGIN = "from bos.core import ep_tool\n"

BOS = Contestant(
    "BOS",
    "bos-framework",
    (f"{CHECKOUT}[mcp,postgres]",),
    command=BOSCLI_ASK,
    env={"BOS_HOME": "$home/bos"},
    plugins=PluginStyle("bos.exts", BOS_PLUGIN + "ep_tool($tool)"),
)
BARE = Contestant("bare", "pyreqwest", ("pyreqwest>=0.15,<0.16", "orjson"))
PEERS = (
    Contestant("agno", "agno", ("agno", "openai"), env={"AGNO_TELEMETRY": "false"}),
    Contestant("openai-agents", "openai-agents", ("openai-agents",), env={"OPENAI_AGENTS_DISABLE_TRACING": "1"}),
    Contestant("pydantic-ai", "pydantic-ai-slim", ("pydantic-ai-slim[openai]",)),
    Contestant(
        "llm",
        "llm",
        ("llm",),
        command=("llm", "--model", MODEL),
        env={"LLM_USER_PATH": "$home"},
        files={
            "extra-openai-models.yaml": f"- {{model_id: {MODEL}, model_name: {MODEL}, "
            "api_base: '$url', supports_tools: true}"
        },
        plugins=PluginStyle(
            "llm", "import llm\n@llm.hookimpl\ndef register_tools(register):\n    register($tool)", "--tool"
        ),
    ),
    Contestant(
        "bos-ai",
        "bos-ai",
        ("boscli",),
        command=BOSCLI_ASK,
        env={"BOS_HOME": "$home/bos", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"},
        plugins=PluginStyle(
            "bos.exts", BOS_PLUGIN + f"ep_tool(name='$tool', description=$tool.__doc__, parameters={ADD_SCHEMA})($tool)"
        ),
        python=(3, 13),
    ),
)

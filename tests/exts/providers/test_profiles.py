"""`[providers.<id>]`, `[models.<alias>]` and context windows, through whole turns."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from bos.core import BosError, ConfigError, LLMResponse, ProviderError, ep_provider, ep_tool
from bos.sdk import BosApp
from support.apps import stored
from support.commands import boscli, write
from support.model_server import ModelServer, Reply, fails, says, sse

EXAMPLES = """
[providers.anthropic]
type = "anthropic"
api_key = "${ANTHROPIC_API_KEY}"

[[providers.anthropic.models]]
id = "claude-sonnet-4-20250514"
name = "Claude Sonnet 4"

[providers.local-openai]
type = "openai-compat"
base_url = "http://localhost:11434/v1"
api_key = "dummy"

[providers.ollama]
type = "anthropic"
base_url = "http://localhost:11434"

[[providers.ollama.models]]
id = "qwen2.5-coder:1.5b"
name = "Qwen2.5 Coder 1.5B via Ollama"
context_window = 32768

[models.large]
provider = "ollama"
model = "qwen2.5-coder:1.5b"

[providers.nanogpt]
type = "openai-compat"
base_url = "https://nano-gpt.com/api/v1"
api_key = "${NANOGPT_API_KEY}"

[providers.nanogpt.extra_headers]
X-Provider = "novita"

[[providers.nanogpt.models]]
id = "openai/gpt-5.2"
name = "GPT-5.2 via NanoGPT"
"""


def messages_reply(text="Hi."):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 10}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]
    return Reply([sse(event) for event in events])


@pytest.fixture
def examples(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")
    monkeypatch.setenv("NANOGPT_API_KEY", "nano-key")
    return EXAMPLES.replace("http://localhost:11434", server.url).replace("https://nano-gpt.com", server.url)


def app_with(config, **agent):
    agent = {"system_prompt": "Help.", "tools": {"enabled": []}, "max_retries": 0, **agent}
    return BosApp({"agents": {"main": agent}, **config})


async def ask(config, model, **agent):
    async with app_with(config, model=model, **agent) as app:
        result = await app.agent().run("c", "hi")
        assert not app.registry.warnings
        return result, result.cost


def box(server, **keys):
    return {"providers": {"box": {"type": "openai-compat", "base_url": f"{server.url}/v1", **keys}}}


@pytest.mark.parametrize(
    ("model", "path", "sent", "headers"),
    [
        ("anthropic/claude-sonnet-4-20250514", "/v1/messages", None, {"x-api-key": "anthropic-key"}),
        ("local-openai/any", "/v1/chat/completions", None, {"authorization": "Bearer dummy"}),
        ("large", "/v1/messages", "qwen2.5-coder:1.5b", {}),
        (
            "nanogpt/openai/gpt-5.2",
            "/api/v1/chat/completions",
            None,
            {"authorization": "Bearer nano-key", "x-provider": "novita"},
        ),
    ],
)
async def test_the_usual_tables(server, examples, model, path, sent, headers):
    server.script(messages_reply() if "messages" in path else "Hi.")
    result, _ = await ask(tomllib.loads(examples), model)
    (request,) = server.requests
    assert (result.output, request.path, request.body["model"]) == ("Hi.", path, sent or model.partition("/")[2])
    names = ("authorization", "x-api-key", "x-provider")
    assert {name: request.headers[name] for name in names if name in request.headers} == headers


@pytest.mark.parametrize("kind", ["openai-compat", "openai", "openai-responses", "anthropic", "groq"])
async def test_a_fallback_gets_nothing_of_another_provider(server, monkeypatch, kind):
    for name in ("ANTHROPIC_API_KEY", "GROQ_API_KEY"):
        monkeypatch.setenv(name, "private-variable")
    own = {"api_key": "private-key", "extra_headers": {"X-Team": "private"}, "extra_body": {"user": "private"}}
    exts = {"ep_provider": dict.fromkeys(["openai", "openai-responses", "anthropic", "groq"], own)}
    server.script(fails(500))
    with ModelServer() as other:
        other.script(fails(401))
        with pytest.raises(ProviderError, match=r"Set api_key in \[providers.box\]"):
            await ask({**box(other, type=kind), "exts": exts}, "openai/m", fallback_models=["box/m"])
    assert server.requests[0].headers["authorization"] == "Bearer private-key"
    (request,) = other.requests
    assert "private" not in f"{request.headers}{request.body}"
    assert "authorization" not in request.headers


async def test_a_key_does_not_follow_a_redirect(server):
    with ModelServer() as other:
        server.script(fails(307, Location=f"{other.url}/v1/chat/completions"))
        with pytest.raises(ProviderError, match=r"no redirects.*\[providers.box\]"):
            await ask(box(server, api_key="box-key"), "box/m")
    assert not other.requests


async def test_a_built_in_prefix_at_another_address_leaves_its_keys_behind(server):
    config = {
        "providers": {"openai": {"base_url": f"{server.url}/other"}},
        "exts": {"ep_provider": {"openai": {"api_key": "private-key"}}},
    }
    server.script("Hi.")
    async with app_with(config, model="openai/m") as app:
        await app.agent().run("c", "hi")
        assert "exts.ep_provider.openai: is ignored" in app.registry.warnings[0]
    assert "authorization" not in server.requests[0].headers


async def test_a_table_with_no_address_adds_to_the_built_in_provider(server):
    config = {
        "providers": {"openai": {"models": [{"id": "m", "max_output_tokens": 77}]}},
        "exts": {"ep_provider": {"openai": {"temperature": 0.5}}},
    }
    server.script("Hi.")
    await ask(config, "openai/m")
    (request,) = server.requests
    assert request.headers["authorization"] == "Bearer test-key"
    assert (request.body["temperature"], request.body["max_tokens"]) == (0.5, 77)


async def test_values_expand_once_and_only_for_the_provider_that_is_asked(server, monkeypatch):
    monkeypatch.setenv("WHERE", server.url)
    config = box(server, base_url="$WHERE/v1", api_key="$(echo >> ran; echo key-from-a-command)")
    config["providers"]["box"]["extra_headers"] = {"X-Price": "$$5"}
    config["providers"]["spare"] = {"base_url": server.url, "api_key": "$UNSET"}
    config["exts"] = {"ep_provider": {"openai": {"api_key": "$UNSET"}}}
    server.script("One.", "Two.")
    async with app_with(config, model="box/m", fallback_models=["spare/m"]) as app:
        await app.agent().prepare()
        assert not list(Path().rglob("ran"))
        await app.agent().run("c", "hi")
        await app.agent().run("c", "hi")
        assert "command" not in app.services.secrets.redact("key-from-a-command")
        with pytest.raises(ConfigError, match=r"providers.spare.api_key: .*UNSET"):
            await app.services.llm.complete([], model="spare/m")
    assert [each.read_text() for each in Path().rglob("ran")] == ["\n"]
    headers = server.requests[1].headers
    assert (headers["authorization"], headers["x-price"]) == ("Bearer key-from-a-command", "$5")


async def test_an_exts_table_expands_and_an_empty_key_brings_in_no_other(server, monkeypatch):
    monkeypatch.setenv("TEAM", "search")
    monkeypatch.setenv("EMPTY", "")
    server.script("Hi.")
    await ask(
        {"exts": {"ep_provider": {"openai": {"api_key": "$EMPTY", "extra_headers": {"X-Team": "$TEAM"}}}}}, "openai/m"
    )
    assert (server.requests[0].headers["x-team"], server.requests[0].headers["authorization"]) == ("search", None)


async def test_an_installed_provider_as_a_type():
    @ep_provider(name="acme")
    async def acme(messages, model, api_key="its own", base_url=""):
        return LLMResponse(f"{model} at {base_url} with {api_key!r}")

    config = {"providers": {"eu": {"type": "acme", "base_url": "http://eu.invalid"}}}
    result, _ = await ask({**config, "exts": {"ep_provider": {"acme": {"api_key": "private"}}}}, "eu/m")
    assert result.output == "m at http://eu.invalid with ''"


async def test_an_alias_is_recorded_and_priced_as_its_model(server):
    config = {"models": {"fast": {"provider": "openai", "model": "gpt-4o"}}}
    server.script("Hi.", fails(500))
    _, cost = await ask(config, "fast")
    assert cost > 0
    assert stored()[-1]["metadata"]["model"] == "openai/gpt-4o"
    assert "fast" not in "".join(each.read_text() for each in Path(".bos").rglob("*.jsonl"))
    with pytest.raises(ProviderError, match="500"):  # the same model is not tried again under its other name
        await ask(config, "fast", fallback_models=["fast"])


async def test_a_second_account_costs_what_its_vendor_asks(server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    async with app_with({"providers": {"work": {"type": "openai"}, **box(server)["providers"]}}) as app:
        work, vendor, other = (app.services.cost([(f"{name}/gpt-4o", usage)]) for name in ("work", "openai", "box"))
        assert (work, other) == (vendor, None)
        assert vendor > 0
        with pytest.raises(ProviderError, match=r"no API key for work. Set api_key in \[providers.work\]"):
            await app.services.llm.complete([], model="work/gpt-4o")


@pytest.mark.parametrize(
    ("config", "model", "message"),
    [
        ({"models": {"large": {"provider": "openai", "model": "m"}}}, "lrage", "Did you mean 'large'"),
        ({"providers": {"nanogpt": {"type": "groq"}}}, "nanogtp/m", "Did you mean 'nanogpt'"),
        (
            {"providers": {"nim": {"type": "groq"}}, "models": {"a": {"provider": "nimm", "model": "m"}}},
            "a",
            "models.a: .*Did you mean 'nim'",
        ),
        ({"providers": {"a": {"type": "antropic"}}}, "a/m", "providers.a.type: .*Did you mean 'anthropic'"),
        ({"providers": {"a": {"type": "openai-compt"}}}, "a/m", "Did you mean 'openai-compat'"),
        ({"providers": {"a": {"type": "openai-compat"}}}, "a/m", "needs `base_url`"),
        ({"providers": {"a": {"api_key": "k"}}}, "a/m", r"Check base_url in \[providers.a\]"),
        ({"providers": {"a": {"base_url": "localhost"}}}, "a/m", "http:// or https://"),
        ({"providers": {"a": {"type": "anthropic", "send_reasoning": False}}}, "a/m", "does not apply"),
        ({"providers": {"a": {"models": [{"id": "m", "context_windw": 9}]}}}, "a/m", "Did you mean 'context_window'"),
        ({"providers": {"a": {"models": [{"id": "m"}, {"id": "m"}]}}}, "a/m", "twice"),
        ({"providers": {"a/b": {}}}, "a/m", "Rename it"),
        ({"models": {"a": {"provider": "openai"}}}, "a", "models.a.model: is required"),
    ],
)
async def test_mistakes(config, model, message):
    with pytest.raises(BosError, match=message):
        await ask({**config, "platform": {"disabled_extensions": ["litellm"]}}, model)


def size(request):
    return len(json.dumps([request.body["messages"], request.body.get("tools", "")])) // 4


async def test_a_chat_stays_within_the_window(server):
    server.script(*["Noted."] * 30)
    config = box(server, models=[{"id": "m", "context_window": 4000}])
    async with app_with(config, model="box/m", system_prompt="Be brief. " * 400) as app:
        for _ in range(8):
            await app.agent().run("c", "word " * 400)
    assert any(record.get("is_summary") for record in stored())
    assert max(map(size, server.requests)) <= 3000


async def test_pruning_follows_the_window(server):
    @ep_tool
    def dump() -> str:
        """Gives much text."""
        return "line\n" * 600

    server.script(*[says(calls=[("dump", {})])] * 5, "Done.")
    await ask(box(server, models=[{"id": "m", "context_window": 8000}]), "box/m", tools={"enabled": ["dump"]})
    assert "left out to save room" in json.dumps(server.requests[-1].body)


async def test_a_fallback_with_a_small_window_summarises_first(server):
    with ModelServer() as small:
        server.script(*["Noted."] * 4, fails(500))
        small.script(*["Short."] * 20)
        config = box(small, models=[{"id": "m", "context_window": 2000}])
        async with app_with(config, model="openai/m", fallback_models=["box/m"]) as app:
            for _ in range(4):
                await app.agent().run("c", "word " * 500)
            assert not any(record.get("is_summary") for record in stored())
            assert (await app.agent().run("c", "And now?")).output == "Short."
    assert len(server.requests) == 5
    assert max(map(size, small.requests)) <= 1500


async def test_a_fallback_that_fits_goes_before_one_that_does_not(server):
    server.script(fails(500), "Hi.")
    config = box(server, models=[{"id": "tiny", "context_window": 256}])
    await ask(config, "openai/m", fallback_models=["box/tiny", "box/big"], system_prompt="Be brief. " * 400)
    assert server.requests[1].body["model"] == "big"


async def test_the_consolidator_takes_an_alias_and_keeps_to_its_window(server):
    config = box(server, models=[{"id": "m", "context_window": 1000}])
    config["models"] = {"small": {"provider": "box", "model": "m"}}
    config["exts"] = {"ep_consolidator": {"LLMConsolidator": {"model": "small"}}}
    server.script(*["Short."] * 20)
    async with app_with(config) as app:
        consolidator = await app.services.get("consolidator")
        await consolidator.consolidate([{"role": "user", "content": "word " * 2000}], model="x/y", max_tokens=99_000)
    assert {request.body["model"] for request in server.requests} == {"m"}
    assert max(map(size, server.requests)) <= 750


async def test_messages_asks_for_an_answer_that_fits_the_window(server, examples):
    server.script(messages_reply())
    await ask(tomllib.loads(examples), "large")
    assert server.requests[0].body["max_tokens"] == 32768 // 4


def test_a_warm_ask_imports_no_pydantic(server, examples):
    config = write("config.toml", f'{examples}\n[agents.coder]\nmodel = "large"\n')
    server.script(messages_reply(), messages_reply())
    assert boscli("-c", config, "ask", "hi").stdout == "Hi.\n"
    warm = boscli("-c", config, "ask", "hi", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert (warm.stdout, "pydantic" in warm.stderr) == ("Hi.\n", False)


def test_doctor_runs_no_command_and_asks_no_server(server):
    text = f"""
        agent.defaults = {{ model = "a/m", fallback_models = ["b/m"] }}
        providers.a = {{ base_url = "{server.url}", api_key = "$(touch ran)" }}
        providers.b = {{ base_url = "{server.url}", extra_headers.X-Key = "$UNSET_ONE" }}
        providers.unused = {{ type = "antropic" }}
        """
    result = boscli("-c", write("config.toml", text), "doctor")
    assert result.returncode == 1
    assert "UNSET_ONE" in result.stdout + result.stderr
    assert "Did you mean 'anthropic'" in result.stdout + result.stderr
    assert (server.requests, list(Path().rglob("ran"))) == ([], [])

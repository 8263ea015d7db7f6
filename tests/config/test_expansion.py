import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bos.core import ConfigError, LLMResponse, Setting, ToolCaller, ep_provider, ep_tool, ep_turn_interceptor
from bos.sdk import BosApp
from support.apps import scripted
from support.commands import write
from support.model_server import says


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$ONE/${ONE}x", "1/1x"),
        ("$$ONE costs 5$ or $5", "$ONE costs 5$ or $5"),
        ("$TRICKY", "$(touch made) $ONE"),
        ("""a $(echo ')' "$(echo "$ONE")") b""", "a ) 1 b"),
    ],
)
async def test_what_expands(text, expected):
    async with BosApp({"platform": {"envs": {"ONE": "1", "TRICKY": "$(touch made) $ONE"}}}) as app:
        assert await app.services.expand(text, "key") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${NOT_THERE}", "variable NOT_THERE is not set"),
        ("${A:-b}", "may use"),
        ("$(echo", "may use"),
        ("$(echo locked >&2; exit 3)", r"status 3 \(locked\)"),
        ("$(true)", "printed nothing"),
    ],
)
async def test_what_fails(text, message):
    async with BosApp({}) as app:
        with pytest.raises(ConfigError, match=f"some.key: .*{message}"):
            await app.services.expand(text, "some.key")


async def test_a_command_runs_once_when_first_needed_and_never_from_a_prompt(server):
    command = f"$(echo ran >> {Path.cwd()}/runs; echo s3cr3t-from-the-vault)"
    config = {
        "agents": {"main": {"model": "openai/m", "system_prompt": f"{command} $NOT_THERE"}},
        "exts": {"ep_provider": {"openai": {"api_key": command}, "groq": {"api_key": "$NOT_THERE"}}},
    }
    server.script("One.", "Two.")
    async with BosApp(config) as app:
        assert not Path("runs").exists()
        for _ in range(2):
            await app.agent().run("c", "Hello")
        assert "vault" not in app.services.secrets.redact("s3cr3t-from-the-vault")
    assert Path("runs").read_text() == "ran\n"
    assert server.requests[1].headers["authorization"] == "Bearer s3cr3t-from-the-vault"
    assert "$NOT_THERE" in server.requests[1].body["messages"][0]["content"]


async def test_a_variable_that_a_key_names_is_secret_before_its_use(monkeypatch):
    monkeypatch.setenv("PLAIN_NAME", "abcd1234efgh")
    async with BosApp({"exts": {"ep_provider": {"groq": {"api_key": "${PLAIN_NAME}"}}}}) as app:
        assert "PLAIN_NAME" in app.services.secrets.variables
        assert app.services.secrets.redact("is abcd1234efgh") == "is [REDACTED]"


async def test_doubling_each_dollar_keeps_any_text():
    async with BosApp({}) as app:

        @given(st.text("$({a})'\\ "))
        def check(text):
            assert app.services.expand.now(text.replace("$", "$$"), "key") == text

        check()


@pytest.mark.parametrize("use", ["provider", "invoke", "tool"])
async def test_a_command_in_a_setting_leaves_the_event_loop_free(use):
    @ep_provider
    async def vault(messages, model, api_key=""):
        return LLMResponse(api_key)

    @ep_tool
    def show(api_key: Setting[str] = "") -> str:
        return api_key

    async def answer():
        while not Path("asked").exists():
            await asyncio.sleep(0.01)
        Path("answer").write_text("free")

    wait = "for n in $(seq 300); do [ -s answer ] || sleep 0.01; done"
    table = {"api_key": f"$(cd {Path.cwd()}; touch asked; {wait}; cat answer)"}
    async with BosApp({"exts": {"ep_provider": {"vault": table}, "ep_tool": {"show": table}}}) as app:
        answering = asyncio.create_task(answer())
        if use == "provider":
            result = (await app.services.llm.complete([], model="vault/m")).content
        elif use == "invoke":
            result = await app.registry.invoke("ep_tool", "show")
        else:
            caller = await ToolCaller.of(app.services, [app.registry.get("ep_tool", "show")])
            result = await caller.call("show", {}, chat_id="c")
        await answering
    assert result == "free"


async def test_an_interceptors_own_table_expands(monkeypatch):
    monkeypatch.setenv("WHERE", "http://localhost/audit")
    seen = []

    @ep_turn_interceptor
    def audit(stage, context, url: str):
        seen.append(url)

    async with scripted("Hi.", config={"harness": {"interceptors": [{"name": "audit", "url": "$WHERE"}]}}) as app:
        await app.agent().run("c", "Hello")
    assert set(seen) == {"http://localhost/audit"}


async def test_what_a_command_prints_is_secret_under_any_name_unless_it_is_plainly_a_setting(server):
    write("tenant", "t7Qx91LmZp")
    write("region", "eu-central")
    headers = {"X-Tenant": f"id=$(cat {Path.cwd()}/tenant)", "X-Region": f"$(cat {Path.cwd()}/region)"}
    config = {
        "agents": {"main": {"model": "openai/m"}},
        "exts": {"ep_provider": {"openai": {"extra_headers": headers}}},
    }
    server.script(says(calls=[("ReadFile", {"path": name}) for name in ("tenant", "region")]), "Done.")
    async with BosApp(config) as app:
        await app.agent().run("c", "Hello")
    assert server.requests[0].headers["x-tenant"] == "id=t7Qx91LmZp"
    assert [each["content"] for each in server.requests[1].body["messages"][-2:]] == ["[REDACTED]", "eu-central"]

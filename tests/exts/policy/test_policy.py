import logging
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bos.core import ConfigError, LLMResponse, Setting, ToolContext
from support.apps import calls, extension, scripted, stored
from support.commands import write


async def act(context: ToolContext, protected: bool = False) -> str:
    await context.require_approval("It acts", detail="the details", protected=protected)
    return "done"


BOTH = calls(("act", {}), ("act", {"protected": True}))


@pytest.mark.parametrize(
    ("permissions", "expected"),
    [
        ({}, ['allowed_tools = ["act"]', "skip_requests = true"]),
        ({"allowed_tools": ["ACT"]}, ["done", "skip_requests = true"]),
        ({"skip_requests": True}, ["done", "done"]),
    ],
)
async def test_permissions_with_nobody_to_ask(permissions, expected):
    for chat in "first sight", "checked before":
        async with scripted(BOTH, "ok", tools=[act], config={"permissions": permissions}) as app:
            await app.agent().run(chat, "go")
        assert [text in result for text, result in zip(expected, app.script.results, strict=True)] == [True, True]


async def test_an_answer_for_the_chat_outlasts_the_app_but_covers_no_other_chat_or_protected_call():
    asked = []

    async def approve(request):
        asked.append((request.turn.chat_id, request.protected, request.detail))
        return "chat"

    for chat in "c", "c", "other":
        async with scripted(BOTH, "ok", tools=[act], approve=approve) as app:
            await app.agent().run(chat, "go")
    expected = [("c", False), ("c", True), ("c", True), ("other", False), ("other", True)]
    assert asked == [(*each, "the details") for each in expected]


@pytest.mark.parametrize("body", ["return False", "1 / 0"])
async def test_a_policy_that_forbids_or_fails_wins(body):
    extension("policy", f"@hookimpl\ndef bos_approval(request): {body}")
    async with scripted(BOTH, "ok", tools=[act], config={"permissions": {"skip_requests": True}}) as app:
        await app.agent().run("c", "go")
    assert all("a policy forbids" in result for result in app.script.results)


async def test_disabled_tools_and_misspelt_names():
    config = {"options": {"disabled_tools": ["readfile", "GrepSerch"]}, "permissions": {"allowed_tools": ["acct"]}}
    async with scripted(calls(("ReadFile", {"path": "x"})), "ok", tools=[act], config=config) as app:
        await app.agent().run("c", "go")
        assert [warning.split("Did you mean ")[1] for warning in app.registry.warnings] == ["'act'?", "'GrepSearch'?"]
    assert "ReadFile" not in app.script.tool_names
    assert "there is no tool" in app.script.results[0]
    with pytest.raises(ConfigError, match="Did you mean 'skip_requests'"):
        async with scripted(config={"permissions": {"skip_request": True}}):
            pass


def echo(text: str) -> str:
    logging.getLogger("bos.exts.test").warning("saw %s", text)
    return text


ENVFILE = "ANY=q8Zr2LmW0x\nDB_PASSWORD=postgres\nREGION=us-east\nBOS_MODEL=openai/gpt-5.5\nDEBUG=true\n"
SECRETS = [
    "q8Zr2LmW0x",
    "shell-key-123",
    "ghp_" + "a1B" * 12,
    "sk-proj-" + "Ab1" * 12,
    "AKIA" + "A1" * 8,
    "eyJhbGciOiJIUzI1.eyJzdWIiOiIxMjM0.SflKxwRJSMeKKF2QT4",
]


async def echoed(text, **config):
    write(".bos/.env", ENVFILE)
    config = {"platform": {"envfile": ".env"}, **config}
    async with scripted(calls(("echo", {"text": text})), text, tools=[echo], config=config) as app:
        await app.agent().run("c", text)
    return app.script.results[-1]


@pytest.mark.parametrize("secret", SECRETS)
async def test_a_secret_reaches_neither_a_result_nor_the_store_nor_the_log(secret, monkeypatch, caplog):
    monkeypatch.setenv("ACME_API_KEY", "shell-key-123")
    assert await echoed(f"a {secret}, b") == "a [REDACTED], b"
    assert secret not in Path(".bos/messages/c.jsonl").read_text() + caplog.text
    assert "saw a [REDACTED]" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('DB_PASSWORD="postgres" on postgres', 'DB_PASSWORD="[REDACTED]" on postgres'),
        ("mysql://app:hunter22@db/x", "mysql://app:[REDACTED]@db/x"),
        (f"-----BEGIN PRIVATE KEY-----\n{'MII1' * 16}\nab==\n-", "-----BEGIN PRIVATE KEY-----\n[REDACTED]\n-"),
    ],
)
async def test_a_secret_that_is_known_by_its_place(text, expected):
    assert await echoed(text) == expected


ORDINARY = [
    "us-east",
    "true",
    "openai/gpt-5.5",
    "postgres",
    "task-management-service-2",
    "sk-learn-compatible-estimators",
]
ORDINARY += ["https://example.test:8080/a@b", "http://user:${PASSWORD}@host", "9f86d081884c7d659a2feaa0c55ad015", "\n"]


@given(st.lists(st.sampled_from(ORDINARY) | st.text("abcXYZ019_-=:/", max_size=12), min_size=1))
async def test_ordinary_text_is_left_alone(words):
    text = "x " + " ".join(words)
    assert await echoed(text, harness={"chat_store": "InMemChatStore"}) == text


async def test_redaction_can_be_switched_off():
    assert await echoed(SECRETS[0], options={"history": {"redact_secrets": False}}) == SECRETS[0]


async def test_signed_thinking_that_holds_a_secret_is_not_stored():
    reply = LLMResponse(
        "ok", reasoning_content=SECRETS[2], thinking_blocks=[{"thinking": SECRETS[2], "signature": "s"}]
    )
    async with scripted(reply) as app:
        await app.agent().run("c", "go")
    assert SECRETS[2] not in str(stored())


async def test_oversized_output_is_redacted_saved_and_readable():
    def flood() -> str:
        return "".join(f"line {n} {SECRETS[2]}\n" for n in range(20_000))

    async def read_on():
        path, offset = app.script.results[0].split("path=")[1].split(".]")[0].split(", byte_offset=")
        assert SECRETS[2] not in Path(path).read_text()
        return calls(("ReadFile", {"path": path, "byte_offset": int(offset)}))

    async with scripted(calls(("flood", {})), read_on, "ok", tools=[flood]) as app:
        await app.agent().run("c", "go")
    first, more = app.script.results
    assert len(first) <= 40_000
    assert flood().replace(SECRETS[2], "[REDACTED]").startswith(first.split("\n[")[0] + more[:1000])


@pytest.mark.parametrize(
    ("privacy", "kept"),
    [
        (None, ["Ada", "ada@example.test"]),
        ({"redact_requester_fields": ["Email"]}, ["Ada"]),
        ({"suppress_requester_identity": True}, []),
    ],
)
async def test_privacy(privacy, kept):
    requester = {"name": "Ada", "email": "ada@example.test"}
    async with scripted("ok", config={"options": {"privacy": privacy}} if privacy else {}) as app:
        await app.agent().run("c", "go", metadata={"requester": requester})
    for place in app.script.system_prompt, str(stored()):
        assert [value for value in requester.values() if f'"{value}"' in place or f"'{value}'" in place] == kept


async def test_a_secret_may_be_a_number():
    def bank(api_key: Setting[int], password: Setting[int], webhook_port: Setting[int]) -> str:
        return f"{api_key}, password: {password}, webhook_port: {webhook_port}"

    settings = {"api_key": 730194628551, "password": 4821, "webhook_port": 8080}
    async with scripted(
        calls(("bank", {})), "ok", tools=[bank], config={"exts": {"ep_tool": {"bank": settings}}}
    ) as app:
        await app.agent().run("c", "go")
        shown = app.services.secrets.masked(settings)
        assert app.services.secrets.masked({"sort_key": 1}) == {"sort_key": 1}
        assert app.services.secrets.masked_text([730194628551, 4821]) == ["[REDACTED]", 4821]
    assert app.script.results == ["[REDACTED], password: [REDACTED], webhook_port: 8080"]
    assert shown == {"api_key": "[REDACTED]", "password": "[REDACTED]", "webhook_port": 8080}

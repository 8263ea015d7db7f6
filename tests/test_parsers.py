"""Each parser that we wrote gives a result or its own error, whatever it is fed."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bos.config.layers import dotted, parse_key, parse_value
from bos.core import ConfigError, Journal, decode_line, encode_line, split_frontmatter
from bos.exts.automation.timing import next_time
from bos.exts.providers._sse import EventReader
from bos.exts.telegram.text import LIMIT, from_markdown, pieces_of, units
from bos.exts.tools.access import policy_for
from bos.exts.tools.globs import matcher
from bos.exts.tools.ignoring import ignored, rules_in
from bos.exts.workspace import git as git_status
from bos.sdk import BosApp, show_chat
from support.apps import scripted
from support.commands import write
from support.contests import git
from support.gateways import gateway

MANY = 40_000


def made_of(*tokens, most=14):
    return st.lists(st.sampled_from(tokens) | st.text(max_size=2), max_size=most).map("".join)


def json_with(*words):
    text = st.sampled_from([*words, "", "\ud800", "\0"])
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | text
    return st.recursive(scalars, lambda each: st.lists(each, max_size=3) | st.dictionaries(text, each, max_size=4))


def bent(shape, anything):
    """`shape`, with any of its values replaced or left out."""
    if isinstance(shape, dict):
        fields = {key: bent(value, anything) for key, value in shape.items()}
        return st.fixed_dictionaries(fields) | st.fixed_dictionaries({}, optional=fields)
    if isinstance(shape, list):
        return st.lists(bent(shape[0], anything), min_size=1, max_size=2) | anything
    return st.integers(0, 4).flatmap(lambda roll: anything if roll == 4 else st.just(shape))


def samples(strategy):
    """For a test that opens one app for all of them."""
    found = []
    fewer = settings(max_examples=settings().max_examples // 2)
    fewer(given(strategy)(lambda each: found.append(each)))()
    return found


@given(st.lists(st.sampled_from([b"data:", b"\n", b"\r", b":", b" ", b"\xef\xbb\xbf"]) | st.binary(max_size=3)))
def test_server_sent_events(chunks):
    whole, cut = EventReader(), EventReader()
    events = [event for chunk in chunks for event in cut.feed(chunk)]
    assert [*events, *cut.end()] == [*whole.feed(b"".join(chunks)), *whole.end()]


YAML = (
    "a: ",
    "\n",
    "- ",
    "[",
    "]",
    "{",
    "}",
    "&x ",
    "*x",
    "<<: ",
    "? ",
    '"',
    "\\U",
    "FFFFFFFF",
    "!!",
    "int ",
    "%YAML ",
)


@given(made_of(*YAML, "binary ", "set ", "float ", "2020-13-45", "1:2", "=", "---"))
@example('a: "\\UFFFFFFFF"')
@example('a: "\\U00110000"')
@example("a: " + "1:" * 200 + "1.0")
@example("a: &x [*x]")
def test_frontmatter(text):
    try:
        outcome = split_frontmatter(f"---\n{text}\n---\nBody")[1].endswith("\nBody")
    except ValueError as error:
        outcome = str(error).startswith("line ")
    assert outcome


async def test_dollar_expansion():
    texts = samples(made_of("$", "$(", "${", ")", "}", "(", "'", '"', "\\", "PATH"))
    async with BosApp() as app:
        for text in [*texts, "$(" * MANY, "$(" + '"\\' * MANY, "$(')" * MANY, "$$" * MANY]:
            with suppress(ConfigError):
                app.services.expand.now(text, "key", run_commands=False)
            assert app.services.expand.now(text.replace("$", "$$"), "key") == text


@given(made_of("a", ".", '"', "'", " ", "[", "=", "\\", "é"))
@example("a." * MANY)
@example("'a\"b'")
def test_dotted_keys(key):
    with suppress(ConfigError):
        names = parse_key(key)
        assert all(name and name in key for name in names)
        assert dotted(names)


@given(made_of("1", "[", "]", "{", "}", ",", '"', "'", "#", "=", "\n", "a", ".", "2020-02-30", "T25:00", "0x", "e"))
@example("1" * 5000)
@example("1]#x")
@example("[" * MANY)
def test_a_set_value_is_toml_or_else_the_text(text):
    value = parse_value(text)
    assert value == text or isinstance(value, str) or text.count("[") >= text.count("]") or '"' in text or "'" in text
    assert parse_value(json.dumps(text[:99].replace("\x7f", ""), ensure_ascii=False)) == text[:99].replace("\x7f", "")


GLOB = ("*", "**", "/", "?", "[", "]", "!", "^", "-", "{", "}", ",", "\\", "a", "z", "&&", "\n")


@given(made_of(*GLOB))
@example("{" + "," * MANY)
@example("{a,b}" * MANY)
@example("[" * MANY)
@example("*a" * 200 + "b")
def test_globs(pattern):
    with suppress(ValueError):
        assert matcher(pattern)("a/" * 20 + "a" * 200) in (True, False)


@given(made_of(*GLOB, " ", "#"))
@example("[" * 2**17)
@example("[*" * 2**16)
def test_ignore_files(text):
    Path(".gitignore").write_bytes(f"{text}\nlast\n".encode()[-(2**17) :])
    folder = os.path.join(os.getcwd(), "")
    assert "last" in ignored([*rules_in(folder)], folder, {"a": True, "[z]": False, "last": False})


async def test_git_status_of_any_names():
    names = {f"{each}_" for each in samples(made_of("# ", "? ", "1 ", "\n", '"', " ", "\\", most=4))[:30]}
    names = sorted({name.replace("/", "").replace("\0", "") for name in names})
    git("init", write("repository/_").parent)
    for name in names[::2]:
        write(f"repository/{name}")
    git("add", ".", cwd="repository")
    for name in names[1::2]:
        write(f"repository/{name}")
    async with BosApp({}, "repository/.bos") as app:
        policy = policy_for(app.services)
        found = git_status.summary(policy.workspace, policy, os.environ)
    assert {each["path"].removeprefix("./") for each in found["changes"]} == {*names, "_"}


CRON_FIELD = made_of("*", "/", "-", ",", "0", "1", "31", "L", "W", "#", "mon", "feb", "²", "٣", most=3) | st.just("*")
ZONES = st.sampled_from(["UTC", "Australia/Lord_Howe"]) | made_of("Europe", "/", "..", "Paris", "\0", "x" * 300, most=3)


@given(st.lists(CRON_FIELD, min_size=5, max_size=5).map(" ".join), ZONES)
@example("*/0 * * * *", "UTC")
@example("0 0 31 2 *", "UTC")
@example("* * * * *", "Europe")
@example("* * * * *", "a/" * 2000 + "b")
def test_cron_and_timezone(cron, zone):
    with suppress(ConfigError):
        assert next_time(cron, zone, 1.8e9).timestamp() > 1.8e9


@given(made_of("`", "```", "\n", "**", "# ", " ", "🇩", "\u200d", "\u0301", "\ud83d", "a"), st.sampled_from([1, 900]))
@example("**a** `b` ", MANY // 4)
@example("`", MANY)
@example("```\n ", MANY // 4)
def test_telegram_splitting(text, times):
    runs = list(from_markdown(text * times))
    pieces = pieces_of(runs)
    assert "".join("".join(each.text for each in pieces).split()) == "".join("".join(t for t, _ in runs).split())
    for piece in pieces:
        size = units(piece.text)
        assert size <= LIMIT
        assert all(each.length > 0 and 0 <= each.offset <= size - each.length for each in piece.styles)


@given(st.binary(max_size=20) | json_with("v").map(lambda each: json.dumps(each).encode()))
@example(b'{"a":' * MANY)
@example(b'{"a":' + b"1" * MANY + b"}")
def test_a_damaged_line_of_json_costs_only_itself(line):
    Path("lines").write_bytes(line + b"\n" + encode_line({"a": 1}))
    assert list(Journal("lines", 2**30).unread())[-1] == {"a": 1}
    assert isinstance(decode_line(line), dict | None)


CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
RECORD = {
    "llm_message": {"role": "assistant", "content": [{"type": "text", "text": "a"}], "tool_calls": [CALL]},
    "created_at": "2020-01-01T00:00:00",
    "turn_id": "t",
    "is_summary": False,
    "metadata": {"chat_revision": 1, "state": {"tasks": [{"text": "a", "status": "done"}], "plan": "p"}},
}


async def test_a_chat_with_any_records_is_shown_and_goes_on():
    records = samples(bent(RECORD, json_with("user", "tool", "text", "type")))
    async with scripted(*["ok"] * len(records)) as app:
        for number, record in enumerate(records):
            write(f".bos/messages/{number}.jsonl", json.dumps(record) + "\n")
            assert (await app.agent().run(str(number), "Go.")).output == "ok"
            assert (await show_chat(app.services, str(number), cost=False))["turns"]


ALERT = {"status": "firing", "labels": {"a": "b"}, "annotations": {"a": "b"}, "startsAt": "now", "fingerprint": "f"}
BODIES = {
    "/v1/health-signals": {"alerts": [ALERT], "receiver": "r"},
    "/api/chats/c/messages": {"text": "a", "mode": "queue", "attachments": ["a"], "requester": {"a": "b"}},
    "/v1/sessions/c/nanite": {"prompt": "a"},
    "/v1/chat/completions": {
        "model": "main",
        "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}],
    },
}


@pytest.mark.parametrize("path", BODIES)
async def test_no_http_body_is_a_server_error(server, path):
    bodies = [json.dumps(each).encode() for each in samples(bent(BODIES[path], json_with("type", "text", "user")))]
    server.script(*["ok"] * (2 * len(bodies)))
    hooks = {"outcomes": {"health_signal": {"command": "true"}}}
    async with gateway({"options": {"health_signals_ingress": {"enabled": True}, "hooks": hooks}}) as client:
        client.gateway.drain_seconds = 0
        for body in [*bodies, b"\xff", b"[" * MANY, b"1" * MANY, b'{"text": NaN}']:
            answer = await client.post(path, content=body)
            assert answer.status_code in (200, 202, 400, 404), (body, answer.text)

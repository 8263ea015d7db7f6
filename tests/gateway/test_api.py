import asyncio
import json
import threading
from pathlib import Path

import httpx2
import pytest
import websockets
from starlette.applications import Starlette
from starlette.routing import Mount

from bos.core import BosError
from bos.gateway import Gateway
from bos.sdk import Workspace
from support.apps import extension, stored
from support.gateways import MODEL, gateway, serving, until
from support.model_server import Reply, chunk, fails, says

MESSAGES = "/api/chats/c/messages"
TEAM = {
    "agents": {"poet": {"system_prompt": "Rhyme.", "plugins": {"enabled": []}}},
    "runtime": {"actors": {"main": {"agent": "BOS"}, "Ann": {"agent": "poet", "agent_cfg": {"model": "openai/ann"}}}},
}
ASKS = "@ep_tool(requires_approval=True)\ndef act(): return 'acted'"


def said(request):
    return [message["content"] for message in request.body["messages"] if message["role"] != "system"]


def held(release, text="Late."):
    return Reply([chunk(content="…"), release, chunk("stop", content=text)])


async def send(socket, **frame):
    await socket.send(json.dumps(frame))


async def test_plain_streamed_and_unattended_messages(server):
    server.script("One.", says(calls=[("GlobSearch", {"pattern": "*"})]), "Two.", "Three.")
    async with gateway() as client:
        answer = (await client.post(MESSAGES, json={"text": "1"})).json()
        assert (answer["text"], answer["actor"], answer["usage"]["total_tokens"]) == ("One.", "main", 12)
        stream = await client.post(MESSAGES, json={"text": "2", "stream": True})
        frames = [json.loads(line[6:]) for line in stream.text.splitlines() if line]
        types = [frame["type"] for frame in frames]
        assert (types[:2], types[-1], frames[-1]["text"]) == (["message", "turn_start"], "turn_end", "Two.")
        assert {"tool_start", "tool_end", "text"} <= set(types)
        assert (await client.post(MESSAGES, json={"text": "3", "wait": False})).status_code == 202
    async with gateway() as client:  # stopping drained it
        chat = (await client.get("/api/chats/c", params={"last": 1})).json()
        assert [(turn["number"], turn["messages"][-1]["text"]) for turn in chat["turns"]] == [(3, "Three.")]
        assert [each["chat_id"] for each in (await client.get("/api/chats")).json()] == ["c"]
        assert (await client.delete("/api/chats/c")).status_code == 200
        assert (await client.get("/api/chats/c")).status_code == 404
    assert not list(Path(".bos/mailboxes").iterdir())


@pytest.mark.parametrize(
    ("text", "model", "prompt"),
    [
        ("@ann: a poem", "ann", "a poem"),
        ("@dataclass class X: ...", "m", "@dataclass class X: ..."),
        ("@Ann.example is an address", "m", "@Ann.example is an address"),
        ("ask @Ann", "m", "ask @Ann"),
    ],
)
async def test_mentions(server, text, model, prompt):
    server.script("ok")
    async with gateway(TEAM) as client:
        await client.post(MESSAGES, json={"text": text})
    assert (server.requests[0].body["model"], said(server.requests[0])) == (model, [prompt])
    assert stored()[-1]["metadata"]["agent"] == {"ann": "Ann", "m": "main"}[model]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"host": "evil.example"}, 403),
        ({"host": "127.0.0.1.evil.example"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "bos.example", "origin": "https://bos.example"}, 200),
    ],
)
async def test_who_is_let_in(server, headers, status):
    async with gateway({"runtime": {"gateway": {"allowed_hosts": ["bos.example"]}}}) as client:
        assert (await client.get("/api/status", headers=headers)).status_code == status
    assert Path(".bos/gateway.key").stat().st_mode & 0o777 == 0o600


async def test_who_gets_a_websocket(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "from-the-environment")
    async with gateway({"runtime": {"gateway": {"api_key_env": "MY_KEY"}}}) as client:
        for options in {"additional_headers": {}}, {"origin": "http://evil.example"}:
            with pytest.raises(websockets.InvalidStatus, match="403"):
                await client.socket(**options)
        async with client.socket(additional_headers={}, subprotocols=["bearer.from-the-environment"]) as socket:
            for bad in "not JSON", "[]", '{"type": "sned"}', '{"type": "send", "ref": 7}', b"\xff":
                await socket.send(bad)
                assert (await until(socket, "error"))[0]["status"] == 400
            await send(socket, type="cancel", chat_id="c", ref=1)
            assert await until(socket, "ok") == [{"type": "ok", "ref": 1, "cancelled": False}]
    assert not Path(".bos/gateway.key").exists()


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "not valid JSON"),
        (b'{"txt": "x"}', 400, "The fields are text"),
        (b'{"text": " "}', 400, "empty"),
        (b'{"text": "x", "actor": "mian"}', 404, "Did you mean 'main'"),
        (b'{"text": "x", "attachments": ["/etc/hostname"]}', 400, "no upload"),
        (b" " * (5 * 2**20), 413, "limit"),
        (b'{"text": "x"}', 502, "OPENAI_API_KEY"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_requests(server, body, status, message):
    server.script(fails(401))
    async with gateway() as client:
        response = await client.post(MESSAGES, content=body)
    assert (response.status_code, message in response.json()["error"]["message"]) == (status, True)


async def test_chats_overlap_and_one_chats_turns_keep_their_order_up_to_a_limit(server):
    server.script(held(release := threading.Event()), "Other.", *["Next."] * 32)
    async with gateway() as client, client.socket() as socket:
        await send(socket, type="send", chat_id="c", text="first")
        await until(socket, "text")
        assert (await client.post("/api/chats/d/messages", json={"text": "x"})).json()["text"] == "Other."
        codes = [(await client.post(MESSAGES, json={"text": str(n), "wait": False})).status_code for n in range(33)]
        assert codes == [202] * 32 + [429]
        release.set()
    assert said(server.requests[-1])[::2] == ["first", *map(str, range(32))]


async def test_a_message_can_steer_or_interrupt_a_turn(server):
    call = says(calls=[("GlobSearch", {"pattern": "*"})])
    call.parts[1:1] = [chunk(content="…"), release := threading.Event()]
    server.script(call, "Steered.", held(never := threading.Event()), "Instead.")
    async with gateway() as client, client.socket() as socket:
        await send(socket, type="send", chat_id="c", text="start")
        await until(socket, "text")
        steering = asyncio.create_task(client.post(MESSAGES, json={"text": "only tests", "mode": "steer"}))
        await until(socket, "message")
        release.set()
        assert "steered" in [frame["type"] for frame in await until(socket, "turn_end")]
        assert ((await steering).json()["text"], said(server.requests[1])[-1]) == ("Steered.", "only tests")

        await send(socket, type="send", chat_id="c", text="slow")
        await until(socket, "text")
        await send(socket, type="send", chat_id="c", text="dropped")
        await send(socket, type="send", chat_id="c", text="stop, do this", mode="interrupt")
        frames = await until(socket, "turn_end")
        never.set()
    assert [frame["text"] for frame in frames if frame["type"] == "error"] == ["Interrupted."] * 2
    assert said(server.requests[-1])[-2:] == ["slow", "stop, do this"]


async def test_approvals(server):
    extension("act", ASKS)
    server.script(*[says(calls=[("act", {})]), "ok"] * 3)
    async with gateway() as client, client.socket() as socket:
        await client.post(MESSAGES, json={"text": "nobody is listening"})
        await send(socket, type="send", chat_id="c", text="go")
        asked = (await until(socket, "approval"))[-1]
        assert (await client.get("/api/approvals")).json() == [asked]
        answers = [await client.post(f"/api/approvals/{asked['id']}", json={"decision": "once"}) for _ in range(2)]
        assert [answer.status_code for answer in answers] == [200, 404]
        await until(socket, "turn_end")
        await send(socket, type="send", chat_id="c", text="again")
        await send(socket, type="approve", id=(await until(socket, "approval"))[-1]["id"], decision="deny")
        await until(socket, "turn_end")
    results = [said(request)[-1] for request in server.requests[1::2]]
    assert ("can_ask" in results[0], "--yes" in results[0]) == (True, False)
    assert ["nobody to ask" in results[0], results[1], "did not allow" in results[2]] == [True, "acted", True]


async def test_a_cancel_is_on_disk_when_it_is_answered_and_an_unapproved_call_is_known_not_to_have_run(server):
    extension("act", ASKS)
    server.script(says(calls=[("act", {})]))
    async with gateway() as client, client.socket() as socket:
        await send(socket, type="send", chat_id="c", text="go")
        await until(socket, "approval")
        await client.post(MESSAGES, json={"text": "waiting", "wait": False})
        assert await client.gateway.current.cancel("c")
        assert not any(file.read_text() for file in Path(".bos/mailboxes").iterdir())
        await until(socket, "error")
    assert any("did not go ahead" in (each["llm_message"]["content"] or "") for each in stored())


async def test_a_reload_waits_for_an_open_approval_and_holds_up_no_other_chat(server):
    extension("act", ASKS)
    server.script(says(calls=[("act", {})]), "other", "ok")
    async with gateway(lambda: Workspace(MODEL)) as client, client.socket() as socket:
        await send(socket, type="send", chat_id="c", text="go")
        asked = (await until(socket, "approval"))[-1]
        reload = asyncio.create_task(client.gateway.reload())
        assert (await client.post("/api/chats/d/messages", json={"text": "hi"})).json()["text"] == "other"
        await send(socket, type="approve", id=asked["id"], decision="once")
        await reload
    assert said(server.requests[-1])[-1] == "acted"


async def test_a_websocket_resumes_and_a_late_client_sees_the_whole_turn(server):
    server.script(held(release := threading.Event()))
    async with gateway() as client:
        async with client.socket() as socket:
            await send(socket, type="send", chat_id="c", text="go")
            seen = (await until(socket, "text"))[-1]["seq"]
        chat = (await client.get("/api/chats/c")).json()
        assert (chat["turns"], bool(chat["running"])) == ([], True)
        release.set()
        for since, expected in (seen, "Late."), (chat["seq"], "…Late."):
            async with client.socket() as socket:
                await send(socket, type="subscribe", chat_id="c", since=since)
                assert "".join(f["text"] for f in await until(socket, "turn_end") if f["type"] == "text") == expected
        async with client.socket() as socket:
            await send(socket, type="subscribe", chat_id="c", since=5)
            assert (await until(socket, "ok"))[-1]["resumed"] is False


async def test_a_client_that_does_not_read_stalls_nobody(server):
    flood = Reply([*[chunk(content="x" * 50_000)] * 600, chunk("stop")])
    server.script(flood, "ok")
    async with gateway() as client, client.socket(max_size=None, max_queue=1, compression=None) as socket:
        await send(socket, type="subscribe", chat_id="c")
        await until(socket, "ok")
        socket.transport.pause_reading()
        assert len((await client.post(MESSAGES, json={"text": "flood"})).json()["text"]) == 30_000_000
        assert (await client.post("/api/chats/d/messages", json={"text": "x"})).json()["text"] == "ok"
        socket.transport.resume_reading()
        with pytest.raises(websockets.ConnectionClosed, match="1013"):
            await until(socket, "turn_end")


async def test_uploads(server):
    server.script("A note.")
    async with gateway({"runtime": {"gateway": {"upload_dir": ".bos/up", "max_upload_bytes": 10}}}) as client:
        raw = await client.post("/api/uploads", params={"name": "../../a b.txt"}, content=b"first")
        form = await client.post("/api/uploads", files={"file": ("b.txt", b"second")})
        assert (await client.post("/api/uploads", content=b"x" * 11)).status_code == 413
        assert (await client.post("/api/uploads", files={"file": ("c", b"x" * 11)})).status_code == 413
        await client.post(MESSAGES, json={"text": "see", "attachments": [raw.json()["id"], form.json()["id"]]})
    assert sorted(path.name[17:] for path in Path(".bos/up").iterdir()) == ["a_b.txt", "b.txt"]
    assert all(text in said(server.requests[0])[0] for text in ("first", "second"))


@pytest.mark.parametrize(
    ("table", "codes"), [({"max_restarts": 1}, [500, 500, 503]), ({"restart_on_error": False}, [500, 503])]
)
async def test_a_crashing_actor_restarts_up_to_its_limit(server, table, codes):
    extension("bad", "@ep_turn_interceptor\ndef Bad(stage, context): 1 / 0")
    config = {"harness": {"interceptors": ["Bad"]}, "runtime": {"actors": {"main": {"agent": "BOS", **table}}}}
    async with gateway(config) as client:
        assert [(await client.post(MESSAGES, json={"text": "x"})).status_code for _ in codes] == codes
        (actor,) = (await client.get("/api/actors")).json()["actors"]
    assert (actor["state"], actor["restarts"], "ZeroDivision" in actor["error"]) == ("stopped", len(codes) - 2, True)


async def test_an_extensions_route_is_guarded_and_described(server):
    extension(
        "routes",
        """
        @hookimpl
        def bos_gateway_routes():
            from bos.gateway import Endpoint

            async def hello(call):
                "Greets."
                return {"hello": call.request.path_params["name"]}

            yield Endpoint("GET", "/hello/{name}", hello)
        """,
    )
    async with gateway(TEAM) as client:
        assert (await client.get("/hello/x")).json() == {"hello": "x"}
        assert (await client.get("/hello/x", headers={"authorization": ""})).status_code == 401
        assert "/openapi.json" in (await client.get("/nothing")).json()["error"]["message"]
        paths = (await client.get("/openapi.json")).json()["paths"]
        kinds = (await client.get("/v1/agent-kinds")).json()["agent_kinds"]
    assert paths["/hello/{name}"]["get"]["summary"] == "Greets."
    assert "steer" in json.dumps(paths["/api/chats/{chat_id}/messages"]["post"]["requestBody"])
    assert [kind["name"] for kind in kinds] == ["BOS", "poet"]


async def test_an_error_frame_holds_no_secret(server):
    async with gateway() as client, client.socket() as socket:
        await socket.send(json.dumps({"type": "send", "chat_id": "c", "text": "x", "actor": client.gateway.key}))
        assert "no actor '[REDACTED]'" in (await until(socket, "error"))[-1]["text"]


async def test_it_can_be_mounted_and_runs_once_in_a_folder(server):
    server.script("Mounted.")
    async with Gateway(Workspace(MODEL)) as mounted, serving(Starlette(routes=[Mount("/bos", mounted)])) as url:
        async with httpx2.AsyncClient(headers={"authorization": f"Bearer {mounted.key}"}) as client:
            assert (await client.post(f"{url}/bos{MESSAGES}", json={"text": "x"})).json()["text"] == "Mounted."
        with pytest.raises(BosError, match="already running"):
            await Gateway(Workspace(MODEL)).__aenter__()


async def test_a_reload_does_not_move_the_data_directory():
    options = {"data_directory": "here"}
    async with Gateway(lambda: Workspace({**MODEL, "options": dict(options)}), reloadable=True) as opened:
        options["data_directory"] = "there"
        with pytest.raises(BosError, match="gateway restart"):
            await opened.reload()
        assert opened.current.app.workspace.bos_dir.name == "here"


async def test_a_broken_reload_leaves_the_old_code_serving(server):
    file = extension("word", "@ep_provider\nasync def word(tools): return LLMResponse('old')")

    async def answer():
        return (await client.post(MESSAGES, json={"text": "x"})).json()["text"]

    async with gateway(lambda: Workspace({"agent": {"defaults": {"model": "word/x"}}}), reloadable=True) as client:
        source = file.read_text()
        file.write_text(source + "\n(")
        with pytest.raises(BosError):
            await client.gateway.reload()
        assert (await answer(), bool(client.gateway.status()["reload_error"])) == ("old", True)
        route = "@hookimpl\ndef bos_gateway_routes(): return [Endpoint('GET', 'no-slash', word)]"
        file.write_text(f"{source}\nfrom bos.gateway import Endpoint\n{route}")
        with pytest.raises(BosError, match="no-slash is not valid"):
            await client.gateway.reload()
        assert await answer() == "old"
        file.write_text(source.replace("old", "new"))
        await client.gateway.reload()
        assert (await answer(), client.gateway.status()["reload_error"]) == ("new", None)


async def test_max_turns_makes_other_chats_wait_and_a_message_sent_again_is_answered_once(server):
    server.script(held(release := threading.Event()), "Other.")
    message = {"text": "first", "message_id": "an-id-of-its-own"}
    async with gateway({"runtime": {"gateway": {"max_turns": 1}}}) as client, client.socket() as socket:
        await send(socket, type="send", chat_id="c", **message)
        await until(socket, "text")
        runtime = client.gateway.current
        again = await runtime.submit("c", "first", message_id=message["message_id"], mode="interrupt")
        unwanted, other = await runtime.submit("d", "unwanted"), await runtime.submit("d", "other")
        assert (await client.post("/api/chats/d/messages", json=message)).status_code == 409
        assert runtime.load() == {"running": 1, "waiting": 2}
        await runtime.withdraw(unwanted)
        assert (await unwanted.outcome)["cancelled"]
        release.set()
        answer = (await again.outcome)["text"]
        assert ((await other.outcome)["text"], (await client.post(MESSAGES, json=message)).json()["text"]) == (
            "Other.",
            answer,
        )
    assert len(server.requests) == 2

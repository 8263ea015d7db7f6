"""Each suite passes a sound implementation, and names the fault of one that has a single, likely mistake."""

import asyncio
import contextlib
import copy
import threading
from collections import defaultdict
from unittest import SkipTest

import pytest

from bos import testing
from bos.core import (
    LLMResponse,
    ProviderError,
    ep_channel,
    ep_chat_store,
    ep_job_runner,
    ep_mail_route,
    ep_provider,
)
from bos.core.extensions.points import collecting


def declared(point, target):
    with collecting():  # or every later app of this process would have it
        return point(name="Subject")(target)


def complaint(suite, check):
    """What the one test whose name has `check` says."""
    [name] = [each for each in dir(suite) if each.startswith("test_") and check in each]
    suite.timeout = 0.5
    with pytest.raises(AssertionError) as raised:
        getattr(suite, name)()
    return str(raised.value)


def altered(contract, point, built_in, changes):
    """A suite for a built-in with some methods replaced. Each replacement is given the original method first."""

    async def build(services):
        service = await services.registry.invoke(point.name, built_in)
        members = {
            name: staticmethod(
                (lambda *a, name=name, **k: changes[name](getattr(service, name), *a, **k))
                if name in changes
                else getattr(service, name)
            )
            for name in dir(service)
            if name[0] != "_"
        }
        return type("Altered", (), members)()

    suite = contract()
    suite.extension = declared(point, build)
    return suite


async def nothing(*arguments):
    return []


async def last_hundred(read, chat_id):
    return (await read(chat_id))[-100:]


async def by_time(read, chat_id):
    return sorted(await read(chat_id), key=lambda each: each["created_at"])


async def in_milliseconds(list_chats):
    return [each._replace(updated_at=each.updated_at * 1000) for each in await list_chats()]


async def read_modify_write(append, chat_id, records):
    store = append.__self__
    old = await store.read(chat_id)
    await asyncio.sleep(0)
    await store.delete(chat_id)
    await append(chat_id, [*old, *records])


@contextlib.asynccontextmanager
async def leaky(lock, chat_id, held=[]):  # noqa: B006 - keeps the lock from being collected
    held.append(manager := lock(chat_id))
    await manager.__aenter__()
    yield
    await manager.__aexit__(None, None, None)


@pytest.mark.parametrize(
    ("changes", "check", "words"),
    [
        ({"read": last_hundred}, "long_chat", "every record"),
        ({"read": by_time}, "order_of_appending", "in the order"),
        ({"append": lambda f, c, rs: f(c, [{**r, "metadata": {}} for r in rs])}, "unchanged", "every field"),
        ({"append": lambda f, c, rs: f(c.lower(), rs), "read": lambda f, c: f(c.lower())}, "any_id", "mixed up"),
        ({"append": read_modify_write}, "concurrent", "lost records"),
        ({"list_chats": in_milliseconds}, "listed_once", "seconds since the epoch"),
        ({"find_chats": lambda f, **k: f(**{**k, "subagents": True})}, "find_chats", "subagents=False"),
        ({"may_contain": nothing}, "may_contain", "must be true"),
        ({"delete": nothing}, "afresh", "no records"),
        ({"lock": lambda f, c: contextlib.nullcontext()}, "another_app", "keep out another app"),
        ({"lock": lambda f, c: f("everything")}, "another_app", "hold up another chat"),
        ({"lock": leaky}, "failed_turn", "leave the lock free"),
        ({"read": lambda f, c: asyncio.Event().wait()}, "unknown_chat", "never returned"),
        ({"read": lambda f, c: threading.Event().wait()}, "unknown_chat", "blocks the event loop"),
    ],
)
def test_broken_stores(changes, check, words):
    assert words in complaint(altered(testing.ChatStoreContract, ep_chat_store, "JsonlChatStore", changes), check)


def test_a_store_that_forgets_is_not_durable():
    suite = altered(testing.ChatStoreContract, ep_chat_store, "InMemChatStore", {})
    assert "survive a restart" in complaint(suite, "restart")
    suite.durable = False
    with pytest.raises(SkipTest):
        suite.test_chats_survive_a_restart()


def with_box(**changes):
    def bind(original, address, peer=None):
        box = original(address, peer)
        plain = copy.copy(box)
        for name, change in changes.items():
            setattr(box, name, lambda *a, change=change, **k: change(plain, *a, **k))
        return box

    return {"bind": bind}


async def acknowledges_on_receipt(box):
    await box.acknowledge(envelope := await box.receive())
    return envelope


async def without_id(box):
    return (await box.receive())._replace(id="")


@pytest.mark.parametrize(
    ("changes", "check", "words"),
    [
        (with_box(send=lambda box, content, recipient=None, **k: box.send(content, **k)), "the_peer", "named recip"),
        (with_box(send=lambda box, c, recipient=None, **k: box.send(c, recipient=recipient)), "the_peer", "chat_id"),
        (with_box(send=nothing), "nobody", "must raise"),
        (with_box(receive=acknowledges_on_receipt), "restart", "must come again"),
        (with_box(acknowledge=nothing), "restart", "must not come again"),
        (with_box(receive=without_id), "in_order", "id of its own"),
        (with_box(receive=nothing), "receivers_wait", "must wait"),
        (with_box(receive=lambda box: asyncio.shield(box.receive())), "receivers_wait", "must wake"),
        ({"deliver": lambda f, e: f(e._replace(content=str(e.content)))}, "in_order", "unchanged"),
    ],
)
def test_broken_mail_routes(changes, check, words):
    assert words in complaint(altered(testing.MailRouteContract, ep_mail_route, "JsonlMailRoute", changes), check)


async def inline(submit, *job):
    await submit(*job)
    await submit.__self__.drain()


async def twice(submit, *job):
    await submit(*job)
    return await submit(*job)


async def abandon(aclose):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(aclose(), 0.001)


@pytest.mark.parametrize(
    ("changes", "check", "words"),
    [
        ({"submit": inline}, "at_once", "must not wait"),
        ({"submit": twice}, "runs_once", "run once"),
        ({"submit": nothing}, "unknown_kind", "must raise"),
        ({"drain": nothing}, "at_once", "must wait for a running job"),
        ({"drain": lambda f: asyncio.wait(set(f.__self__._jobs))}, "jobs_of_jobs", "meanwhile"),
        ({"aclose": abandon}, "closing", "must finish"),
    ],
)
def test_broken_job_runners(changes, check, words):
    assert words in complaint(altered(testing.JobRunnerContract, ep_job_runner, "InProcJobRunner", changes), check)


class TestSoundProvider(testing.ProviderContract):
    mistake = None

    @pytest.fixture(autouse=True)
    def _register(self):
        self.register()

    def register(self):
        async def provider(messages, model, tools=None):
            mistake, reply = self.mistake, self.next
            self.received = [model, messages[mistake == "drops the system prompt" :], tools]
            if mistake == "changes its input":
                messages.pop()
            if isinstance(reply, int):
                if mistake == "raises its own error":
                    raise OSError(reply)
                retryable = {"never retries": False, "always retries": True}.get(mistake, reply in (429, 503))
                raise ProviderError("refused", status=reply, retryable=retryable)
            for letter in reply.content or "":
                yield letter * (2 if mistake == "repeats pieces" else 1)
            yield LLMResponse(
                reply.content,
                reply.tool_calls[: 1 if mistake == "keeps one call" else None],
                "stop" if mistake == "always stops" else reply.finish_reason,
                {"input_tokens": 11} if mistake == "keeps the vendor's names" else reply.usage,
            )

        self.extension = declared(ep_provider, provider)

    def will_answer(self, response):
        self.next = response

    will_fail = will_answer

    def last_request(self):
        return self.received


@pytest.mark.parametrize(
    ("mistake", "check", "words"),
    [
        ("drops the system prompt", "whole_chat", "system text did not reach"),
        ("changes its input", "unchanged", "must not change"),
        ("repeats pieces", "unchanged", "add up"),
        ("raises its own error", "refusal", "not OSError"),
        ("never retries", "passing_failure", "retryable=True"),
        ("always retries", "refusal", "must not be retryable"),
        ("keeps one call", "in_order", "every call"),
        ("always stops", "cut_short", '"length"'),
        ("keeps the vendor's names", "usage", "prompt_tokens"),
    ],
)
def test_broken_providers(mistake, check, words):
    suite = TestSoundProvider()
    suite.mistake = mistake
    suite.register()
    assert words in complaint(suite, check)


class TestSoundChannel(testing.ChannelContract):
    mistake = None

    @pytest.fixture(autouse=True)
    def _register(self):
        self.register()

    def register(self):
        suite, mistake = self, self.mistake
        self.incoming, self.screens, self.broken, self.strays = asyncio.Queue(), defaultdict(list), False, []

        class Channel:
            async def run(self, mailbox):
                self.seen = {}
                if mistake == "leaves a task":
                    suite.strays.append(asyncio.create_task(self.show(mailbox)))
                    await self.listen(mailbox)
                if mistake != "returns":
                    await asyncio.gather(self.listen(mailbox), self.show(mailbox))

            async def listen(self, mailbox):
                while True:
                    self.last, text = await suite.incoming.get()
                    self.seen[self.last] = self.last
                    await mailbox.send(text, chat_id={"one chat": "all", "new chats": text}.get(mistake, self.last))

            async def show(self, mailbox):
                while True:
                    answer = await mailbox.receive()
                    if mistake == "acknowledges first":
                        await mailbox.acknowledge(answer)
                    to = self.last if mistake == "answers the last speaker" else answer.chat_id
                    if not suite.broken:
                        suite.screens[self.seen.get(to) if mistake == "forgets chats" else to].append(answer.content)
                    if mistake == "hides failures" or not (suite.broken or mistake == "never acknowledges"):
                        await mailbox.acknowledge(answer)

        self.extension = declared(ep_channel, Channel)

    async def say(self, conversation, text):
        self.incoming.put_nowait((conversation, text))

    async def shown(self, conversation):
        return self.screens[conversation]

    async def break_showing(self):
        self.broken = True


@pytest.mark.parametrize(
    ("mistake", "check", "words"),
    [
        ("returns", "to_the_actor", "until it is cancelled"),
        ("new chats", "to_the_actor", "keep one chat_id"),
        ("one chat", "apart", "of its own"),
        ("answers the last speaker", "apart", "must be shown in '1001'"),
        ("forgets chats", "restart", "must be shown"),
        ("acknowledges first", "in_order", "only once it is shown"),
        ("never acknowledges", "in_order", "must be acknowledged"),
        ("hides failures", "could_not", "must not be acknowledged"),
        ("leaves a task", "cancelled", "cancel the tasks"),
    ],
)
def test_broken_channels(mistake, check, words):
    suite = TestSoundChannel()
    suite.mistake = mistake
    suite.register()
    assert words in complaint(suite, check)


def test_a_suite_says_what_it_lacks():
    suite = testing.ChatStoreContract()
    with pytest.raises(TypeError, match="Set `extension`"):
        suite.test_an_unknown_chat_is_empty()
    suite.extension = "bos.exts.stores.memory"
    with pytest.raises(TypeError, match="Set `name`"):
        suite.test_an_unknown_chat_is_empty()

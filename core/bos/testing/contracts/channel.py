"""The contract of `ep_channel`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest import SkipTest

from bos.core import ChannelMailBox, Decision, Envelope, file_stem
from bos.testing.contracts.base import AWKWARD_TEXT, MOMENT, Contract, check, running, skip_unless, until

T = TypeVar("T")

_LINE = " ".join(AWKWARD_TEXT.split())  # some chat apps carry one line at a time


class _Actor(ChannelMailBox):
    """The mailbox that a channel is given, with the test at its other end."""

    address = "channel"
    peer: str | None = "actor"

    def __init__(self, on_acknowledge: Callable[[Envelope], Awaitable[None]], folder: Path) -> None:
        self._folder = folder
        self.inbox: asyncio.Queue[Envelope] = asyncio.Queue()
        self.outbox: asyncio.Queue[Envelope] = asyncio.Queue()
        self.acknowledged: list[Any] = []
        self._on_acknowledge = on_acknowledge
        self._answers = 0

    async def send(self, content: Any, *, chat_id: str | None = None, recipient: str | None = None) -> None:
        text = content.get("text") if isinstance(content, dict) else content
        self.inbox.put_nowait(Envelope(self.address, recipient or "actor", text, chat_id))

    async def receive(self) -> Envelope:
        return await self.outbox.get()

    async def acknowledge(self, envelope: Envelope) -> None:
        await self._on_acknowledge(envelope)
        self.acknowledged.append(envelope.content)

    async def events(self) -> AsyncIterator[dict[str, Any]]:
        """This actor runs no turns, so there is never a frame, an open approval or anything to cancel."""
        yield await asyncio.get_running_loop().create_future()

    def decide(self, chat_id: str, approval_id: str, decision: Decision) -> bool:
        return False

    async def cancel(self, chat_id: str) -> bool:
        return False

    async def save_file(self, name: str, content: bytes) -> str:
        path = self._folder / f"upload-{file_stem(name)}"
        path.write_bytes(content)
        return str(path)

    def report(self, problem: str | None) -> None:
        if problem:
            logging.getLogger(__name__).error("The channel reports: %s", problem)  # shown if the test fails

    def answer(self, text: str, chat_id: str | None) -> None:
        self._answers += 1
        self.outbox.put_nowait(Envelope("actor", self.address, text, chat_id, f"answer-{self._answers}"))


class ChannelContract(Contract):
    """A subclass plays the chat app and its users, through `say`, `shown` and `break_showing`."""

    point = "ep_channel"

    conversations: Sequence[str] = ("1001", "1002")
    """As the chat app names them. Give one, if the channel has only one."""

    async def say(self, conversation: str, text: str) -> None:
        """Have a user write `text`. Wait for the channel to listen, if it must, but not for an answer."""
        raise NotImplementedError(f"Add `async def say(self, conversation, text)` to {type(self).__name__}.")

    async def shown(self, conversation: str) -> Sequence[str]:
        """Every answer that the channel has shown there so far, oldest first."""
        raise NotImplementedError(f"Add `async def shown(self, conversation)` to {type(self).__name__}.")

    async def break_showing(self) -> None:
        """Make every later attempt to show an answer fail."""
        raise SkipTest(f"{type(self).__name__} has no break_showing()")

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[_Actor]:
        too_early = []

        async def on_acknowledge(envelope: Envelope) -> None:
            if not [each for each in self.conversations if envelope.content in await self.shown(each)]:
                too_early.append(envelope.content)

        actor = _Actor(on_acknowledge, self.bos_dir)
        async with self._app() as app:
            channel = await app.registry.invoke(self.point, self._name)
            try:
                with app.registry.active():
                    async with running(channel.run(actor)) as self._task:
                        yield actor
            finally:
                if hasattr(channel, "aclose"):
                    await channel.aclose()
        assert not too_early, "an answer must be acknowledged only once it is shown"

    async def _while_running(self, awaitable: Awaitable[T], complaint: str) -> T:
        """Wait, but report at once a channel that has ended, since that is then the cause."""
        async with running(self._soon(awaitable, complaint)) as waiter:
            await asyncio.wait([waiter, self._task], return_when=asyncio.FIRST_COMPLETED)
            if self._task.done():
                self._task.result()
                raise AssertionError("run() must go on until it is cancelled")
            return waiter.result()

    async def _hear(self, actor: _Actor, conversation: str, text: str = "Hello") -> Envelope:
        await self._while_running(self.say(conversation, text), "say() did not return")
        return await self._while_running(actor.inbox.get(), "a user's text must be sent to the mailbox")

    async def _see(self, conversation: str, expected: list[str]) -> None:
        async def enough() -> bool:
            return len(await self.shown(conversation)) >= len(expected)

        await self._while_running(until(enough), f"the answers {expected} must be shown in {conversation!r}")
        assert list(await self.shown(conversation)) == expected, "answers must be shown once, unchanged and in order"

    @check
    async def test_each_text_goes_to_the_actor_once_with_its_chat_id(self) -> None:
        texts = [_LINE, "again", "again"]
        async with self._running() as actor:
            heard = [await self._hear(actor, self.conversations[0], text) for text in texts]
            await asyncio.sleep(MOMENT)
            assert actor.inbox.empty(), "each text must be sent once"
        assert [each.content for each in heard] == texts, "the content must be the user's text, sent once"
        assert {each.recipient for each in heard} == {"actor"}, "send() must leave the recipient to the mailbox's peer"
        assert all(isinstance(each.chat_id, str) and each.chat_id for each in heard), "send() needs a chat_id string"
        assert len({each.chat_id for each in heard}) == 1, "one conversation must keep one chat_id"

    @check
    async def test_answers_are_shown_in_order_and_then_acknowledged(self) -> None:
        async def all_acknowledged() -> bool:
            return len(actor.acknowledged) >= len(answers)

        answers = [_LINE, "second", "third"]
        async with self._running() as actor:
            chat_id = (await self._hear(actor, self.conversations[0])).chat_id
            for text in answers:
                actor.answer(text, chat_id)
            await self._see(self.conversations[0], answers)
            await self._while_running(until(all_acknowledged), "each answer must be acknowledged, or it comes again")
            assert actor.inbox.empty(), "the channel must not send its own answers back to the actor"

    @check
    async def test_conversations_stay_apart(self) -> None:
        skip_unless(len(self.conversations) > 1, "there is one conversation")
        async with self._running() as actor:
            chat_ids = [(await self._hear(actor, each)).chat_id for each in self.conversations]
            assert len(set(chat_ids)) == len(chat_ids), "each conversation must have a chat_id of its own"
            for conversation, chat_id in zip(self.conversations, chat_ids, strict=True):
                actor.answer(f"for {conversation}", chat_id)
            for conversation in self.conversations:
                await self._see(conversation, [f"for {conversation}"])

    @check
    async def test_a_conversation_goes_on_after_a_restart(self) -> None:
        conversation = self.conversations[-1]
        async with self._running() as actor:
            chat_id = (await self._hear(actor, conversation)).chat_id
        async with self._running() as actor:
            actor.answer("from before the restart", chat_id)
            await self._see(conversation, ["from before the restart"])
            heard = await self._hear(actor, conversation, "Back again")
        assert heard.content == "Back again", "a text from before a restart must not be sent again"
        assert heard.chat_id == chat_id, "a conversation must keep its chat_id after a restart"

    @check
    async def test_an_answer_that_could_not_be_shown_is_not_acknowledged(self) -> None:
        async with self._running() as actor:
            chat_id = (await self._hear(actor, self.conversations[0])).chat_id
            await self.break_showing()
            actor.answer("lost", chat_id)
            await asyncio.sleep(MOMENT)  # the channel may retry, or raise
            assert not actor.acknowledged, "an answer that could not be shown must not be acknowledged"

    @check
    async def test_it_ends_promptly_when_cancelled(self) -> None:
        async with self._running() as actor:
            await self._hear(actor, self.conversations[0])
            self._task.cancel()
            await self._soon(asyncio.wait([self._task]), "run() must end when it is cancelled")
            if not self._task.cancelled():
                self._task.result()
            actor.answer("too late", "chat")
            await asyncio.sleep(MOMENT)
            assert not actor.outbox.empty(), "run() must cancel the tasks that it started: one still receives"

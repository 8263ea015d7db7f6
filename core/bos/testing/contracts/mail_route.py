"""The contract of `ep_mail_route`."""

import asyncio

from bos.core import Envelope, ExtensionError, MailBox
from bos.testing.contracts.base import (
    AWKWARD_JSON,
    AWKWARD_NAMES,
    Contract,
    check,
    is_still_waiting,
    raising,
    running,
    skip_unless,
)


class MailRouteContract(Contract):
    """Tests that any `ep_mail_route` must pass."""

    point = "ep_mail_route"

    durable = True
    """Whether mail outlasts the app."""

    async def _next(self, box: MailBox, complaint: str = "mail did not arrive") -> Envelope:
        return await self._soon(box.receive(), f"{complaint} at {box.address!r}")

    @check
    async def test_mail_goes_to_the_peer_unless_a_recipient_is_named(self) -> None:
        async with self._service() as route:
            box, peer, other = route.bind("a", peer="b"), route.bind("b"), route.bind("c")
            assert (box.address, box.peer, peer.peer) == ("a", "b", None), "a mailbox must show its address and peer"
            await box.send("one", chat_id="chat", recipient="c")
            await box.send("two")
            named = await self._next(other, "mail for a named recipient did not arrive")
            default = await self._next(peer, "mail for the peer did not arrive")
        sent = [("a", "c", "one", "chat"), ("a", "b", "two", None)]
        assert [named[:4], default[:4]] == sent, "sender, recipient, content and chat_id must arrive as sent"

    @check
    async def test_each_binding_has_its_own_peer(self) -> None:
        async with self._service() as route:
            first, _ = route.bind("a", peer="b"), route.bind("a", peer="c")
            await first.send("hi")
            await self._next(route.bind("b"), "a second bind() changed the first one's peer: nothing arrived")

    @check
    async def test_mail_for_nobody_is_refused(self) -> None:
        async with self._service() as route:
            with raising(ExtensionError, "send() with no recipient and no peer must raise ExtensionError"):
                await route.bind("a").send("hi")

    @check
    async def test_mail_waits_in_order_for_an_address_that_is_not_bound_yet(self) -> None:
        contents = [*range(12), "same", "same", None, "", AWKWARD_JSON]
        async with self._service() as route:
            for content in contents:
                await route.deliver(Envelope("a", "b", content))
            box = route.bind("b")
            received = [await self._next(box, "mail from before bind() did not arrive") for _ in contents]
        assert [each.content for each in received] == contents, "mail must arrive once, unchanged and in order"
        assert len({each.id for each in received} - {""}) == len(contents), "each envelope must get an id of its own"

    @check
    async def test_any_address_is_a_mailbox_of_its_own(self) -> None:
        async with self._service() as route:
            for address in AWKWARD_NAMES:
                await route.deliver(Envelope("a", address, address))
            for address in reversed(AWKWARD_NAMES):
                envelope = await self._next(route.bind(address))
                assert envelope.content == address, f"the address {address!r} is mixed up with another"

    @check
    async def test_receivers_wait_and_a_cancelled_one_takes_nothing(self) -> None:
        async with self._service() as route:
            box = route.bind("b")
            async with running(box.receive()) as cancelled:
                assert await is_still_waiting(cancelled), "receive() must wait while there is no mail"
            async with running(box.receive()) as first, running(box.receive()) as second:
                await is_still_waiting(first)
                await asyncio.gather(*(route.deliver(Envelope("a", "b", number)) for number in range(2)))
                received = await self._soon(asyncio.gather(first, second), "new mail must wake each waiting receiver")
        assert sorted(each.content for each in received) == [0, 1], "each envelope must go to one receiver"

    @check
    async def test_concurrent_senders_lose_nothing(self) -> None:
        async with self._service() as route:
            box = route.bind("b")
            await asyncio.gather(*(route.bind(f"a{number}", peer="b").send(number) for number in range(20)))
            received = [(await self._next(box, "concurrent senders lost mail")).content for _ in range(20)]
        assert sorted(received) == list(range(20)), "each envelope must arrive once"

    @check
    async def test_acknowledging_twice_removes_no_other_mail(self) -> None:
        async with self._service() as route:
            box = route.bind("b", peer="b")
            await box.send("one")
            await box.send("two")
            first = await self._next(box)
            await box.acknowledge(first)
            await box.acknowledge(first)
            second = await self._next(box, "a repeated acknowledge() removed other mail")
        assert second.content == "two", "acknowledged mail must not come again"

    @check
    async def test_only_unacknowledged_mail_comes_again_after_a_restart(self) -> None:
        skip_unless(self.durable, "durable is False")
        async with self._service() as route:
            box = route.bind("b", peer="b")
            for content in ("received", "acknowledged", "unread"):
                await box.send(content, chat_id="chat")
            received = await self._next(box)
            await box.acknowledge(await self._next(box))
        async with self._service() as route:
            box = route.bind("b", peer="b")
            await box.send("new")
            again = await self._next(box)
            assert again == received, "mail that was not acknowledged must come again after a restart, with its id"
            rest = [(await self._next(box, "unread mail did not survive a restart")).content for _ in range(2)]
        assert rest == ["unread", "new"], "acknowledged mail must not come again, and the rest must keep its order"

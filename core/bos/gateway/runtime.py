"""Takes messages for the actors, on one machine or as a node of a cluster."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from bos.config import Workspace
from bos.core import ApprovalRequest, ConfigError, Decision, clean_text, job_queue
from bos.core.cluster import cluster_of
from bos.gateway.actors import Actors
from bos.gateway.approvals import Approvals
from bos.gateway.cluster.node import Node
from bos.gateway.hub import Hub
from bos.gateway.local import LocalQueue
from bos.gateway.messages import Message, Mode, Refusal, Ticket
from bos.gateway.turns import Turns
from bos.sdk import BosApp, check_chat_id

DRAIN_SECONDS = 30


class Runtime:
    """One open app with its actors. A reload makes another, on the same hub."""

    def __init__(self, workspace: Workspace, hub: Hub, *, eager: bool = False) -> None:
        self.app = BosApp(workspace, approve=self._approve, eager=eager)
        self.hub = hub
        self.approvals = Approvals()
        self.accepting = False
        self.stopping = asyncio.Event()
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Builds everything, so that a mistake shows now. No message is taken before `start`."""
        async with contextlib.AsyncExitStack() as cleanup:
            await cleanup.enter_async_context(self.app)
            services, self.actors = self.app.services, Actors(self.app)
            services.ways_to_approve["http"] = "an answer to the approval that a message with `can_ask` opens"
            for actor in self.actors.values():
                spec, _ = await actor.agent.prepare()
                services.llm.resolve_model(spec.model)
            self.mail = await services.get("mail_route")
            self.cluster = await cluster_of(services)
            self._turns = Turns(self.app, self.actors, self.hub, self.mail)
            self._local = LocalQueue(self._turns, services.chat_store)
            self._queues: list[Node | LocalQueue] = [self._local]
            """The first takes all but private messages."""
            if self.cluster:
                self._queues.insert(0, node := Node(self._turns, services, self.cluster, await job_queue(services)))
                self.approvals = node.approvals
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._cleanup.aclose()

    def start(self) -> None:
        self._queues[0].start()
        self.accepting = True

    async def drain(self, seconds: float = DRAIN_SECONDS) -> None:
        """Finish what was accepted. What takes too long goes on after the next start, or on another node."""
        self.accepting = False
        self.stopping.set()
        await asyncio.gather(*(queue.drain(seconds) for queue in self._queues))

    def load(self) -> dict[str, int]:
        loads = [queue.load() for queue in self._queues]
        here = {"running_here": len(self._turns.running)} if self.cluster else {}
        return {key: sum(each[key] for each in loads) for key in loads[0]} | here

    async def is_cut_off(self) -> bool:
        """Whether this is a node whose database does not answer just now."""
        return isinstance(node := self._queues[0], Node) and await node.is_cut_off()

    def position_in(self, chat_id: str) -> tuple[int, str | None]:
        """The last frame before the chat's running turn, and that turn's id; or else the newest frame, and None."""
        return next(filter(None, (queue.position_in(chat_id) for queue in self._queues)), (self.hub.seq, None))

    async def submit(
        self,
        chat_id: str,
        text: str,
        *,
        actor: str | None = None,
        mode: Mode = "queue",
        attachments: Sequence[str] = (),
        metadata: Mapping[str, Any] | None = None,
        can_ask: bool = True,
        durable: bool = True,
        channel: str | None = None,
        message_id: str | None = None,
        mentions: bool = True,
        options: Mapping[str, Any] | None = None,
        private: bool = False,
    ) -> Ticket:
        """Accept a message, or raise. A mention wins over `actor`. If `durable`, it is on disk when this returns.

        A `message_id` that comes again gets the outcome of the first, unless that has failed. A `private` message is
        alone in a chat that nobody else knows: it is never durable, and other nodes do not hear of it.
        """
        if not self.accepting:
            raise Refusal(503, "The gateway is stopping. Try again in a moment.")
        try:
            check_chat_id(chat_id)
        except ConfigError as error:
            raise Refusal(400, str(error)) from None
        text, actor = clean_text(text), actor or self.actors.main
        addressee, text = self.actors.addressed(text, actor) if mentions else (self.actors.named(actor), text)
        addressee.require_running()
        message = Message(
            id=message_id or os.urandom(8).hex(),
            chat_id=clean_text(chat_id),
            actor=addressee.name,
            text=text,
            attachments=list(attachments),
            mode=mode,
            metadata=dict(metadata or {}),
            can_ask=can_ask,
            channel=channel,
        )
        ticket = Ticket(message, options=options or {})
        await (self._local if private else self._queues[0]).accept(ticket, durable and not private)
        return ticket

    async def cancel(self, chat_id: str) -> bool:
        """Stop the chat's turn and drop its waiting messages, for good. False if there was nothing."""
        return await self._local.cancel(chat_id) or (bool(self.cluster) and await self._queues[0].cancel(chat_id))

    async def withdraw(self, ticket: Ticket) -> None:
        """Cancel one message, whether it waits or runs. The others of its chat go on."""
        for queue in self._queues:
            await queue.withdraw(ticket)

    async def _approve(self, request: ApprovalRequest) -> Decision | None:
        turn = self._turns.running.get(request.turn.root.turn_id)
        return await self.approvals.ask(turn.publish, request) if turn and turn.message["can_ask"] else None

"""One gateway's part in a cluster: it takes messages for all, runs some, and follows the rest."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from bos.core import Job, JobQueue, Services, StoreError
from bos.core.cluster import Cluster
from bos.gateway.cluster.approvals import SharedApprovals
from bos.gateway.cluster.board import Board
from bos.gateway.cluster.jobs import KIND, job_id_of, jobs_of, open_jobs, outcome_of, payload_of
from bos.gateway.cluster.worker import Worker
from bos.gateway.messages import MAX_WAITING_IN_CHAT, Refusal, Ticket, interrupted, require_room, require_same_chat
from bos.gateway.turns import Turns, logging_failure

DEFAULT_MAX_TURNS = 100
_CHECK_SECONDS = 5
_PROBE_SECONDS = 1
_HANDED_OVER = "This node stopped, and another will answer. To get the answer, send it again with message_id {!r}."


class Node:
    def __init__(self, turns: Turns, services: Services, cluster: Cluster, queue: JobQueue) -> None:
        self._turns, self._services, self._cluster, self._queue = turns, services, cluster, queue
        self._awaited: set[asyncio.Future[Any]] = set()
        self._in_doubt, self._stopping = asyncio.Event(), asyncio.Event()
        self._board = board = Board(turns)
        self._worker = Worker(turns, services.chat_store, queue, board, self._tell)
        self.approvals = SharedApprovals(board, turns.hub, self._send)
        self._readers: dict[str, Callable[..., None]] = {
            "accepted": board.accepted,
            "started": board.started,
            "running": board.running,
            "frame": board.frame,
            "left": board.left,
            "ended": board.ended,
            "decided": self.approvals.decided,
            "roll_call": self._answer_roll_call,
        }

    def start(self) -> None:
        self._turns.hub.number_apart()
        self._serving = asyncio.create_task(_keep_trying("take messages from the queue", self._serve))
        self._following = [
            asyncio.create_task(_keep_trying("hear the other nodes", self._listen)),
            asyncio.create_task(_keep_trying("check the queue", self._check_now_and_then)),
        ]

    async def drain(self, seconds: float) -> None:
        """Finish the turns that run here, and see out the clients that wait here. The other nodes do the rest."""
        self._stopping.set()
        tickets = [ticket for each in self._board.tickets.values() for ticket in each]
        streamed = [each.outcome for each in tickets if self._turns.hub.has_listeners(f"message:{each.message['id']}")]
        pending = {self._serving, *self._awaited, *streamed}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                # If no turn runs anywhere, this was the last node, and nobody will answer those who wait.
                while pending := (await asyncio.wait(pending, timeout=1))[1]:
                    if self._serving.done() and not await self._queue_moves():
                        break
        for task in self._serving, *self._following:
            task.cancel()
            await asyncio.wait([task])
        for each in self._board.tickets.values():
            for ticket in each:
                frame = {"type": "error", "text": _HANDED_OVER.format(ticket.message["id"]), "status": 503}
                self._turns.end_streams(ticket.message, frame)
                ticket.settle(frame)
        self._board.tickets.clear()

    async def _queue_moves(self) -> bool:
        with logging_failure("check the queue"):
            for pause in 0, 0.5:  # twice, since there is a gap between two turns
                await asyncio.sleep(pause)
                if await self._queue.jobs(kinds=[KIND], states=["running"], limit=1):
                    return True
        return False

    def load(self) -> dict[str, int]:
        entries = [each for each in self._board.entries.values() if not each.steered_into]
        running = sum(each.seq is not None for each in entries)
        return {"running": running, "waiting": len(entries) - running}

    async def is_cut_off(self) -> bool:
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self._queue.job(KIND)  # no such job: any answer will do
        except (TimeoutError, StoreError):
            return True
        return False

    def position_in(self, chat_id: str) -> tuple[int, str] | None:
        entries = reversed(self._board.in_chat(chat_id).values())
        return next(((each.seq, each.message["id"]) for each in entries if each.seq is not None), None)

    async def accept(self, ticket: Ticket, durable: bool) -> None:
        """Every message is stored. One that need not be has a caller who waits for its outcome."""
        # One at a time, so that a chat's messages are counted, and stored in the order in which they came.
        async with self._services.lock((KIND, ticket.message["chat_id"])):
            try:
                await self._accept(ticket)
            except StoreError as error:
                raise Refusal(503, f"The message may not have been taken: {error}") from error
        if not durable:
            self._awaited.add(ticket.outcome)
            ticket.outcome.add_done_callback(self._awaited.discard)

    async def _accept(self, ticket: Ticket) -> None:
        board, payload = self._board, await payload_of(ticket, self._turns.secrets)
        message = payload["message"]
        if earlier := await jobs_of(self._queue, message["id"]):
            require_same_chat(message, earlier[-1].payload["message"])
            outcome = outcome_of(earlier[-1])
            if (outcome["type"] if outcome else board.endings.get(earlier[-1].id)) != "error":
                self._repeat(ticket, earlier[-1])
                return
        waiting = board.waiting_in(message["chat_id"])
        # The news of their end, such as after a cancel on another node, may be on its way.
        if len(waiting) >= MAX_WAITING_IN_CHAT and (oldest := await self._queue.job(waiting[0])) and oldest.ended_at:
            await self._check()
        require_room(message, len(board.waiting_in(message["chat_id"])), len(board.entries))
        if message["mode"] == "interrupt":
            await self.cancel(message["chat_id"])
        job_id = job_id_of(message["id"], len(earlier))
        board.tickets.setdefault(job_id, []).append(ticket)  # first, since another node may answer at once
        try:
            chat_id = message["chat_id"]
            await self._queue.enqueue(KIND, payload, job_id=job_id, lock=f"chat:{chat_id}", chat_id=chat_id)
        except BaseException:
            if job_id in board.tickets:
                board.tickets[job_id].remove(ticket)
                if not board.tickets[job_id]:
                    del board.tickets[job_id]
            raise
        self._tell("accepted", job=job_id, message=message)
        if job_id in board.endings and job_id in board.tickets:  # a repeat that raced with the first
            self._in_doubt.set()

    def _repeat(self, ticket: Ticket, job: Job) -> None:
        if outcome := outcome_of(job):
            self._turns.replay(ticket, outcome)
            return
        self._board.tickets.setdefault(job.id, []).append(ticket)
        self._board.accepted(job.id, job.payload["message"])
        if job.id in self._board.endings:
            self._in_doubt.set()

    async def cancel(self, chat_id: str) -> bool:
        # The newest first, or one that waits would start when the one before it is cancelled.
        jobs = [job for job in await open_jobs(self._queue) if job.payload["message"]["chat_id"] == chat_id]
        return await self._cancel([job.id for job in jobs])

    async def withdraw(self, ticket: Ticket) -> None:
        for job_id in [job for job, tickets in self._board.tickets.items() if ticket in tickets]:
            if not await self._cancel([job_id]) and job_id not in self._board.endings:
                job = await self._queue.job(job_id)
                if job and job.state == "cancelled":  # by `cancel_message`, which tells nobody
                    self._tell("ended", job=job_id, frame=interrupted())

    async def _cancel(self, jobs: list[str]) -> bool:
        cancelled = [job for job in jobs if job not in self._board.endings and await self._queue.cancel(job)]
        for job in reversed(cancelled):
            self._tell("ended", job=job, frame=interrupted())
        return bool(cancelled)

    async def _serve(self) -> None:
        limit = self._turns.limit or DEFAULT_MAX_TURNS
        await self._queue.serve(KIND, self._worker.handle, concurrency=limit, stopping=self._stopping)

    def _tell(self, kind: str, **fields: Any) -> None:
        """To every node, this one too."""
        self._readers[kind](**fields)
        self._send(kind, **fields)

    def _send(self, kind: str, **fields: Any) -> None:
        self._cluster.broadcast({"gateway": 1, "kind": kind, "fields": fields})

    async def _listen(self) -> None:
        async for news in self._cluster.news():
            if news is None:
                self._catch_up()
            elif isinstance(news, dict) and news.get("gateway") == 1:
                self._readers[news["kind"]](**news["fields"])

    def _catch_up(self) -> None:
        self._turns.hub.forget()
        self._in_doubt.set()
        self._send("roll_call")

    def _answer_roll_call(self) -> None:
        for job in self._worker.jobs.values():
            message = job.payload["message"]
            approvals = [each for each in self.approvals.pending() if each["message_id"] == message["id"]]
            self._send("running", job=job.id, attempt=job.attempts, message=message, approvals=approvals)

    async def _check_now_and_then(self) -> None:
        """A node may die before it tells of a message, or of its end. With nothing unanswered, this sleeps."""
        while True:
            if not (self._board.entries or self._board.tickets):
                await _either(self._in_doubt, self._board.has_entries)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._in_doubt.wait()
            self._in_doubt.clear()
            await self._check()

    async def _check(self) -> None:
        board = self._board
        known = dict.fromkeys([*board.entries, *board.tickets])
        for job in reversed(await open_jobs(self._queue)):
            known.pop(job.id, None)
            board.accepted(job.id, job.payload["message"])
        for job_id in known:
            if job_id in board.entries or job_id in board.tickets:
                found = await self._queue.job(job_id)
                # One with only a ticket may be on its way into the queue.
                outcome = outcome_of(found) if found else interrupted() if job_id in board.entries else None
                if outcome:
                    board.ended(job_id, outcome)


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in waits:
            each.cancel()


async def _keep_trying(action: str, work: Callable[[], Awaitable[None]]) -> None:
    """Until it returns."""
    while True:
        with logging_failure(action):
            return await work()
        await asyncio.sleep(1)

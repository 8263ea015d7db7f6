"""Runs the turns of the messages that the job queue gives to this node."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from bos.core import ChatStore, Job, JobQueue, StoreError
from bos.core.agent.prompts import Prompt
from bos.gateway.cluster.board import Board
from bos.gateway.cluster.jobs import Payload, jobs_of, outcome_of
from bos.gateway.hub import Frame
from bos.gateway.messages import Message, may_steer
from bos.gateway.turns import Turn, Turns, addressed

logger = logging.getLogger(__name__)

_PAUSES = (0.5, 2, 8, 30)


class Worker:
    def __init__(
        self, turns: Turns, store: ChatStore, queue: JobQueue, board: Board, tell: Callable[..., None]
    ) -> None:
        self._turns, self._store, self._queue, self._board, self._tell = turns, store, queue, board, tell
        self.jobs: dict[str, Job] = {}
        """Those under way."""

    async def handle(self, job: Job) -> Frame:
        message = job.payload["message"]
        try:
            frame = await self._through_outages(job)
        except asyncio.CancelledError:
            # If it was cancelled for good, whoever did that tells of its end.
            self._tell("left", job=job.id, attempt=job.attempts)
            raise
        finally:
            if self.jobs.get(job.id) is job:
                del self.jobs[job.id]
        frame = frame if "message_id" in frame else addressed(message, frame)
        stored = (
            {**frame, "text": self._turns.secrets.redact(text)} if isinstance(text := frame["text"], str) else {**frame}
        )
        self._tell("ended", job=job.id, frame=frame)
        return stored

    async def _through_outages(self, job: Job) -> Frame:
        """The store is across a network. When it fails, the turn goes on later from its last stored step."""
        for pause in _PAUSES:
            try:
                return await self._answer(job, (StoreError,))
            except StoreError as error:
                logger.warning("A turn waits %s s for storage: %s", pause, self._turns.secrets.redact(str(error)))
                await asyncio.sleep(pause)
        return await self._answer(job, ())

    async def _answer(self, job: Job, passing: tuple[type[Exception], ...]) -> Frame:
        payload: Payload = job.payload
        job_id, message = job.id, payload["message"]
        if message["mode"] == "steer" and (shared := await self._outcome_of_steered_turn(message)):
            return shared
        await self._board.hear_out_those_before(job_id, message["chat_id"])
        self.jobs[job_id] = job
        self._tell("started", job=job_id, attempt=job.attempts, message=message)
        publish, steering = partial(self._publish, job_id, message), partial(self._steer, job_id, message)
        frame = await self._turns.run(Turn(message, payload["options"], publish, steering, payload["prompt"]), passing)
        await self._turns.send_to_channel(message, frame)
        return frame

    def _publish(self, job_id: str, message: Message, frame: Frame) -> None:
        self._tell("frame", job=job_id, frame=addressed(message, frame))

    def _steer(self, job_id: str, first: Message) -> list[tuple[str, Prompt]]:
        """Their own jobs stay in the queue, in case this turn never stores them."""
        taken = {
            job: entry.message
            for job, entry in self._board.in_chat(first["chat_id"]).items()
            if job != job_id and entry.seq is None and not entry.steered_into and may_steer(entry.message, first)
        }
        for job, message in taken.items():
            self._publish(job, message, {"type": "steered", "into": first["id"]})
        return [(message["id"], message["text"]) for message in taken.values()]

    async def _outcome_of_steered_turn(self, message: Message) -> Frame | None:
        for record in await self._store.read(message["chat_id"]):
            if record["metadata"].get("steers") == message["id"] and record["turn_id"]:
                jobs = await jobs_of(self._queue, record["turn_id"])
                return outcome_of(jobs[-1]) if jobs else None
        return None

"""The contract of `ep_job_runner`."""

import asyncio
from typing import Any

from bos.core import BosError
from bos.testing.contracts.base import AWKWARD_JSON, Contract, check, is_still_waiting, raising, running


class JobRunnerContract(Contract):
    """Tests that any `ep_job_runner` must pass."""

    point = "ep_job_runner"

    @check
    async def test_each_job_runs_once_with_its_payload_in_the_handler_of_its_kind(self) -> None:
        payloads = [AWKWARD_JSON, None, 0, "same", "same", *range(1, 16)]
        seen: dict[str, list[Any]] = {"a": [], "b": []}
        async with self._service() as runner:
            for kind in seen:
                runner.register(kind, _recording(seen[kind]))
            ids = [await runner.submit("a", payload) for payload in payloads] + [await runner.submit("b")]
            await self._soon(runner.drain(), "drain() must return once the jobs have ended")
            assert sorted(map(repr, seen["a"])) == sorted(map(repr, payloads)), "each job must have run once by drain()"
        assert seen["b"] == [None], "a job must go to the handler of its kind, with None for no payload"
        assert all(isinstance(each, str) and each for each in ids), "submit() must return the job's id as a string"
        assert len(set(ids)) == len(ids), "each job must get an id of its own"

    @check
    async def test_submit_returns_at_once_and_drain_waits(self) -> None:
        started, release = asyncio.Event(), asyncio.Event()

        async def work(payload: Any) -> None:
            started.set()
            await release.wait()

        async with self._service() as runner:
            await self._soon(runner.drain(), "drain() must return at once when there are no jobs")
            runner.register("work", work)
            try:
                await self._soon(runner.submit("work"), "submit() must not wait for the job")
                await self._soon(started.wait(), "a job must start without drain()")
                async with running(runner.drain()) as drain:
                    assert await is_still_waiting(drain), "drain() must wait for a running job"
                    release.set()
                    await self._soon(drain, "drain() must return once the jobs have ended")
            finally:
                release.set()

    @check
    async def test_drain_waits_for_the_jobs_of_jobs(self) -> None:
        done: list[int] = []

        async def work(number: int) -> None:
            await asyncio.sleep(0.01)
            if number:
                await runner.submit("work", number - 1)
            done.append(number)

        async with self._service() as runner:
            runner.register("work", work)
            await runner.submit("work", 3)
            await self._soon(runner.drain(), "a job must be able to submit another")
            assert sorted(done) == [0, 1, 2, 3], "drain() must also wait for jobs that are submitted meanwhile"

    @check
    async def test_a_failure_costs_that_job_alone(self) -> None:
        async def fail(payload: Any) -> None:
            raise RuntimeError("This job fails on purpose. Its error must be logged, and must not be raised.")

        seen: list[int] = []
        async with self._service() as runner:
            runner.register("fail", fail)
            runner.register("work", _recording(seen))
            for number in range(10):
                await runner.submit("fail")
                await runner.submit("work", number)
            await self._soon(runner.drain(), "drain() must return after a job has failed")
        assert sorted(seen) == list(range(10)), "a job that fails must not stop the others"

    @check
    async def test_an_unknown_kind_is_refused(self) -> None:
        async with self._service() as runner:
            with raising(BosError, "submit() of a kind that has no handler must raise a BosError"):
                await runner.submit("unregistered")

    @check
    async def test_closing_the_app_loses_no_job(self) -> None:
        seen: list[str] = []
        async with self._service() as runner:
            runner.register("work", _recording(seen, seconds=0.05))
            await runner.submit("work", "last")
        if not (finished := list(seen)):  # a durable runner may leave it to the next start
            async with self._service() as runner:
                runner.register("work", _recording(finished))
                await self._soon(runner.drain(), "drain() must return after a restart")
        assert finished == ["last"], "aclose() must finish the submitted jobs, or keep them for the next start"


def _recording(seen: list[Any], seconds: float = 0.001) -> Any:
    async def handler(payload: Any) -> None:
        await asyncio.sleep(seconds)
        seen.append(payload)

    return handler

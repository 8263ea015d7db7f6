"""The gateway's part: a job for each new capture and variant. A turn queues nothing, as that costs more than it may."""

import asyncio
import contextlib

from bos.core import BosError, ConfigError, Job, Services, job_queue, run_in_thread
from bos.exts.evaluation.shadow.options import mistakes, options_of, variant_named
from bos.exts.evaluation.shadow.storage import Store, id_in

LOOK_SECONDS = 5.0


async def _kind(store: Store) -> str:
    """Gateways may share a queue. A kind for each folder of captures keeps a replay where its capture is."""
    return f"shadow_replay:{await run_in_thread(store.identity)}"


async def queue_replays(services: Services, stopping: asyncio.Event) -> None:
    store, options, queue = Store(services), options_of(services), await job_queue(services)
    kind, configured, seen = await _kind(store), {each["name"] for each in options.variants}, set[str]()
    while not stopping.is_set():
        await run_in_thread(store.sweep, options.retention_days)
        names = set(await run_in_thread(store.names))
        seen &= names
        for name in sorted(names - seen):
            if capture := await run_in_thread(store.read, name):
                done = {card["variant"]["name"] for card in await store.scorecards(id_in(name))}
                for variant in sorted(configured.intersection(capture["variants"]) - done):
                    payload = {"capture": name, "variant": variant}
                    await queue.enqueue(kind, payload, job_id=f"shadow.{capture['id']}.{variant}")
                seen.add(name)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), LOOK_SECONDS)


async def serve_replays(services: Services, stopping: asyncio.Event) -> None:
    async def run(job: Job) -> str:
        from bos.exts.evaluation.shadow.replaying import replay

        if found := list(mistakes(services)):
            raise ConfigError(*found)
        card = await replay(services, job.payload["capture"], variant_named(services, job.payload["variant"]))
        if card and card["status"] == "failed":
            # Not the reason, which may quote the chat: a job outlasts the chat's deletion.
            raise BosError(f"The replay failed. See: boscli eval shadow show {card['capture_id']}")
        return card["status"] if card else "nothing to do"

    queue = await job_queue(services)
    await queue.serve(await _kind(Store(services)), run, concurrency=1, stopping=stopping)

"""The gateway's part: a job for each new capture and variant. A turn queues nothing, as that costs more than it may."""

import asyncio
import contextlib
import time

from bos.core import BosError, Job, Services, check_format, job_queue, run_in_thread
from bos.exts.evaluation.shadow.captures import id_in
from bos.exts.evaluation.shadow.formats import VERSION
from bos.exts.evaluation.shadow.options import options_of, require_sound, variant_named
from bos.exts.evaluation.shadow.storage import Store

LOOK_SECONDS = 5.0
_LATE_SECONDS = 60


async def _kind(store: Store) -> str:
    """Gateways may share a queue. A kind for each folder of captures keeps a replay where its capture is."""
    return f"shadow_replay:{await run_in_thread(store.identity)}"


async def queue_replays(services: Services, stopping: asyncio.Event) -> None:
    store, options, queue = Store(services), options_of(services), await job_queue(services)
    kind, configured, seen = await _kind(store), {each["name"] for each in options.variants}, set[str]()
    since = 0.0

    def look() -> tuple[dict[str, set[str]], set[str]]:
        """The variants that each new capture is for, and the ids of the captures that have scorecards."""
        nonlocal since
        store.sweep(options.retention_days)
        now = time.time()
        seen.intersection_update(names := store.names(since=since) if configured else [])
        since = now - _LATE_SECONDS
        new = ((name, store.read(name)) for name in reversed(names) if name not in seen)
        wanted = {name: configured.intersection(capture["variants"]) for name, capture in new if capture}
        return wanted, store.ids_with_scorecards() if wanted else set()

    while not stopping.is_set():
        wanted, scored = await run_in_thread(look)
        for name, variants in wanted.items():
            cards = await store.scorecards(id_in(name)) if id_in(name) in scored else []
            for variant in sorted(variants - {card["variant"]["name"] for card in cards}):
                if stopping.is_set():
                    return
                await queue.enqueue(
                    kind, {"v": VERSION, "capture": name, "variant": variant}, job_id=f"shadow.{id_in(name)}.{variant}"
                )
        seen.update(wanted)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), LOOK_SECONDS)


async def serve_replays(services: Services, stopping: asyncio.Event) -> None:
    async def run(job: Job) -> str:
        from bos.exts.evaluation.shadow.replaying import replay

        require_sound(services)
        check_format(job.payload, f"The job {job.id}", VERSION)
        card = await replay(services, job.payload["capture"], variant_named(services, job.payload["variant"]))
        if card and card["status"] == "failed":
            # Not the reason, which may quote the chat: a job outlasts the chat's deletion.
            raise BosError(f"The replay failed. See: boscli eval shadow show {card['capture_id']}")
        return card["status"] if card else "nothing to do"

    queue = await job_queue(services)
    await queue.serve(await _kind(Store(services)), run, concurrency=1, stopping=stopping)

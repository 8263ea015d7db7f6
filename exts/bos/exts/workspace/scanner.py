"""An app's walks of its workspace: within a time budget, and shared by the turns that wait at the same time."""

import asyncio
import os
import time
from contextlib import nullcontext

from bos.core import Services
from bos.exts.tools.contract import policy_for
from bos.exts.workspace.listing import Listing
from bos.exts.workspace.storage import Snapshots
from bos.exts.workspace.walk import walk

_BUDGET_SECONDS = 0.05
# A slow disk or a busy machine gets longer for this many entries, so that a small project is always seen whole.
_ASSURED_ENTRIES, _LONGEST_SECONDS = 2500, 1.0
_SLICE_SECONDS = 0.005


class Scanner:
    def __init__(self, services: Services) -> None:
        self.policy = policy_for(services)
        self.snapshots = Snapshots(services)
        self._walk_ended: asyncio.Event | None = None
        self._latest: Listing | None = None
        self._started = 0.0

    @property
    def age(self) -> float:
        """Of the last listing, in seconds."""
        return time.monotonic() - self._started

    async def listing(self, max_age: float = 0) -> Listing:
        """From a walk that began at most `max_age` seconds before this call."""
        oldest = time.monotonic() - max_age
        while self._latest is None or self._started < oldest:
            if self._walk_ended:  # not a lock, which would let those who wait go on only one at a time
                await self._walk_ended.wait()
                continue
            self._walk_ended = ended = asyncio.Event()
            try:
                await asyncio.sleep(0)  # lets other turns that are ready join this walk
                started, found = time.monotonic(), await self._walk()
                # An equal listing is kept, with its encoding.
                self._latest, self._started = self._latest if self._latest == found else found, started
            finally:
                self._walk_ended = None
                ended.set()
        return self._latest

    async def _walk(self) -> Listing:
        """In slices on the event loop: beside a busy loop, a thread would wait for the interpreter at every file."""
        root, began = os.path.join(self.policy.workspace, ""), time.time_ns()
        files: dict[str, int] = {}
        spent, resumed = 0.0, time.monotonic()
        for entries in walk(self.policy, files):
            running = time.monotonic() - resumed
            if spent + running > (_BUDGET_SECONDS if entries > _ASSURED_ENTRIES else _LONGEST_SECONDS):
                return Listing(root, files, cut_at=began)
            if running > _SLICE_SECONDS:
                await asyncio.sleep(0)
                spent, resumed = spent + running, time.monotonic()
        return Listing(root, files)


async def scanner_of(services: Services) -> Scanner:
    return await services.resource(Scanner, lambda: nullcontext(Scanner(services)))

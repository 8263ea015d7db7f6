"""The part of a gateway that a reload replaces."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable

from starlette.routing import Route

from bos.config.runtime import gateway_settings
from bos.core import ExtensionError, Services, describe_exception
from bos.gateway.access import find_or_make_key
from bos.gateway.api import ENDPOINTS
from bos.gateway.channels import RunningChannel
from bos.gateway.endpoints import Endpoint
from bos.gateway.runtime import Runtime


class Generation:
    """All that is built from one reading of the configuration."""

    def __init__(self, runtime: Runtime) -> None:
        app = runtime.app
        table = app.config.get("runtime", {})
        self.runtime = runtime
        self.key = find_or_make_key(app)
        settings = gateway_settings(app.config)
        self.host_names = {name.lower() for name in (settings["host"], *settings.get("allowed_hosts", ()))}
        self.channels = [RunningChannel(runtime, at, each) for at, each in enumerate(table.get("channels", ()))]
        self.endpoints = _endpoints(app.services)
        hook = app.registry.hook("bos_gateway_tasks")
        self._work = [each for result in (hook(runtime=runtime) if hook else ()) for each in result]
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self.runtime.start()
        self._tasks = [asyncio.create_task(channel.supervise()) for channel in self.channels]
        self._tasks += [asyncio.create_task(self._keep_running(work)) for work in self._work]

    async def _keep_running(self, work: Callable[[], Awaitable[object]]) -> None:
        """Until it returns."""
        registry = self.runtime.app.registry
        for failures in itertools.count():
            try:
                with registry.active():
                    await work()
                return
            except (Exception, SystemExit) as error:  # noqa: BLE001 - someone else's code
                registry.warn(f"A background task failed, and will start again: {describe_exception(error)}")
            await asyncio.sleep(min(2**failures, 60))

    async def stop(self, seconds: float) -> None:
        try:
            await self.runtime.drain(seconds)  # channels stay up meanwhile, to show the last answers
            if self.channels:
                await asyncio.sleep(0.2)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=5)
            await self.runtime.__aexit__()


def _endpoints(services: Services) -> list[Endpoint]:
    hook = services.registry.hook("bos_gateway_routes")
    endpoints = [*ENDPOINTS, *(each for result in (hook(services=services) if hook else ()) for each in result)]
    taken = set()
    for each in endpoints:
        if not isinstance(each, Endpoint):
            raise ExtensionError(f"bos_gateway_routes gave a {type(each).__name__}. Give a list of Endpoint.")
        if (each.method, each.path) in taken:
            raise ExtensionError(f"Two routes claim {each.method} {each.path}. Disable the extension of one.")
        taken.add((each.method, each.path))
        try:  # now, since a reload makes its router only once the old generation has stopped
            Route(each.path, each.handler, methods=[each.method])
        except (AssertionError, AttributeError, ValueError) as error:
            raise ExtensionError(f"The route {each.method} {each.path} is not valid: {error}. Fix it.") from None
    return endpoints

"""Apps on one PostgreSQL database, and a line to it that a test can make faulty."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from bos.testing import IsolatedApp

SERVICES = "bos.exts.postgres.services"


class Nodes(AsyncExitStack):
    """Calling it opens another app and gives its service. What it starts ends with it."""

    def __init__(self, kind, name, dsn):
        super().__init__()
        self._kind, self._name, self._dsn = kind, name, dsn

    async def __call__(self, **settings):
        table = {self._name: {"dsn": self._dsn, "takeover_seconds": 0.5, **settings}}
        config = {"harness": {self._kind: self._name}, "exts": {f"ep_{self._kind}": table}}
        app = await self.enter_async_context(IsolatedApp(SERVICES, config=config))
        return await app.services.get(self._kind)

    def start(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.push_async_callback(asyncio.wait, [task])
        self.callback(task.cancel)
        return task

    async def line(self, server):
        return await self.enter_async_context(Line().to(server.port, self._dsn))


class Line:
    """A TCP relay. Use `dsn` in place of the server's."""

    def __init__(self):
        self.passing = asyncio.Event()
        """While it is clear, both ends hear nothing."""
        self.passing.set()
        self.lose_answer = None
        """Bytes. The connection that carries the next answer with them breaks, after the server has committed."""

    @asynccontextmanager
    async def to(self, port, dsn):
        relays = []

        async def copy(reader, writer, is_answer):
            with suppress(OSError):
                while True:
                    data = await reader.read(65536)
                    await self.passing.wait()
                    if is_answer and self.lose_answer and self.lose_answer in data:
                        self.lose_answer = None
                        break
                    if not data:
                        break
                    writer.write(data)
            writer.close()

        async def relay(reader, writer):
            relays.append(asyncio.current_task())
            try:
                answers, requests = await asyncio.open_connection("127.0.0.1", port)
            except ConnectionError:  # the server is restarting
                writer.close()
                return
            await asyncio.gather(copy(reader, requests, False), copy(answers, writer, True))

        async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
            self.dsn = dsn.replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/")
            try:
                yield self
            finally:
                self.passing.set()
                await asyncio.gather(*relays)


async def soon(awaitable):
    async with asyncio.timeout(15):
        return await awaitable

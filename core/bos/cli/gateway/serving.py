"""A gateway's life in this process: start, serve, reload, drain."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable

from bos import posix
from bos.cli.event_loop import run
from bos.cli.gateway import listening
from bos.cli.gateway.control import Started
from bos.cli.gateway.state import Options, State, changing, published, running
from bos.config.checking import Checker
from bos.config.runtime import key_variable
from bos.config.variables import envfiles
from bos.core import describe_exception, printable
from bos.gateway import Gateway

logger = logging.getLogger("bos.gateway")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def serve(options: Options, on_start: Callable[[Started], None]) -> None:
    """Returns after a signal; or at once, if a gateway is running already."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name == logger.name)
    logging.basicConfig(handlers=[handler])
    logger.setLevel(logging.INFO)
    posix.allow_open_files(65536)
    bos_dir = options.load().bos_dir
    with contextlib.ExitStack() as turn:
        turn.enter_context(changing(bos_dir))
        if state := running(bos_dir):
            on_start(Started(state, False, []))
        else:
            run(_serve(options, turn, on_start))


async def _serve(options: Options, turn: contextlib.ExitStack, on_start: Callable[[Started], None]) -> None:
    gateway = Gateway(options.load, reloadable=options.reload)
    async with contextlib.AsyncExitStack() as connections, contextlib.AsyncExitStack() as actors:
        # Mail is answered from the moment that the gateway opens, so a port in use must show before that.
        config = Checker("config").valid_part({"runtime": options.load().config.get("runtime", {})}, "Config")
        host, port = address = listening.configured_address(config, options.port)
        listener = connections.enter_context(listening.listen(host, port))
        await actors.enter_async_context(gateway)
        app, port = gateway.current.app, listener.getsockname()[1]
        state = State(
            pid=os.getpid(),
            port=port,
            host=host,
            url=listening.url_of(host, port),
            workspace_dir=str(app.workspace.workspace_dir),
            key_variable=key_variable(app.config),
            envfiles=list(map(str, envfiles(app.workspace))),
            options=options,
        )
        stopping = _stop_signal()
        connections.enter_context(published(app.workspace, state))
        await connections.enter_async_context(listening.http_server(gateway, listener))
        warnings = gateway.status()["warnings"]
        if not listening.is_loopback(listener):
            warnings.append(
                f"{host} is not loopback, and traffic is not encrypted, the key included. Put TLS in front."
            )
            logger.warning("%s", warnings[-1])
        logger.info("Serving at %s (pid %d), working in %s.", state.url, state.pid, state.workspace_dir)

        def announce() -> None:
            turn.close()
            on_start(Started(state, True, warnings))

        if options.reload:
            from bos.cli.gateway.watching import changes

            async for _ in changes(gateway, stopping, announce):
                await _reload(gateway, options, address)
        else:
            announce()
            await stopping.wait()
        turn.enter_context(changing(app.workspace.bos_dir))
        logger.info("Stopping. Accepted messages get up to %d s.", gateway.drain_seconds)
    logger.info("Stopped.")


def _stop_signal() -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop() -> None:
        stopping.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait

    for number in signal.SIGINT, signal.SIGTERM:
        posix.on_signal(loop, number, stop)
    return stopping


async def _reload(gateway: Gateway, options: Options, address: tuple[str, int]) -> None:
    try:
        await gateway.reload()
    except Exception as error:  # noqa: BLE001 - no edit may end the gateway
        logger.error("The reload failed, so nothing has changed: %s", describe_exception(error))
        return
    logger.info("Reloaded.")
    if listening.configured_address(gateway.current.app.config, options.port) != address:
        logger.warning("The new host or port needs a restart. Run: boscli gateway restart")


def check_before_restart(old: State, options: Options) -> None:
    """Raises what the next start would."""
    logging.basicConfig(handlers=[logging.NullHandler()])  # the start itself reports the warnings
    with contextlib.chdir(options.cwd):
        host, port = listening.configured_address(run(Gateway(options.load).check()), options.port)
    listening.listen(host, 0 if port == old.port else port).close()

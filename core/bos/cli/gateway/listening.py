"""The gateway's socket, and the HTTP server on it."""

import contextlib
import errno
import ipaddress
import socket
from collections.abc import AsyncIterator, Mapping
from typing import Any

import uvicorn

from bos.config.runtime import gateway_settings
from bos.core import BosError
from bos.gateway import Gateway
from bos.gateway.endpoints import MAX_BODY_BYTES

_BACKLOG = 4096


def configured_address(config: Mapping[str, Any], port: int | None) -> tuple[str, int]:
    table = gateway_settings(config)
    return table["host"], table["port"] if port is None else port


def listen(host: str, port: int) -> socket.socket:
    try:
        # IPv4 first: that is where most clients look for `localhost`.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda a: a[0])
        listener = socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise BosError(
                f"Port {port} on {host} is in use. Choose another with --port; 0 takes a free one."
            ) from None
        raise BosError(f"Cannot listen on {host}, port {port}: {error}. Check [runtime.gateway].") from None
    # asyncio turns off Nagle's delay only for sockets that name their protocol.
    return socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, listener.detach())


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(host: str, port: int) -> str:
    """For a client on this machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def http_server(gateway: Gateway, listener: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        gateway,
        http="httptools",
        ws="websockets-sansio",
        ws_max_size=MAX_BODY_BYTES + 2**16,  # so that a frame just too large gets a 413, and keeps its connection
        lifespan="off",
        proxy_headers=False,
        access_log=False,
        log_config=None,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=2,
    )
    config.load()
    # Not `serve()`, whose main loop wakes ten times a second.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        await server.shutdown()

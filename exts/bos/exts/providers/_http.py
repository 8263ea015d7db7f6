"""The providers' HTTP client, on libcurl, which imports in a few ms and needs no thread beside the loop."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator

import pycurl

from bos.core import BosError, ConfigError, ProviderError, Services, curl_options
from bos.exts.providers._endpoint import Address, Endpoint
from bos.exts.providers._failures import excerpt, refusal, retry_after

MAX_REPLY_BYTES = 128 * 2**20  # a token costs about 300 bytes on the wire
_MAX_ERROR_BYTES = 64 * 2**10
_MAX_IDLE = 256
_DRAIN_SECONDS = 0.1
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+: [\t -~]*", re.ASCII)  # libcurl would send a line break as it is


class Body:
    """A response as it arrives."""

    transfer: asyncio.Future[pycurl.Curl]

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._chunks: list[bytes] = []
        self._size = 0
        self._arrival: asyncio.Future[None] | None = None
        self._failure: BosError | None = None
        self.header_lines: list[bytes] = []
        self._ended = False

    async def wait(self) -> None:
        if not (self._chunks or self._ended):
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival

    async def read(self) -> bytes | None:
        """All that has arrived since the last read, or None at the end."""
        await self.wait()
        if self._chunks:
            chunks, self._chunks = self._chunks, []
            return b"".join(chunks)
        if self._failure:
            raise self._failure
        return None

    async def drain(self) -> None:
        """Only a body that was read to its end leaves its connection fit for the next request."""
        if not self.transfer.done():
            await asyncio.sleep(0)  # the end mostly comes with the last event, and is told a moment later
        if not self.transfer.done():
            await asyncio.wait([self.transfer], timeout=_DRAIN_SECONDS)

    def header(self, name: str) -> str | None:
        fields = (line.decode("latin-1").partition(":") for line in reversed(self.header_lines))
        return next((value.strip() for key, _, value in fields if key.lower() == name), None)

    def receive(self, chunk: bytes) -> int:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            return 0  # ends the transfer
        if not self._chunks:
            self._wake()
        self._chunks.append(chunk)
        return len(chunk)

    def end(self, transfer: asyncio.Future[pycurl.Curl]) -> None:
        endpoint, self._ended = self._endpoint, True
        error = None if transfer.cancelled() else transfer.exception()
        if self._size > MAX_REPLY_BYTES:
            self._failure = ProviderError(
                f"The reply from {endpoint.address.origin} is larger than {MAX_REPLY_BYTES // 2**20} MiB. "
                f"Set max_output_tokens in {endpoint.table('max_output_tokens')}."
            )
        elif error:
            self._failure = _broken(endpoint, *error.args)
        self._wake()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)


class _Handle(pycurl.Curl):
    target: tuple[str, dict[str, str]] | None = None
    """Its URL and headers, which most requests share with the one before."""

    def aim(self, endpoint: Endpoint, path: str, headers: dict[str, str]) -> None:
        if self.target != (target := (url := endpoint.url(path), headers)):
            lines = [f"{name}: {value}" for name, value in headers.items()]
            if not (url.isprintable() and all(map(_HEADER.fullmatch, lines))):
                raise _invalid(endpoint)
            self.setopt(pycurl.URL, url.encode())
            self.setopt(pycurl.HTTPHEADER, [*lines, "Expect:"])  # else a large request first waits for leave to be sent
            self.target = target


class _Client(contextlib.AbstractAsyncContextManager["_Client"]):
    """The connections to one origin, set up from the app's environment rather than the process's."""

    def __init__(self, services: Services, address: Address) -> None:
        self._options = curl_options(services.env, address.scheme, address.host)
        self.transfers = pycurl.AsyncCurlMulti()
        self.transfers.setopt(pycurl.M_MAXCONNECTS, _MAX_IDLE)
        self._idle: list[_Handle] = []

    def take_handle(self) -> _Handle:
        if self._idle:
            return self._idle.pop()
        handle = _Handle()
        for option, value in self._options.items():
            handle.setopt(option, value)
        return handle

    def give_back(self, handle: _Handle) -> None:
        if len(self._idle) < _MAX_IDLE:
            # An idle handle must not keep a long chat's request alive.
            handle.setopt(pycurl.POSTFIELDS, b"")
            self._idle.append(handle)

    async def __aexit__(self, *exc_info: object) -> None:
        await self.transfers.aclose()


@contextlib.asynccontextmanager
async def send(
    services: Services, endpoint: Endpoint, path: str, headers: dict[str, str], content: bytes | None
) -> AsyncIterator[Body]:
    """POST `content`, or GET if there is none. Leaving the block before the end of the body closes the connection."""
    address = endpoint.address
    client = await services.resource((_Client, address.origin), lambda: _Client(services, address))
    handle, body = client.take_handle(), Body(endpoint)
    handle.aim(endpoint, path, dict(headers))
    if content is None:
        handle.setopt(pycurl.HTTPGET, True)
    else:
        handle.setopt(pycurl.POSTFIELDS, content)
    handle.setopt(pycurl.HEADERFUNCTION, body.header_lines.append)
    handle.setopt(pycurl.WRITEFUNCTION, body.receive)
    transfer = body.transfer = client.transfers.add_handle(handle)
    transfer.add_done_callback(body.end)
    try:
        await body.wait()
        if (status := handle.getinfo(pycurl.RESPONSE_CODE)) >= 300:
            raise refusal(endpoint, status, await _start_of(body), retry_after(body.header))
        yield body
    finally:
        if not transfer.cancel():
            # Not at once: pycurl's callback on this transfer may be yet to run, and would end the handle's next one.
            transfer.add_done_callback(lambda _: client.give_back(handle))


async def _start_of(body: Body) -> bytes:
    start = bytearray()
    with contextlib.suppress(ProviderError):  # the status says more than a failure to read its explanation
        while len(start) < _MAX_ERROR_BYTES and (chunk := await body.read()) is not None:
            start += chunk
    return bytes(start[:_MAX_ERROR_BYTES])


def _invalid(endpoint: Endpoint) -> ConfigError:
    return ConfigError(
        f"The base URL or a header for {endpoint.vendor.name} is not valid HTTP. {endpoint.url_advice} "
        f"Check extra_headers in {endpoint.table('extra_headers')}."
    )


def _broken(endpoint: Endpoint, code: int, message: str) -> BosError:
    if code == pycurl.E_URL_MALFORMAT:
        return _invalid(endpoint)
    if code == pycurl.E_SSL_CACERT_BADFILE:
        return ConfigError("The CA certificates cannot be read. Set SSL_CERT_FILE to a PEM file.")
    if "Unsupported proxy" in message:  # libcurl's message holds the URL, password included
        variables = f"{endpoint.address.scheme.upper()}_PROXY or ALL_PROXY"
        return ConfigError(f"The proxy in {variables} is not a URL. Use the form http://host:port.")
    untrusted = code == pycurl.E_PEER_FAILED_VERIFICATION
    if untrusted:
        advice = "To trust a private authority, set SSL_CERT_FILE to its certificate."
    elif endpoint.is_custom or endpoint.address.scheme == "http":
        advice = f"Is the server running? {endpoint.url_advice}"
    else:
        advice = "Check the network and the proxy variables."
    cause = excerpt(message, endpoint.secrets)
    return ProviderError(
        f"The connection to {endpoint.address.origin} failed: {cause} {advice}", retryable=not untrusted
    )

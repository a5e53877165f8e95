"""The one HTTP listener that channels share."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from loopfuse.core import faults
from loopfuse.sdk.channel import AccountError, HttpHandler, HttpRequest

log = logging.getLogger("loopfuse.listener")

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 30.0


async def read_body(request: web.BaseRequest, most_bytes: int) -> bytes:
    """Raises the `web.HTTPException` that says why the body was refused."""
    content = request.content
    try:
        # Most bodies arrive with their headers, and setting a timer would cost more than reading them.
        body = content.read_nowait() if content.is_eof() else await _await_body(request, most_bytes)
    except TimeoutError:
        raise web.HTTPRequestTimeout(text="request body timeout") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise web.HTTPBadRequest(text="the request's body is cut short or badly framed") from None
    if len(body) > most_bytes:
        raise _too_large(most_bytes, len(body))
    return body


async def _await_body(request: web.BaseRequest, most_bytes: int) -> bytes:
    if (announced := request.content_length or 0) > most_bytes:
        raise _too_large(most_bytes, announced)
    # aiohttp answers this only in `web.Application`, and curl and .NET wait for it.
    if request.version == HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async with asyncio.timeout(BODY_SECONDS):
        while len(body) <= most_bytes and (chunk := await request.content.readany()):
            body += chunk
    return bytes(body)


def _too_large(most_bytes: int, size: int) -> web.HTTPException:
    return web.HTTPRequestEntityTooLarge(most_bytes, size, text="payload too large")


def _normal(path: str) -> str:
    return "/" + path.strip("/")


class Listener:
    """Listens while any account has a path on it, unless another server hosts it."""

    def __init__(self, address: Callable[[], tuple[str, int]]) -> None:
        self._address = address
        self._handlers: dict[str, tuple[str, HttpHandler]] = {}
        self._runner: web.ServerRunner | None = None
        self._changing = asyncio.Lock()
        self._host_keeps: Callable[[str], bool] | None = None
        self.reachable = asyncio.Event()  # a host clears it while it cannot bind its port
        self.reachable.set()

    def hosted(self, keeps: Callable[[str], bool]) -> None:
        """Bind no port: the host passes requests to `handle`. `keeps` says which paths are the host's own."""
        self._host_keeps = keeps

    def serves(self, path: str) -> bool:
        return _normal(path) in self._handlers

    @asynccontextmanager
    async def route(self, owner: str, path: str, handler: HttpHandler) -> AsyncIterator[None]:
        path = _normal(path)
        if self._host_keeps is not None and self._host_keeps(path):
            raise AccountError(f"the gateway already listens at {path!r}; set another path")
        if path in self._handlers:
            raise AccountError(f"{self._handlers[path][0]} already listens at {path!r}; set another path")
        self._handlers[path] = owner, handler
        try:
            if not self.reachable.is_set():
                log.warning("%s is not connected: its webhook waits for the gateway to get a port", owner)
                await self.reachable.wait()
            await self._start()
            yield
        finally:
            del self._handlers[path]
            await self._stop_if_unused()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        found = self._handlers.get(_normal(request.path))
        if found is None:
            raise web.HTTPNotFound
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        body = await read_body(request, MAX_BODY_BYTES)
        headers = {name.lower(): value for name, value in request.headers.items()}
        try:
            answer = await found[1](HttpRequest(headers, body))
        except Exception as error:
            log.error("%s could not take a request: %s", found[0], faults.describe(error))
            raise web.HTTPInternalServerError from None
        return web.Response(
            status=answer.status, body=answer.body, headers={"Content-Type": answer.content_type}
        )

    async def _start(self) -> None:
        async with self._changing:
            if self._runner is not None or self._host_keeps is not None:
                return
            runner = web.ServerRunner(web.Server(self.handle, access_log=None), shutdown_timeout=2)
            await runner.setup()
            host, port = self._address()
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                await runner.cleanup()
                why = os.strerror(error.errno or 0)
                raise AccountError(f"cannot listen on {host}:{port}: {why}; change gateway.port") from None
            self._runner = runner
            log.info("listening on %s:%d", host, port)

    async def _stop_if_unused(self) -> None:
        async with self._changing:
            if self._runner is not None and not self._handlers:
                runner, self._runner = self._runner, None
                await runner.cleanup()

"""The one HTTP listener that channels share."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from loopfuse.core import faults
from loopfuse.sdk.channel import AccountError, HttpHandler, HttpRequest

log = logging.getLogger("loopfuse.listener")

MAX_BODY_BYTES = 1 << 20
_BODY_SECONDS = 30.0


class Listener:
    """Listens while any account has a path on it."""

    def __init__(self, address: Callable[[], tuple[str, int]]) -> None:
        self._address = address
        self._handlers: dict[str, tuple[str, HttpHandler]] = {}
        self._runner: web.ServerRunner | None = None
        self._changing = asyncio.Lock()

    @asynccontextmanager
    async def route(self, owner: str, path: str, handler: HttpHandler) -> AsyncIterator[None]:
        path = "/" + path.strip("/")
        if path in self._handlers:
            raise AccountError(f"{self._handlers[path][0]} already listens at {path!r}; set another path")
        self._handlers[path] = owner, handler
        try:
            await self._start()
            yield
        finally:
            del self._handlers[path]
            await self._stop_if_unused()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        found = self._handlers.get("/" + request.path.strip("/"))
        if found is None:
            raise web.HTTPNotFound
        if request.method != "POST":
            raise web.HTTPMethodNotAllowed(request.method, ["POST"])
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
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
            if self._runner is not None:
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

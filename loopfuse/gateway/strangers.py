"""Sockets that have shown no credential yet. Each has a deadline, and there are only so many."""

from __future__ import annotations

import asyncio
from typing import Any

from aiohttp import web
from aiohttp.http import RawRequestMessage

from loopfuse.gateway import bounds


class WatchfulServer(web.Server):
    """aiohttp's server, which by itself accepts any number of sockets that never finish a request."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, request_factory=self._request, **options)
        self._event_loop = asyncio.get_running_loop()
        self._strangers: dict[web.RequestHandler, asyncio.TimerHandle] = {}  # oldest first

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.allow(handler, bounds.HANDSHAKE_SECONDS)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self.admit(handler)
        super().connection_lost(handler, exc)

    def allow(self, handler: web.RequestHandler, seconds: float) -> None:
        """Give a socket this long to authenticate."""
        self.admit(handler)
        # The oldest goes, not the newcomer: a real client needs only a moment, so idlers cannot keep it out.
        if len(self._strangers) >= bounds.MAX_STRANGERS:
            self._drop(next(iter(self._strangers)))
        self._strangers[handler] = self._event_loop.call_later(seconds, self._drop, handler)

    def admit(self, handler: web.RequestHandler) -> None:
        if deadline := self._strangers.pop(handler, None):
            deadline.cancel()

    def _request(self, message: RawRequestMessage, *rest: Any) -> web.BaseRequest:
        # Nothing reads the host in `GET http://host/`, and a bad one would end aiohttp's task unanswered.
        if message.url.absolute:
            message = message._replace(url=message.url.relative())
        payload, protocol, writer, task = rest
        return web.BaseRequest(message, payload, protocol, writer, task, self._event_loop)

    def _drop(self, handler: web.RequestHandler) -> None:
        self.admit(handler)
        if handler.transport is not None:
            handler.transport.abort()

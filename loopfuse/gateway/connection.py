"""One WebSocket: frames in, frames out in order, and an orderly close."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from loopfuse.core.tasks import start_in
from loopfuse.gateway import bounds, frames

log = logging.getLogger("loopfuse.gateway")

_REASON_BYTES = 123  # all that a close frame has room for


class Connection:
    def __init__(self, request: web.BaseRequest) -> None:
        # aiohttp refuses a message of exactly `max_msg_size`.
        self.socket = web.WebSocketResponse(
            timeout=bounds.CLOSE_SECONDS, compress=False, max_msg_size=bounds.MAX_FRAME_BYTES + 1
        )
        self.calls: set[asyncio.Task[None]] = set()
        self._request = request
        self._outbox: asyncio.Queue[str | None] = asyncio.Queue()
        self._buffered = 0
        self._sequence = itertools.count(1)
        self._closing: asyncio.Future[tuple[int, str]] = asyncio.get_running_loop().create_future()
        self._hurried: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def send(self, frame: str) -> None:
        """Never waits, so that a client that does not read holds up nobody else."""
        if self._buffered <= bounds.MAX_BUFFERED_BYTES:
            self._buffered += len(frame)
            self._outbox.put_nowait(frame)
        elif not self._closing.done():
            log.warning("dropped a client at %s that does not read what it is sent", self._request.remote)
            self.close(WSCloseCode.POLICY_VIOLATION, "slow consumer")
            self._abort()

    def send_event(self, name: str, payload: Mapping[str, Any]) -> None:
        self.send(frames.event(name, payload, seq=next(self._sequence)))

    def close(self, code: int, reason: str) -> None:
        """Take no more requests, and close once those under way are answered. A method may call this."""
        if not self._closing.done():
            self._closing.set_result((code, reason))

    def hurry(self) -> None:
        """Let `close` go ahead without the answers that are still missing."""
        if not self._hurried.done():
            self._hurried.set_result(None)

    async def texts(self) -> AsyncIterator[str | None]:
        """Each frame's text, or None for a binary one."""
        async for message in self.socket:
            if message.type is WSMsgType.ERROR or self._closing.done():
                return
            yield message.data if message.type is WSMsgType.TEXT else None
            if len(self.calls) >= bounds.MAX_CALLS_AT_ONCE:
                await asyncio.wait(self.calls, return_when=asyncio.FIRST_COMPLETED)

    def begin(self, call: Coroutine[Any, Any, None]) -> None:
        start_in(self.calls, call)

    async def run(self, conversation: Coroutine[Any, Any, None]) -> None:
        """Let `conversation` read until it ends or `close` is called. The socket must be prepared."""
        writing, reading = asyncio.create_task(self._write()), asyncio.create_task(conversation)
        try:
            reading.add_done_callback(lambda _: self.close(WSCloseCode.OK, ""))
            await asyncio.wait([self._closing])
            reading.cancel()
            await asyncio.wait([reading])
            # A client that hangs up does not cancel its calls: half a write is worse than a whole one.
            while self.calls and not self._hurried.done():
                await asyncio.wait([*self.calls, self._hurried], return_when=asyncio.FIRST_COMPLETED)
            self._outbox.put_nowait(None)
            await asyncio.wait([writing], timeout=bounds.CLOSE_SECONDS)
            if not reading.cancelled():
                reading.result()
        finally:
            if not writing.done():
                self._abort()
            reading.cancel()
            writing.cancel()

    async def _write(self) -> None:
        with contextlib.suppress(ConnectionError):
            while (frame := await self._outbox.get()) is not None:
                await self.socket.send_str(frame)
                self._buffered -= len(frame)
            code, reason = self._closing.result()
            await self.socket.close(code=code, message=reason.encode("ascii", "replace")[:_REASON_BYTES])

    def _abort(self) -> None:
        if self._request.transport is not None:
            self._request.transport.abort()

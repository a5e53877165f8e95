"""WebSocket RPC: the handshake, then calls and events."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from aiohttp import WSCloseCode, web

from loopfuse.core import faults
from loopfuse.core.limits import client_key, is_loopback, is_write
from loopfuse.core.limits.refusal import whole_ms
from loopfuse.gateway import bounds, frames, handshake
from loopfuse.gateway.access import Access, Limited, Visitor
from loopfuse.gateway.connection import Connection
from loopfuse.gateway.credentials import Grant
from loopfuse.gateway.methods import Caller, RpcError, missing_scope
from loopfuse.gateway.strangers import WatchfulServer

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

log = logging.getLogger("loopfuse.gateway")

AUTH_CHANGED = 4001


class Rpc:
    def __init__(self, service: Service, access: Callable[[], Access]) -> None:
        self.events = {"connect.challenge", "tick", "shutdown"}
        self._service = service
        self._access = access
        self._open: dict[Connection, asyncio.Future[None]] = {}  # the future is done when it ends
        self._sessions: dict[Connection, tuple[Caller, Grant]] = {}
        self._handshakes: Counter[tuple[str, bool]] = Counter()

    async def serve(self, request: web.BaseRequest, server: WatchfulServer) -> web.StreamResponse:
        visitor, connection = self._access().visitor(request), Connection(request)
        if not _can_upgrade(connection.socket, request):
            raise web.HTTPBadRequest(text="not a valid WebSocket upgrade")
        with contextlib.ExitStack() as slot:
            slot.enter_context(self._handshake_slot(visitor))
            # A little longer than the handshake's own deadline, which closes the socket politely.
            server.allow(request.protocol, bounds.HANDSHAKE_SECONDS + bounds.CLOSE_SECONDS)

            def admitted() -> None:
                slot.close()
                server.admit(request.protocol)

            ended = self._open[connection] = asyncio.get_running_loop().create_future()
            try:
                await connection.socket.prepare(request)
                await connection.run(self._converse(connection, visitor, admitted))
            finally:
                del self._open[connection]
                self._sessions.pop(connection, None)
                ended.set_result(None)
        return connection.socket

    def broadcast(self, event: str, payload: Mapping[str, Any], scope: str | None) -> None:
        for connection, (caller, grant) in self._sessions.items():
            if caller.may(scope) and grant in self._access().credentials:
                connection.send_event(event, payload)

    def close_revoked(self) -> None:
        for connection, (_, grant) in self._sessions.items():
            if grant not in self._access().credentials:
                connection.close(AUTH_CHANGED, "gateway auth changed")

    def calls(self) -> list[asyncio.Task[None]]:
        return [call for connection in self._open for call in connection.calls]

    def close_all(self, code: int, reason: str) -> None:
        """Take no more requests. Each socket closes once its calls are answered."""
        for connection in self._open:
            connection.close(code, reason)

    async def hurry_all(self) -> None:
        """After `close_all`: returns once every socket has closed, with its answers or without."""
        for connection in self._open:
            connection.hurry()
        if self._open:
            await asyncio.wait(self._open.values())

    async def tick(self) -> None:
        while True:
            await asyncio.sleep(bounds.TICK_SECONDS)
            self.broadcast("tick", {"ts": _epoch_ms()}, None)

    @contextlib.contextmanager
    def _handshake_slot(self, visitor: Visitor) -> Iterator[None]:
        # Pages on this machine count apart, so that one cannot keep the operator's own tools out.
        key = client_key(visitor.address), visitor.origin is not None and is_loopback(visitor.address)
        if self._handshakes[key] >= bounds.MAX_HANDSHAKES_PER_CLIENT:
            raise web.HTTPServiceUnavailable(text="Too many unauthenticated sockets")
        self._handshakes[key] += 1
        try:
            yield
        finally:
            self._handshakes[key] -= 1
            if not self._handshakes[key]:
                del self._handshakes[key]

    async def _converse(self, connection: Connection, visitor: Visitor, admitted: Callable[[], None]) -> None:
        connection.send(frames.event("connect.challenge", {"nonce": str(uuid4()), "ts": _epoch_ms()}))
        texts = connection.texts()
        if (caller := await self._shake_hands(connection, texts, visitor)) is None:
            return
        admitted()
        async for text in texts:
            try:
                connection.begin(self._answer(connection, frames.parse_request(text), caller))
            except frames.Malformed as fault:
                connection.send(frames.failure(fault.request_id, RpcError(f"invalid request frame: {fault}")))

    async def _shake_hands(
        self, connection: Connection, texts: AsyncIterator[str | None], visitor: Visitor
    ) -> Caller | None:
        try:
            async with asyncio.timeout(bounds.HANDSHAKE_SECONDS):
                text = await anext(texts)
        except (TimeoutError, StopAsyncIteration):
            connection.close(WSCloseCode.OK, "handshake timeout")
            return None
        if text is not None and len(text.encode()) > bounds.MAX_CONNECT_BYTES:
            connection.close(WSCloseCode.MESSAGE_TOO_BIG, f"connect is over {bounds.MAX_CONNECT_BYTES} bytes")
            return None
        try:
            request = frames.parse_request(text)
        except frames.Malformed as fault:
            _refuse(connection, fault.request_id, RpcError(f"invalid handshake: {fault}"))
            return None
        try:
            caller, _ = self._sessions[connection] = handshake.connect(request, visitor, self._access())
        except RpcError as refusal:
            _refuse(connection, request.id, refusal)
            return None
        hello = handshake.hello(caller, self._service.methods, self.events, whole_ms(self._service.uptime))
        connection.send(frames.result(request.id, hello))
        return caller

    async def _answer(self, connection: Connection, request: frames.Request, caller: Caller) -> None:
        try:
            answer = frames.result(request.id, await self._call(request, caller))
        except RpcError as refusal:
            answer = frames.failure(request.id, refusal)
        except Exception as error:
            log.error("the method %r failed: %s", request.method, faults.describe(error))
            fault = RpcError(f"{request.method} failed; the gateway's log says where", "UNAVAILABLE")
            answer = frames.failure(request.id, fault)
        connection.send(answer)

    async def _call(self, request: frames.Request, caller: Caller) -> Mapping[str, Any]:
        if request.method == "connect":
            raise RpcError("connect is only valid as the first request")
        if (method := self._service.methods.get(request.method)) is None:
            raise RpcError(f"unknown method: {frames.clip(request.method)}")
        if not caller.may(method.scope):
            raise missing_scope(method.scope)
        # Before the parameters are read, so that calls that fail count too.
        if (method.write or is_write(method.name)) and (
            refusal := self._service.limiters.writes.spend(method.name, caller.device_id, caller.address)
        ):
            raise Limited(refusal)
        return await method.handler(frames.read_params(method.params, request), caller) or {}


def _can_upgrade(socket: web.WebSocketResponse, request: web.BaseRequest) -> bool:
    try:
        return socket.can_prepare(request).ok
    except ValueError:  # aiohttp lets this out for a key that is not ASCII
        return False


def _refuse(connection: Connection, request_id: str, refusal: RpcError) -> None:
    connection.send(frames.failure(request_id, refusal))
    connection.close(handshake.close_code(refusal), str(refusal))


def _epoch_ms() -> int:
    return round(time.time() * 1000)

"""The gateway's one port: WebSocket RPC, hooks, added routes, and the channels' own paths."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from aiohttp import WSCloseCode, web
from aiohttp.http import HttpProcessingError

from loopfuse.core import faults
from loopfuse.core.config import ConfigError
from loopfuse.core.limits import ProxyRefused
from loopfuse.gateway import bounds
from loopfuse.gateway.access import Access, Limited, OriginRefused, bearer
from loopfuse.gateway.credentials import Credentials, check_credentials, find_secret, load_credentials
from loopfuse.gateway.hooks import Hooks
from loopfuse.gateway.methods import READ, Caller, RpcError, missing_scope
from loopfuse.gateway.patience import Patience
from loopfuse.gateway.rpc import Rpc
from loopfuse.gateway.strangers import WatchfulServer

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

__all__ = ["Server", "check_credentials", "find_secret"]

log = logging.getLogger("loopfuse.gateway")

RouteHandler = Callable[[web.BaseRequest, Caller], Awaitable[web.StreamResponse]]
PublicHandler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (
        record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError)
    )


# aiohttp answers bad HTTP with a 400, and would log a traceback too that quotes the request, token and all.
_http_log = logging.getLogger("aiohttp.server.loopfuse")
_http_log.addFilter(_is_our_fault)


class Server:
    """After `stop` it can be started again, and keeps its routes."""

    def __init__(self, service: Service) -> None:
        self.port = 0
        self._service = service
        self._rpc = Rpc(service, lambda: self._access)
        self.events = self._rpc.events  # the names that clients are told to expect
        self._hooks = Hooks(service)
        self.messages = self._hooks.messages
        self._requests: dict[int, web.BaseRequest] = {}  # those under way by `id`, but no WebSocket
        self._is_closing = False
        self._routes: dict[str, dict[str, PublicHandler]] = {}
        self._running: tuple[web.ServerRunner, asyncio.Task[None]] | None = None
        self._http: WatchfulServer
        self._access: Access
        self._credentials: Credentials | None = None
        service.supervisor.listener.hosted(self._keeps)

    async def start(self) -> None:
        """Raises `OSError` if the port is taken, and `ConfigError` if the secrets are unusable."""
        if self._credentials is None:
            self.reload_secrets()
        self._http = WatchfulServer(
            self._handle,
            access_log=None,
            logger=_http_log,
            keepalive_timeout=bounds.IDLE_SECONDS,
            auto_decompress=False,
        )
        runner = web.ServerRunner(self._http, shutdown_timeout=bounds.CLOSE_SECONDS)
        await runner.setup()
        host, port = self._service.address
        try:
            # Port 0 asks for any free port, and a restart must not move.
            await web.TCPSite(runner, host, port or self.port).start()
        except OSError:
            await runner.cleanup()
            raise
        self.port, self._is_closing = runner.addresses[0][1], False
        self._running = runner, asyncio.create_task(self._rpc.tick())

    def working(self) -> Callable[[], bool]:
        """Tells, each time it is called, whether any request or call that is under way now still is."""
        requests, calls = dict(self._requests), self._rpc.calls()  # the copy keeps their ids from reuse
        return lambda: not (requests.keys().isdisjoint(self._requests) and all(call.done() for call in calls))

    async def stop(self, patience: Patience, *, restarting: bool) -> None:
        """Tell clients, answer what is under way, and close. If this is cancelled, call it again."""
        if self._running is None:
            return
        (runner, ticking), self._is_closing = self._running, True
        ticking.cancel()
        if restarting:
            code, reason = WSCloseCode.SERVICE_RESTART, "service restart"
            self.broadcast("shutdown", {"reason": reason, "restartExpectedMs": 1500}, scope=None)
        else:
            code, reason = WSCloseCode.GOING_AWAY, "gateway stopping"
            self.broadcast("shutdown", {"reason": reason}, scope=None)
        self._rpc.close_all(code, reason)
        await patience.wait_while(self.working())
        self.messages.dismiss_callers()
        await self._rpc.hurry_all()
        await runner.cleanup()
        self._running = None

    async def config_changed(self) -> None:
        """Take up `service.config`. Sessions whose secret or scopes changed close after their last answers."""
        self._admit(load_credentials(self._service.config, self._credentials))
        self._rpc.close_revoked()

    def reload_secrets(self) -> None:
        """Make the secret file anew if it is gone. Raises `ConfigError` only if there is no secret to keep."""
        try:
            self._admit(load_credentials(self._service.config))
        except ConfigError as error:
            if self._credentials is None:
                raise
            log.error("%s. The secrets in use stay in force", error)

    def broadcast(self, event: str, payload: Mapping[str, Any], *, scope: str | None = READ) -> None:
        """Send an event to every connected client that holds `scope`. Call it on the event loop."""
        self._rpc.broadcast(event, payload, scope)

    def add_route(
        self, path: str, handler: RouteHandler, *, method: str = "GET", scope: str | None = READ
    ) -> None:
        """Serve `path` to bearers of the gateway's secret, or of a device token that holds `scope`."""

        async def guarded(request: web.BaseRequest) -> web.StreamResponse:
            access, token = self._access, bearer(request)
            visitor = access.visitor(request)
            try:
                grant = access.authenticate(visitor, token, token if access.credentials.devices else "")
            except RpcError as refusal:
                return _refused(refusal)
            self._http.admit(request.protocol)
            caller = Caller(visitor.address, grant.device_id, grant.scopes)
            return await handler(request, caller) if caller.may(scope) else _refused(missing_scope(scope))

        self.add_public_route(path, guarded, method=method)

    def add_public_route(self, path: str, handler: PublicHandler, *, method: str = "GET") -> None:
        """Serve `path` to anyone: for files that hold no data, such as the page that asks for the secret."""
        if method in self._routes.get(path, ()) or self._service.supervisor.listener.serves(path):
            raise ValueError(f"{method} {path} is already served")
        self._routes.setdefault(path, {})[method] = handler

    def _admit(self, credentials: Credentials) -> None:
        config, before, self._credentials = self._service.config, self._credentials, credentials
        self._access = Access(config, credentials, self._service.limiters.auth)
        if (mode := config.gateway.auth.mode) in ("none", "trusted-proxy"):
            log.warning("gateway.auth.mode %r is not supported: clients need the secret all the same", mode)
        if (file := credentials.file) is None:
            return
        if before is None or before.file != file:
            log.info("the config sets no gateway secret, so clients use the token in %s", file)
        elif before.shared != credentials.shared:
            log.warning("the gateway's secret has changed; clients need the new token in %s", file)

    def _keeps(self, path: str) -> bool:
        return path in self._routes or (self._service.config.hooks.enabled and self._names_a_hook(path))

    def _names_a_hook(self, path: str) -> bool:
        folder = self._service.config.hooks.path
        return path.rstrip("/") in (f"{folder}/check", f"{folder}/message")

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        access, path = self._access, request.path
        self._requests[id(request)] = request
        try:
            folder, _, name = path.rstrip("/").rpartition("/")
            token = access.credentials.hooks
            if token is None or folder != access.hooks_path or not self._is_hook(name, path):
                return await self._handle_other(request, path)
            if (refusal := self._hooks.refusal(request, access.address(request), token)) is not None:
                return refusal
            self._http.admit(request.protocol)
            return await self._hooks.answer(request, name)
        except ProxyRefused as refused:
            return web.json_response(refused.wire, status=refused.status)
        except web.HTTPException:
            raise
        except Exception as error:
            # A client that hung up is no fault of ours, and the answer goes nowhere.
            if request.transport is not None and not request.transport.is_closing():
                log.error("the gateway could not take a request: %s", faults.describe(error))
            raise web.HTTPInternalServerError from None
        finally:
            self._requests.pop(id(request), None)

    def _is_hook(self, name: str, path: str) -> bool:
        # Other names beside ours are free for routes and channels, such as /hooks/slack.
        return name == "check" or not (path in self._routes or self._service.supervisor.listener.serves(path))

    async def _handle_other(self, request: web.BaseRequest, path: str) -> web.StreamResponse:
        if request.method == "GET" and request.headers.get("Upgrade", "").lower() == "websocket":
            if self._is_closing:
                raise web.HTTPServiceUnavailable(text="The gateway is stopping", headers=bounds.RETRY_SOON)
            del self._requests[id(request)]
            return await self._rpc.serve(request, self._http)
        if (handlers := self._routes.get(path)) is not None:
            method = "GET" if request.method == "HEAD" and "HEAD" not in handlers else request.method
            if method not in handlers:
                raise web.HTTPMethodNotAllowed(request.method, handlers)
            return await handlers[method](request)
        listener = self._service.supervisor.listener
        if self._names_a_hook(path) and not listener.serves(path):
            raise web.HTTPNotFound(text="Hooks are off; set hooks.enabled and hooks.token in the config")
        response = await listener.handle(request)
        # A channel checks its platform's signature itself.
        if response.status < 300:
            self._http.admit(request.protocol)
        return response


def _refused(refusal: RpcError) -> web.Response:
    if isinstance(refusal, Limited):
        status, headers = 429, {"Retry-After": str(refusal.refusal.retry_after_seconds)}
    elif isinstance(refusal, OriginRefused) or refusal.wire["code"] == "FORBIDDEN":
        status, headers = 403, {}
    else:
        status, headers = 401, {"WWW-Authenticate": "Bearer"}
    return web.json_response({"ok": False, "error": refusal.wire}, status=status, headers=headers)

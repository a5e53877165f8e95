"""The two ways that Slack delivers events. Each acknowledges an event as soon as it is queued."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable

from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from loopfuse.channels.slack.api import RefusedError, call
from loopfuse.channels.slack.text import Raw
from loopfuse.sdk import AccountError, HttpRequest, HttpResponse, RetryError

Take = Callable[[Raw], bool]
"""Queues a payload. False if there is no room, so that Slack sends it again later."""

_CONNECT_SECONDS = 20.0
_RENEWAL_SECONDS = 1.0  # at least this long between renewals, however often Slack asks


class _Socket(SocketModeClient):
    """One connection. The SDK's own reconnecting would retry a revoked token for ever, and unseen."""

    def __init__(self, app_token: str, client: AsyncWebClient, take: Take) -> None:
        super().__init__(app_token, web_client=client, proxy=client.proxy)
        self.ended = asyncio.Event()
        self.wants_renewal = False
        self._take = take
        self.socket_mode_request_listeners.append(self._receive)

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        self.wants_renewal |= force  # set for Slack's routine "disconnect" frame
        self.ended.set()

    async def _receive(self, _: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        if request.type != "events_api" or self._take(request.payload):
            await self.send_socket_mode_response({"envelope_id": request.envelope_id})


async def receive_by_socket(
    client: AsyncWebClient,
    app_token: str,
    take: Take,
    connected: Callable[[], None],
    disconnected: Callable[[str], None],
) -> None:
    """Receive until the connection is lost."""
    while True:
        try:
            opened = await call(client.apps_connections_open(app_token=app_token))
        except RefusedError as error:
            fix = "switch Socket Mode on, and use an app-level token with connections:write"
            raise AccountError(f"Slack rejected appToken ({error}); {fix}") from None
        socket = _Socket(app_token, client, take)
        try:
            socket.wss_uri = opened["url"]
            async with asyncio.timeout(_CONNECT_SECONDS):
                await socket.connect()  # type: ignore[no-untyped-call]
            connected()
            await asyncio.gather(socket.ended.wait(), asyncio.sleep(_RENEWAL_SECONDS))
        except TimeoutError:
            raise RetryError("cannot open the Socket Mode connection") from None
        finally:
            await socket.close()  # type: ignore[no-untyped-call]
        if not socket.wants_renewal:
            raise RetryError("the Socket Mode connection was lost")
        disconnected("Slack asked for a new Socket Mode connection, and is slow to open one")


class Webhook:
    def __init__(self, signing_secret: str, take: Take, on_bad_signature: Callable[[], None]) -> None:
        self._verifier = SignatureVerifier(signing_secret)
        self._take = take
        self._on_bad_signature = on_bad_signature

    async def handle(self, request: HttpRequest) -> HttpResponse:
        if not self._verifier.is_valid_request(request.body, request.headers):
            self._on_bad_signature()
            return HttpResponse(401, b"the signature is wrong, or over five minutes old")
        if request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            return HttpResponse()  # a slash command or a click
        try:
            payload = json.loads(request.body)
        except (ValueError, RecursionError):
            payload = None
        if not isinstance(payload, dict):
            return HttpResponse(400, b"the body is not a JSON object")
        if payload.get("type") == "url_verification":
            answer = json.dumps({"challenge": payload.get("challenge")})
            return HttpResponse(200, answer.encode(), "application/json")
        return HttpResponse() if self._take(payload) else HttpResponse(503, b"too many events are waiting")

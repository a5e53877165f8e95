"""A real gateway on a free loopback port, and clients for it."""

import itertools
import json
from contextlib import asynccontextmanager

import aiohttp

from loopfuse.gateway.service import Service
from loopfuse.sdk.testing import ManualClock

TOKEN = "the-gateway-token"
HOOK_TOKEN = "the-hook-token"
DEVICES = {
    "viewer": {"token": "the-viewer-token"},
    "deployer": {"token": "the-deployer-token", "scopes": ["operator.admin"]},
}
FACTS = {
    "channel": "chat",
    "account": "default",
    "conversation": "room",
    "sender": "A",
    "receiver": "us",
    "sender_is_bot": True,
}


def gateway_config(*, auth=None, gateway=None, **blocks):
    """It trusts loopback as a proxy, so that a test can speak for a remote `address`."""
    return {
        "gateway": {
            "auth": {"token": TOKEN, **(auth or {})},
            "trustedProxies": ["127.0.0.1"],
            **(gateway or {}),
        },
        "hooks": {"enabled": True, "token": HOOK_TOKEN},
        **blocks,
    }


def request_frame(method, params=None, id="1"):
    return {"type": "req", "id": id, "method": method, "params": params or {}}


def connect_params(auth, **fields):
    client = {"id": "cli", "version": "1", "platform": "test", "mode": "cli"}
    return {"minProtocol": 4, "maxProtocol": 4, "client": client, "auth": auth, **fields}


class Client:
    """One WebSocket. Frames that were not asked for gather in `events`."""

    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self._ids = itertools.count(1)

    async def response(self):
        while (frame := await self.socket.receive_json(timeout=20))["type"] == "event":
            self.events.append(frame)
        return frame

    async def event(self):
        return self.events.pop(0) if self.events else await self.socket.receive_json(timeout=20)

    async def call(self, method, params=None):
        """The whole response frame."""
        await self.socket.send_json(request_frame(method, params, id := str(next(self._ids))))
        frame = await self.response()
        assert frame["id"] == id
        return frame

    async def connect(self, auth, **fields):
        return await self.call("connect", connect_params(auth, **fields))

    async def closing(self):
        """The close code and reason."""
        while (message := await self.socket.receive(timeout=20)).type is aiohttp.WSMsgType.TEXT:
            self.events.append(message.json())
        return message.data, message.extra


class Gateway:
    def __init__(self, service, http, clock):
        self.service, self.http, self.clock = service, http, clock
        self.server = service.server
        self.url = f"http://127.0.0.1:{self.server.port}"

    async def open(self, address=None, **headers):
        """A socket that has read its challenge."""
        client = Client(await self.http.ws_connect(self.url, headers=_headers(address, headers)))
        client.challenge = await client.event()
        return client

    async def attempt(self, auth, address=None, **headers):
        """Connect and hang up. Returns the error, or None."""
        client = await self.open(address, **headers)
        frame = await client.connect(auth)
        await client.socket.close()
        return frame.get("error")

    async def login(self, auth=None, address=None, **fields):
        client = await self.open(address)
        frame = await client.connect(auth or {"token": TOKEN}, **fields)
        assert frame["ok"], frame
        client.hello = frame["payload"]
        return client

    async def request(self, method, path, token=None, address=None, *, headers=None, **options):
        """The response, with its body read."""
        headers = _headers(
            address, {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        )
        response = await self.http.request(method, self.url + path, headers=headers, **options)
        await response.read()
        return response

    async def hook(self, name="check", **fields):
        response = await self.request("POST", f"/hooks/{name}", HOOK_TOKEN, json={**FACTS, **fields})
        return await response.json()


def _headers(address, headers):
    return {**({"X-Forwarded-For": address} if address else {}), **headers}


@asynccontextmanager
async def running_gateway(folder, config=None):
    """Write the mapping `config` into `folder` and serve it. Guard and limiters share `.clock`."""
    file, clock = folder / "loopfuse.json5", ManualClock()
    file.write_text(json.dumps(gateway_config() if config is None else config))
    # The clients leave first, so that the server does not wait for their close frames.
    async with (
        Service(file, port=0, clock=clock, monotonic=clock) as service,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http,
    ):
        yield Gateway(service, http, clock)

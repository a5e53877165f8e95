"""A service on a free port with a channel that records what it does, and a client for it."""

import asyncio
import json
from contextlib import asynccontextmanager
from uuid import uuid4

import aiohttp
from pydantic import SecretStr

from loopfuse import Facts
from loopfuse.gateway.service import Service
from loopfuse.sdk import Rooms, Settings
from loopfuse.sdk.discovery import Plugins
from loopfuse.sdk.testing import ManualClock, RecordingChannel
from tests.support import gateway

TOKEN = "operator-secret"
REDACTED = "__OPENCLAW_REDACTED__"


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.error = error


class Client:
    """Returns payloads, and raises refusals."""

    def __init__(self, socket):
        self._frames = gateway.Client(socket)

    async def call(self, method, **params):
        frame = await self._frames.call(method, params)
        if not frame["ok"]:
            raise Refused(frame["error"])
        return frame["payload"]

    async def write(self, method, config, **params):
        base = (await self.call("config.get"))["hash"]
        return await self.call(method, raw=json.dumps(config), baseHash=base, **params)

    async def patch(self, config, **params):
        return await self.write("config.patch", config, **params)

    async def closed(self):
        """Wait for the server to close, and return its code."""
        return (await self._frames.closing())[0]


@asynccontextmanager
async def connect(address, **auth):
    url = "ws://{}:{}/".format(*address)
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as socket:
        client = Client(socket)
        await client.call("connect", **gateway.connect_params(auth or {"token": TOKEN}))
        yield client


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


class Login(Settings):
    user: str = ""
    pin: SecretStr | None = None


class ChatSettings(Settings):
    cookie: SecretStr
    server: str = ""
    key_file: str | None = None
    user_id: str | None = None
    login: Login | None = None


class Chat(RecordingChannel):
    settings = ChatSettings
    credential_keys = ("cookie",)
    rooms = Rooms(id_pattern=r"\w+")
    open_by_default = True

    def __init__(self):
        super().__init__()
        self.started = []

    def transport(self, account):
        self.started.append(account.id)
        return super().transport(account)

    def user_id(self, configured):
        return configured.get("userId")


def chat(**keys):
    return {"channels": {"chat": keys}}


def budget(count):
    return {"botLoopProtection": {"maxEventsPerWindow": count}}


def two_accounts(**keys):
    accounts = {"ada": {"cookie": "ada-secret"}, "bob": {"cookie": "bob-secret"}}
    return chat(**{"accounts": accounts, "allowBots": True} | keys)


def message(sender="other", **fields):
    defaults = {"account": "ada", "conversation": "room", "receiver": "ada", "sender_is_bot": True}
    unique = {"id": uuid4().hex, "mentioned": True}
    return Facts(channel="chat", sender=sender, **defaults | unique | fields)


class Rig:
    def __init__(self, folder):
        self.file, self.overlay = folder / "bots.json5", folder / "bots.json5.overlay.json"
        self.chat, self.clock, self.monotonic = Chat(), ManualClock(), ManualClock(100.0)
        self.thinking, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()

    def save(self, config, file=None):
        auth = {"token": TOKEN} | config.get("gateway", {}).get("auth", {})
        block = config.get("gateway", {}) | {"auth": auth}
        (file or self.file).write_text("// the operator's own\n" + json.dumps(config | {"gateway": block}))

    def build(self, config=None, port=0):
        if config is not None:
            self.save(config)
        clocks = {"clock": self.clock, "monotonic": self.monotonic}
        plugins = Plugins({"chat": self.chat})
        self.service = Service(self.file, port=port, plugins=plugins, responder=self._answer, **clocks)
        return self.service

    @asynccontextmanager
    async def running(self, config=None, port=0):
        async with self.build(config, port), self.connect() as client:
            yield client

    def connect(self, **options):
        return connect(self.service.address, **options)

    def limit(self, **fields):
        return self.service.guard.config.limits(message(**fields)).max_events_per_window

    def allowed(self, count=1, **fields):
        return [self.service.guard.check(message(**fields)).allowed for _ in range(count)]

    async def begin_reply(self):
        self.may_answer.clear()
        await self.chat.deliver(message("maya", sender_is_bot=False))
        await self.thinking.wait()

    async def _answer(self, facts):
        self.thinking.set()
        await self.may_answer.wait()
        return "done"

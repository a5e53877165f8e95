import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest

from loopfuse.channels.googlechat import GoogleChatChannel
from loopfuse.sdk import Facts, Outgoing
from loopfuse.sdk.listener import Listener
from tests.support.accounts import WarningAccount
from tests.support.googlechat_server import PERSON, SPACE, GoogleChat


@pytest.fixture
def google():
    with GoogleChat() as server:
        yield server


class RecordingAccount(WarningAccount):
    """An `Account` on the real listener that records what the transport hands it."""

    channel = "googlechat"

    def __init__(self, app, keys):
        self.app, self.id, self.named_rooms = app, app.name, keys.pop("named_rooms", ())
        keys = {key: value for key, value in (app.keys | keys).items() if value is not None}
        self.settings = GoogleChatChannel.settings.model_validate(keys)
        self.heard, self.user_id, self.ready = [], None, asyncio.Event()
        self.transport = GoogleChatChannel().transport(self)

    def listen(self, path, handler):
        return Listener(lambda: ("127.0.0.1", self.app.google.gateway["port"])).route(self.id, path, handler)

    def connected(self, user_id):
        self.user_id = user_id
        self.ready.set()

    async def receive(self, facts):
        self.heard.append(facts)

    async def status(self, event, bearer):
        return (await asyncio.to_thread(self.app.request, event, bearer))[0]

    async def say(self, text, mentions=(), *, key=None, space=SPACE):
        to = Facts(self.channel, self.id, space, PERSON, self.user_id, False)
        return await self.transport.send(Outgoing(to, text, mentions, key or uuid.uuid4().hex))


@pytest.fixture
async def start(google):
    """Runs one account, or raises what stopped it. A key given as None is left out."""

    async def stop(account, running):
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        await account.transport.close()

    async def start(mode="project-number", *, subscribed=True, **keys):
        account = RecordingAccount(google.app("ann", mode, subscribed=subscribed), keys)
        running = asyncio.create_task(account.transport.run())
        running.add_done_callback(lambda _: account.ready.set())
        stack.push_async_callback(stop, account, running)
        await account.ready.wait()
        if running.done():
            running.result()
        return account

    async with AsyncExitStack() as stack:
        yield start

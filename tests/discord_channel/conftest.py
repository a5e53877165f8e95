import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest

from loopfuse.channels.discord import DiscordChannel
from loopfuse.sdk import Facts, Outgoing
from tests.support.accounts import WarningAccount
from tests.support.discord_server import ANN, PERSON, ROOM, DiscordServer, redirect, token_of, until


@pytest.fixture(autouse=True)
async def server(monkeypatch):
    """In every test, so that none can reach the real Discord."""
    async with DiscordServer() as server:
        redirect(server.url, monkeypatch.setattr)
        yield server


class RecordingAccount(WarningAccount):
    """Runs the transport as the bot ANN, and records what it hands over."""

    channel, id = "discord", "default"

    def __init__(self, server, named_rooms, keys):
        self.settings = DiscordChannel.settings.model_validate({"token": token_of(ANN), **keys})
        self.named_rooms, self.resolved, self.heard, self.user_id = named_rooms, {}, [], None
        self._server = server
        self.transport = DiscordChannel().transport(self)
        self.task = asyncio.create_task(self.transport.run())

    def room_resolved(self, name, conversation):
        self.resolved[name] = conversation

    def connected(self, user_id):
        self.user_id = user_id

    def disconnected(self, problem):
        self.user_id = None

    async def receive(self, facts):
        self.heard.append(facts)

    async def news(self):
        """All that it was handed since the last call. A last message shows that no more is on its way."""
        last = await self._server.say(PERSON, "that is all")
        await until(lambda: self.heard and self.heard[-1].id == last["id"])
        news, self.heard = self.heard[:-1], []
        return news

    async def post(self, text, mentions=()):
        to = Facts("discord", self.id, ROOM, PERSON["id"], ANN["id"], False)
        return await self.transport.send(Outgoing(to, text, mentions, uuid.uuid4().hex))

    async def aclose(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)
        await self.transport.close()


@pytest.fixture
async def connect(server):
    async def connect(*named_rooms, **keys):
        account = RecordingAccount(server, named_rooms, keys)
        stack.push_async_callback(account.aclose)
        await until(lambda: account.user_id or account.task.done())
        return account

    async with AsyncExitStack() as stack:
        yield connect


@pytest.fixture
async def account(connect):
    return await connect()

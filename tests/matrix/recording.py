"""An `Account` that records what the Matrix transport hands it."""

import asyncio
import uuid

from loopfuse.channels.matrix import MatrixChannel
from loopfuse.sdk import Facts, Outgoing
from tests.support.accounts import WarningAccount


class RecordingAccount(WarningAccount):
    channel = "matrix"
    id = "default"

    def __init__(self, keys, state_dir, named_rooms):
        self.settings = MatrixChannel.settings.model_validate(keys)
        self.state_dir = state_dir
        self.named_rooms = named_rooms
        self.resolved = {}
        self.heard = []
        self.user_id = None
        self.transport = MatrixChannel().transport(self)

    def room_resolved(self, name, conversation):
        self.resolved[name] = conversation

    def connected(self, user_id):
        self.user_id = user_id

    async def receive(self, facts):
        self.heard.append(facts)

    @property
    def texts(self):
        return [facts.text for facts in self.heard]

    async def start(self):
        self.user_id = None
        self.task = asyncio.create_task(self.transport.run())
        await self.until(lambda: self.user_id)

    async def disconnect(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)

    async def close(self):
        await self.disconnect()
        await self.transport.close()

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not (result := condition()):
                if self.task.done():
                    self.task.result()
                await asyncio.sleep(0.01)
        return result

    async def hears(self, event_id):
        return await self.until(lambda: next((facts for facts in self.heard if facts.id == event_id), None))

    async def say(self, to, text, mentions=(), key=None):
        """Post in answer to the facts `to`, or in the room of that id."""
        if isinstance(to, str):
            to = Facts("matrix", self.id, to, "@someone:localhost", self.user_id, False)
        return await self.transport.send(Outgoing(to, text, mentions, key or uuid.uuid4().hex))

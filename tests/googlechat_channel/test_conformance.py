import asyncio

import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted
from tests.support.googlechat_server import DM, OTHER_BOT, PERSON, SPACE, pinged


class Space(Platform):
    room, person, bot = SPACE, PERSON, OTHER_BOT
    pinging_text = f"<users/all> and <{PERSON}>"

    def __init__(self, google):
        self.google, self.app = google, google.app("ann")
        self.account, self.user_id = self.app.keys, self.app.user
        self.bad_credential = {"serviceAccount": self.app.key(signed_with="stranger")}
        self.config = {"gateway": google.gateway}

    def message(self, name):
        return next(message for message in self.google.messages if message["name"] == name)

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        text = f"<{self.user_id}> {text}" if mention else text
        thread = thread and self.message(thread)["thread"]["name"]
        self.last = self.google.say(sender, text, DM if direct else SPACE, thread)
        await asyncio.to_thread(self.google.flush)
        return self.last["name"]

    async def posts(self):
        roots = {message["thread"]["name"]: message["name"] for message in reversed(self.google.messages)}
        return [
            Posted(
                post["text"],
                pinged(post),
                roots[post["thread"]["name"]] if post.get("threadReply") else None,
                post["space"]["name"] == DM,
            )
            for post in self.google.posts(self.app)
        ]

    async def open_thread(self):
        return await self.say(PERSON, "A new topic")

    async def edit(self, message_id, text):
        self.google.edit(self.message(message_id), f"<{self.user_id}> {text}")

    async def redeliver(self):
        self.google.announce(self.last)


class TestGoogleChat(ChannelConformance):
    channel = "googlechat"

    @pytest.fixture
    def platform(self, google):
        return Space(google)

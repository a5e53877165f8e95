import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted


class Lobby(Platform):
    room, user_id, person, bot = "lobby", "default", "ann", "echo"
    pinging_text = "@ann @echo"

    def __init__(self, chat):
        self.account = {}
        self._chat = chat
        self._posts = []
        chat.on_post(self._posts.append)

    async def say(self, sender, text, *, mention=False, thread=None):
        mentions = [self.user_id] if mention else []
        post = await self._chat.post(
            sender, text, mentions=mentions, thread=thread, from_bot=sender == self.bot
        )
        return post.id

    async def open_thread(self):
        return await self.say(self.person, "A new topic")

    async def posts(self):
        own = (post for post in self._posts if post.sender == self.user_id)
        return [Posted(post.text, post.mentions, post.thread) for post in own]


class TestLocal(ChannelConformance):
    channel = "local"
    lacks = ("credentials", "direct_messages", "edits", "redelivery")

    @pytest.fixture
    def platform(self, plugin):
        return Lobby(plugin.chat)

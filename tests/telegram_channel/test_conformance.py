import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted
from tests.support.telegram_server import ANN, BOB, GROUP, PERSON, in_topic, pinged, private_chat


class StandIn(Platform):
    room, user_id, person, bot = (str(each["id"]) for each in (GROUP, ANN, PERSON, BOB))
    pinging_text = "😀 @patricia, ask @bob_bot"

    def __init__(self, server):
        self.server = server
        self.account = server.credentials(ANN)
        self.bad_credential = {"botToken": "7001:mistyped"}

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        self.last = self.server.say(
            PERSON if sender == self.person else BOB,
            f"@ann_bot {text}" if mention else text,
            chat=private_chat(PERSON) if direct else GROUP,
            **in_topic(thread and int(thread)),
        )
        return str(self.last["message_id"])

    async def posts(self):
        return [
            Posted(
                post["text"],
                set(map(str, pinged(post))),
                str(post["message_thread_id"]) if "message_thread_id" in post else None,
                post["chat"]["type"] == "private",
            )
            for post in self.server.posts(ANN)
        ]

    async def open_thread(self):
        created = self.server.say(PERSON, None, forum_topic_created={"name": "Plans", "icon_color": 1})
        return str(created["message_id"])

    async def edit(self, message_id, text):
        [posted] = [posted for posted in self.server.messages if str(posted["message_id"]) == message_id]
        self.server.edit(posted, f"@ann_bot {text}")

    async def redeliver(self):
        self.server.deliver(self.last)


class TestTelegram(ChannelConformance):
    channel = "telegram"

    @pytest.fixture
    def platform(self, server):
        return StandIn(server)

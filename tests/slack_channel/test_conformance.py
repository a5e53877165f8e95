import re

import pytest

from benchmarks.ports import free_port
from loopfuse.sdk.testing import ChannelConformance, Platform, Posted
from tests.support import slack_server as wire


class Workspace(Platform):
    room, person = wire.ROOM, wire.PERSON
    pinging_text = f"<!channel> <!here> <!subteam^S01> @channel <@{wire.PERSON}>"

    def __init__(self, slack, over_http):
        port = free_port()
        self.slack, self.other = slack, wire.SlackApp("other")
        self.app = slack.install("us", request_url=f"http://127.0.0.1:{port}/events" if over_http else None)
        self.account, self.config = slack.account(self.app), {"gateway": {"port": port}}
        self.user_id, self.bot = self.app.user, self.other.user
        self.bad_credential = {"botToken": "xoxb-revoked"}

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        text = f"<@{self.user_id}> {text}" if mention else text
        place = {"channel": wire.DIRECT if direct else self.room, **({"thread_ts": thread} if thread else {})}
        is_bot = sender == self.bot
        event = wire.bot_event(self.other, text, **place) if is_bot else wire.person_event(text, **place)
        self.last = self.slack.say(event)
        return self.last["ts"]

    async def posts(self):
        return [
            Posted(
                post["text"],
                re.findall("<[@!]([^>|]+)" + "|@(?=channel)" * bool(post.get("link_names")), post["text"]),
                post.get("thread_ts"),
                post["channel"] == wire.DIRECT,
            )
            for post in self.slack.posts
        ]

    async def open_thread(self):
        return await self.say(self.person, "A new topic")

    async def edit(self, message_id, text):
        text = f"<@{self.user_id}> {text}"
        change = self.slack.say(wire.edit_event(wire.person_event("", ts=message_id), text))
        again = wire.person_event(text, ts=message_id, edited={"ts": change["ts"]})
        self.slack.deliver(self.app, wire.mention_event(again))

    async def redeliver(self):
        self.slack.deliver(self.app, self.last, retry=1)


class TestSlack(ChannelConformance):
    channel = "slack"

    @pytest.fixture(params=["socket", "http"])
    def platform(self, slack, request):
        return Workspace(slack, request.param == "http")

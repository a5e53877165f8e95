"""The conformance suite against real ngircd."""

import re

import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted


class IrcPlatform(Platform):
    def __init__(self, room):
        self._clients = {client.nick: client for client in (room.join("ann"), room.join("echo"))}
        self.person, self.bot = self._clients
        self.account = room.account("helper")
        self.bad_credential = {"password": "not-the-password"}
        self.room, self.user_id = room.id, self.account["nick"]
        self.pinging_text = f"{self.person}: hello"

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        address = f"{self.user_id}: " if mention else ""
        self._clients[sender].say(self.user_id if direct else self.room, address + text)

    async def posts(self):
        return [
            Posted(text, re.findall(r"\w+", re.match(r"(\w+: )*", text)[0]), direct=target != self.room)
            for target, text in self._clients[self.person].heard(self.user_id)
        ]


@pytest.mark.usefixtures("room")
class TestIrc(ChannelConformance):
    channel = "irc"
    lacks = ("bot_flag", "edits", "ids", "redelivery", "threads", "timestamps")

    @pytest.fixture
    def platform(self, room):
        return IrcPlatform(room)

import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted
from tests.support import discord_server as stand_in
from tests.support.discord_server import ANN, BOB, DIRECT, PERSON, mention


class DiscordPlatform(Platform):
    room, parent = stand_in.ROOM, stand_in.GUILD
    user_id, person, bot = ANN["id"], PERSON["id"], BOB["id"]
    pinging_text = f"@everyone @here {mention(PERSON)} <@&{stand_in.role_of(BOB)}>"

    def __init__(self, server):
        self.account = {"token": stand_in.token_of(ANN)}
        self.bad_credential = {"token": "a.revoked.token"}
        self._server = server
        self._said = {}

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        author = PERSON if sender == self.person else BOB
        place = {"room": DIRECT, "guild": None} if direct else {"room": thread or self.room}
        said = await self._server.say(author, text, *[ANN] * mention, **place)
        self._said[said["id"]] = said
        return said["id"]

    async def posts(self):
        return [self._posted(post) for post in self._server.posts]

    def _posted(self, post):
        pinged = [user["id"] for user in post["mentions"]] + post["mention_roles"]
        pinged += ["everyone"] * post["mention_everyone"]
        place = post["channel_id"]
        return Posted(
            post["content"], pinged, place if place in self._server.threads else None, place == DIRECT
        )

    async def open_thread(self):
        return await self._server.open_thread()

    async def edit(self, message_id, text):
        update = stand_in.edited(self._said[message_id], f"{mention(ANN)} {text}", mentions=[ANN])
        await self._server.push("MESSAGE_UPDATE", update)

    async def redeliver(self):
        await self._server.push("MESSAGE_CREATE", [*self._said.values()][-1])


class TestDiscord(ChannelConformance):
    channel = "discord"

    @pytest.fixture
    def platform(self, server):
        return DiscordPlatform(server)

"""The conformance suite against real Synapse."""

import pytest

from loopfuse.sdk.testing import ChannelConformance, Platform, Posted


class Homeserver(Platform):
    def __init__(self, account, person, bot):
        self._account, self._person, self._bot = account, person, bot
        self._direct = None
        self.account = account.credentials
        self.bad_credential = {"accessToken": "syt_not_a_real_token"}
        self.user_id, self.person, self.bot = account.id, person.id, bot.id
        self.room = person.create_room(account, bot)
        self.pinging_text = f"@room {person.id}"

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        if direct:
            self._direct = self._person.create_room(self._account, is_direct=True)
        user, msgtype = (self._bot, "m.notice") if sender == self.bot else (self._person, "m.text")
        mentioned = [self._account] if mention else []
        room = self._direct if direct else self.room
        return user.say(room, text, mention=mentioned, thread=thread, msgtype=msgtype)

    async def open_thread(self):
        return self._person.say(self.room, "A new topic")

    async def edit(self, message_id, text):
        new = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [self.user_id]}}
        relation = {"rel_type": "m.replace", "event_id": message_id}
        self._person.send(self.room, {**new, "m.new_content": new, "m.relates_to": relation})

    async def posts(self):
        rooms = filter(None, (self._direct, self.room))
        events = [event for room in rooms for event in self._person.messages(room, self._account)]
        return [self._posted(event) for event in sorted(events, key=lambda event: event["origin_server_ts"])]

    def _posted(self, event):
        content = event["content"]
        if (mentions := content.get("m.mentions")) is None:  # push rules then search the body
            pinged = [name for name in ("@room", self.person, self.bot) if name in content["body"]]
        else:
            pinged = mentions.get("user_ids", []) + ["@room"] * mentions.get("room", False)
        thread = content.get("m.relates_to", {}).get("event_id")
        return Posted(content["body"], pinged, thread, direct=event["room_id"] == self._direct)


class TestMatrix(ChannelConformance):
    channel = "matrix"
    lacks = ("redelivery",)  # a homeserver cannot be told to repeat an event in a later sync

    @pytest.fixture
    def platform(self, synapse, bot, person):
        return Homeserver(bot, person, synapse.user("other"))

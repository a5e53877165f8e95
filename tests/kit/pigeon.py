"""A small platform that has every feature, and a sound plugin for it whose steps can each be broken."""

import asyncio
import itertools
import time

from pydantic import SecretStr

from loopfuse.sdk import AccountError, Channel, Facts, Rooms, SendError, Settings, Transport
from loopfuse.sdk.testing import Platform, Posted

TOKEN = "pigeon-token"
MAX_BYTES = 200


class Loft(Platform):
    room, parent, user_id, person, bot = "loft", "farm", "us", "ann", "echo"
    pinging_text = "@ann @all"

    def __init__(self):
        self.account, self.bad_credential = {"token": TOKEN}, {"token": "stolen-token"}
        self.events = asyncio.Queue()
        self._ids, self._posts, self._last = map(str, itertools.count(1)), [], None

    async def say(self, sender, text, *, mention=False, thread=None, direct=False):
        self._last = self._emit(sender, "@us " * mention + text, "dm" if direct else self.room, thread)
        return self._last["id"]

    async def posts(self):
        return self._posts

    async def open_thread(self):
        return await self.say(self.person, "A new topic")

    async def edit(self, message_id, text):
        self._emit(self.person, f"@us {text}", self.room, None, edits=message_id)

    async def redeliver(self):
        self.events.put_nowait(self._last)

    def post(self, text, room, thread):
        if len(text.encode()) > MAX_BYTES:
            raise SendError("the message is too long")
        pinged = [word[1:] for word in text.split() if word.startswith("@")]
        self._posts.append(Posted(text, pinged, thread, direct=room == "dm"))
        return self._emit(self.user_id, text, room, thread)["id"]

    def _emit(self, sender, text, room, thread, edits=None):
        event = {"id": next(self._ids), "sender": sender, "text": text, "room": room, "thread": thread}
        self.events.put_nowait(event := event | {"edits": edits, "at": time.time()})
        return event


class PigeonSettings(Settings):
    token: SecretStr


class Pigeon(Channel):
    settings = PigeonSettings
    rooms = Rooms(key="lofts", parent_key="farms")
    credential_keys = ("token",)
    max_message_size = MAX_BYTES
    loft = None

    def transport(self, account):
        return PigeonTransport(self, account)

    def measure(self, text):
        return len(self.escape(text).encode())

    def escape(self, text):
        return text.replace("@", "\\@")

    def refusal(self, token):
        return AccountError("the loft refused the token")

    def read(self, event, account):
        return Facts(
            channel=account.channel,
            account=account.id,
            conversation=event["room"],
            sender=event["sender"],
            receiver="us",
            sender_is_bot=event["sender"] != "ann",
            id=event["edits"] or event["id"],
            text=event["text"],
            thread=event["thread"],
            mentioned="@us" in event["text"].split(),
            timestamp=event["at"],
            parent="farm",
            is_direct=event["room"] == "dm",
            is_edit=event["edits"] is not None,
        )

    def post(self, message):
        text = "".join(f"@{user} " for user in message.mentions) + self.escape(message.text)
        return self.loft.post(text, message.to.conversation, message.to.thread)


class PigeonTransport(Transport):
    def __init__(self, channel, account):
        self._channel, self._account = channel, account

    async def run(self):
        if (token := self._account.settings.token.get_secret_value()) != TOKEN:
            raise self._channel.refusal(token)
        self._account.connected("us")
        while True:
            await self._account.receive(
                self._channel.read(await self._channel.loft.events.get(), self._account)
            )

    async def send(self, message):
        return self._channel.post(message)

"""One account's link to Discord's gateway."""

from __future__ import annotations

import asyncio
from functools import partial

import discord

from loopfuse.channels.discord import failures
from loopfuse.channels.discord.content import Payload
from loopfuse.channels.discord.hooks import CREATE, UPDATE, parsers_of
from loopfuse.channels.discord.names import NamedRooms
from loopfuse.channels.discord.poster import Poster
from loopfuse.channels.discord.reader import MessageReader
from loopfuse.channels.discord.repeats import Repeats
from loopfuse.channels.discord.settings import DiscordSettings
from loopfuse.sdk import Account, AccountError, Facts, Latest, Outgoing, RetryError, Transport

_LOOKUP_SECONDS = 10  # later messages wait for it


class DiscordTransport(Transport):
    def __init__(self, account: Account[DiscordSettings]) -> None:
        # Otherwise each start warns that voice, which loopfuse does not use, is not installed.
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        self._account = account
        self._token = account.settings.token.get_secret_value()
        self._poster = Poster(self._token)
        self._names = NamedRooms(account)
        self._repeats = Repeats()
        self._unread: asyncio.Queue[tuple[str, Payload]] = asyncio.Queue()
        self._fetched_parents: Latest[str, int | None] = Latest()

    async def run(self) -> None:
        intents = discord.Intents(
            guilds=True, messages=True, message_content=self._account.settings.intents.message_content
        )
        # A client that has closed cannot be opened again, so each run has its own.
        async with discord.Client(intents=intents, max_messages=None) as client:
            parsers = parsers_of(client, AccountError)
            parsers.update({event: partial(self._take, event) for event in (CREATE, UPDATE)})
            async with asyncio.TaskGroup() as tasks:
                reading = tasks.create_task(self._hand_over(client))
                await self._stay_connected(client)
                reading.cancel()

    async def _stay_connected(self, client: discord.Client) -> None:
        try:
            # discord.py reconnects by itself, as only a resumed session is sent the messages that it missed.
            await client.start(self._token)
        except failures.FAILURES as error:
            raise failures.ending(error) from None
        except AttributeError:
            if client.ws is not None:
                raise
            # When its first socket fails to open, discord.py tries to resume the session it never had.
            raise RetryError("cannot reach Discord's gateway") from None

    def _take(self, event: str, payload: Payload) -> None:
        self._unread.put_nowait((event, payload))

    async def _hand_over(self, client: discord.Client) -> None:
        account = self._account
        # "ready" comes two seconds after the last guild. Only names need them all, to rule out namesakes.
        await client.wait_for("ready" if account.named_rooms else "connect")
        self._names.resolve(client)
        assert client.user is not None
        self._report_connection(client, str(client.user.id))
        reader = MessageReader(client, account.channel, account.id)
        while True:
            event, payload = await self._unread.get()
            try:
                facts = reader.read(payload) if event == CREATE else reader.read_update(payload)
                if facts is None or self._repeats.settle(facts, payload) is None:
                    continue
                await self._place(client, facts)
            except failures.FAILURES as error:
                self._warn_of_skipping(payload, f"its room is unknown, as {failures.describe(error)}")
            except Exception as error:
                self._warn_of_skipping(payload, f"reading it raised {type(error).__name__}")
            else:
                await account.receive(facts)

    def _report_connection(self, client: discord.Client, user_id: str) -> None:
        """Say that the account is connected, and from now on whenever that changes."""

        @client.event
        async def on_disconnect() -> None:
            self._account.disconnected("the connection to Discord's gateway was lost")

        @client.event
        async def on_resumed() -> None:
            self._account.connected(user_id)

        @client.event
        async def on_connect() -> None:  # a new session, where the old one could not be resumed
            self._account.connected(user_id)

        self._account.connected(user_id)

    async def _place(self, client: discord.Client, facts: Facts) -> None:
        """Make sure of the message's room. Taken for a room, a thread would escape its parent's policy."""
        if facts.parent is None:
            return
        guild = client.get_guild(int(facts.parent))
        if facts.thread is None and not (guild and guild.get_channel(int(facts.conversation))):
            parent_id = await self._fetch_parent(client, facts.conversation)
            if parent_id is not None:
                facts.conversation, facts.thread = str(parent_id), facts.conversation
        if guild and (room := guild.get_channel(int(facts.conversation))):
            self._names.resolve_if_new(client, room)

    async def _fetch_parent(self, client: discord.Client, channel_id: str) -> int | None:
        parents = self._fetched_parents
        if channel_id not in parents:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                channel = await client.fetch_channel(int(channel_id))
            parents[channel_id] = channel.parent_id if isinstance(channel, discord.Thread) else None
        return parents[channel_id]

    def _warn_of_skipping(self, payload: Payload, why: str) -> None:
        self._account.warn(f"skipped message {payload.get('id')!r} in {payload.get('channel_id')!r}: {why}")

    async def send(self, message: Outgoing) -> str | None:
        return await self._poster.post(message)

    async def close(self) -> None:
        await self._poster.close()

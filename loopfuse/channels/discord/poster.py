"""Posts one account's replies."""

from __future__ import annotations

import asyncio
import hashlib
import re

import discord

from loopfuse.channels.discord import failures, markup
from loopfuse.sdk import Outgoing, SendError, TemporarySendError, retry_send

_NONCE_LENGTH = 25  # the most that Discord takes
# Discord remembers a nonce for a few minutes. A retry after that could post the message twice.
_RETRY_SECONDS = 120.0


class Poster:
    """It has a client of its own, so that replies go out while the gateway connection is being replaced."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._client: discord.Client | None = None
        self._logging_in = asyncio.Lock()

    async def post(self, message: Outgoing) -> str:
        if not all(re.fullmatch(r"[0-9]{1,20}", user_id) for user_id in message.mentions):
            raise SendError("Reply.mentions must hold Discord user ids, which are numbers")
        return await retry_send(lambda: self._attempt(message), within=_RETRY_SECONDS)

    async def _attempt(self, message: Outgoing) -> str:
        try:
            return await self._send(message)
        except failures.FAILURES as error:
            failure = TemporarySendError if failures.is_temporary(error) else SendError
            raise failure(failures.describe(error)) from None

    async def _send(self, message: Outgoing) -> str:
        client = await self._logged_in()
        place = client.get_partial_messageable(int(message.to.thread or message.to.conversation))
        pinged = [discord.Object(user_id) for user_id in message.mentions]
        posted = await place.send(
            " ".join([*(f"<@{user.id}>" for user in pinged), markup.escape(message.text)]),
            allowed_mentions=discord.AllowedMentions(
                everyone=False, users=pinged, roles=False, replied_user=False
            ),
            nonce=hashlib.sha256(message.key.encode()).hexdigest()[:_NONCE_LENGTH],
        )
        return str(posted.id)

    async def _logged_in(self) -> discord.Client:
        async with self._logging_in:
            if self._client is None:
                client = discord.Client(intents=discord.Intents(guilds=True), max_messages=None)
                try:
                    await client.login(self._token)
                except BaseException:
                    await client.close()
                    raise
                self._client = client
            return self._client

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()

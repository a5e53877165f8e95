"""One account's link to the Bot API, by long polling."""

from __future__ import annotations

import asyncio
from typing import Any

from telegram import Update, error

from loopfuse.channels.telegram.client import Client, explain, seconds_to_wait, was_never_sent
from loopfuse.channels.telegram.content import reply_content
from loopfuse.channels.telegram.events import UpdateReader
from loopfuse.channels.telegram.settings import TelegramSettings
from loopfuse.sdk import (
    Account,
    AccountError,
    Facts,
    Latest,
    Outgoing,
    RetryError,
    SendError,
    TemporarySendError,
    Transport,
    retry_send,
)

_LONG_POLL_SECONDS = 30


class TelegramTransport(Transport):
    def __init__(self, account: Account[TelegramSettings]) -> None:
        self._account = account
        self._client = Client(account.settings)
        self._reader = UpdateReader(self._client, account.id, account.channel)
        self._offset: int | None = None
        self._usernames: Latest[str, str] = Latest()

    async def run(self) -> None:
        try:
            await self._client.get_me()
            updates = await self._poll(0)  # only this shows whether updates go elsewhere
            self._account.connected(str(self._client.id))
            while True:
                for raw in updates:
                    if facts := self._read(raw):
                        await self._account.receive(facts)
                    self._offset = raw["update_id"] + 1
                updates = await self._poll(_LONG_POLL_SECONDS)
        except error.TelegramError as failure:
            if isinstance(failure, error.InvalidToken):
                raise AccountError(explain(failure)) from None
            if isinstance(failure, error.Conflict) and "webhook" in failure.message.lower():
                # Deleting it would silently cut off whatever serves the bot now.
                raise AccountError(
                    "this bot has a webhook, so it cannot be polled; call deleteWebhook, or use another bot"
                ) from None
            raise RetryError(explain(failure)) from None

    async def _poll(self, wait_seconds: int) -> Any:
        while True:
            try:
                updates = await self._client.raw_updates(self._offset, wait_seconds)
            except error.RetryAfter as limit:
                await asyncio.sleep(seconds_to_wait(limit))
            else:
                # Telegram has taken the offset. After a quiet week its ids restart, perhaps below that.
                self._offset = None
                return updates

    def _read(self, raw: dict[str, Any]) -> Facts | None:
        try:
            update = Update.de_json(raw, self._client)
            facts = self._reader.read(update)
        except Exception as failure:
            self._account.warn(f"skipped update {raw['update_id']!r}: {type(failure).__name__}")
            return None
        message = update.effective_message
        # These can be left over from another program, and sendMessage would answer them in the wrong chat.
        if facts is None or message is None or message.guest_query_id or message.business_connection_id:
            return None
        if (user := message.from_user) and user.username:
            self._usernames[str(user.id)] = user.username
        return facts

    async def send(self, message: Outgoing) -> str | None:
        content = reply_content(message, self._usernames)
        return await retry_send(lambda: self._attempt(content))

    async def _attempt(self, content: dict[str, Any]) -> str | None:
        try:
            return await self._client.post_message(content)
        except error.RetryAfter as limit:
            raise TemporarySendError(explain(limit), seconds_to_wait(limit)) from None
        except error.TelegramError as failure:
            # Telegram has no idempotency key, so a request that may have arrived is never repeated.
            raise (TemporarySendError if was_never_sent(failure) else SendError)(explain(failure)) from None

    async def close(self) -> None:
        await self._client.disconnect()

"""Telegram, on python-telegram-bot. This module, `settings` and `content` work without it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from loopfuse.channels.telegram import content
from loopfuse.channels.telegram.settings import TelegramSettings
from loopfuse.sdk import Account, Channel, Gate, Rooms, Transport


class TelegramChannel(Channel[TelegramSettings]):
    settings = TelegramSettings
    rooms = Rooms(
        key="groups",
        id_pattern=r"-?\d+",
        prefix_pattern="telegram:|tg:",
        user_pattern=r"-?\d+",  # a chat can be a sender too, and its id is negative
        user_example="7012345678",
        allow_from_covers_rooms=True,
    )
    credential_keys = ("botToken", "tokenFile")
    requires = ("telegram",)
    extra = "telegram"
    max_message_size = content.MAX_SIZE
    bot_types = ("telegram.ext:Application",)

    def transport(self, account: Account[TelegramSettings]) -> Transport:
        from loopfuse.channels.telegram.transport import TelegramTransport

        return TelegramTransport(account)

    def protect(self, bot: Any, gate: Gate) -> None:
        from loopfuse.channels.telegram.protection import attach

        attach(bot, gate)

    def environment(self, account: str) -> Mapping[str, str]:
        return {"botToken": "TELEGRAM_BOT_TOKEN"} if account == "default" else {}

    def measure(self, text: str) -> int:
        return content.measure(text)

    def measure_mention(self, user_id: str) -> int:
        return content.MENTION_SIZE

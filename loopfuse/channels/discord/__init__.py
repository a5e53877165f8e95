"""Discord, on discord.py. This module, `settings`, `content`, `export` and `markup` work without it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from loopfuse.channels.discord import markup
from loopfuse.channels.discord.export import ChatExporterJson
from loopfuse.channels.discord.settings import DiscordSettings
from loopfuse.sdk import Account, Channel, Gate, Rooms, Transport


class DiscordChannel(Channel[DiscordSettings]):
    settings = DiscordSettings
    rooms = Rooms(
        key="channels", parent_key="guilds", id_pattern=r"\d+", prefix_pattern="discord:|user:|channel:"
    )
    credential_keys = ("token",)
    requires = ("discord",)
    extra = "discord"
    max_message_size = 2000
    bot_types = ("discord:Client",)  # Bot and the sharded classes derive from it
    export_reader = ChatExporterJson

    def transport(self, account: Account[DiscordSettings]) -> Transport:
        from loopfuse.channels.discord.transport import DiscordTransport

        return DiscordTransport(account)

    def protect(self, bot: Any, gate: Gate) -> None:
        from loopfuse.channels.discord.hooks import protect

        protect(bot, gate)

    def environment(self, account: str) -> Mapping[str, str]:
        return {"token": "DISCORD_BOT_TOKEN"} if account == "default" else {}

    def measure(self, text: str) -> int:
        return len(markup.escape(text))

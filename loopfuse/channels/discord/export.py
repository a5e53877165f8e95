"""DiscordChatExporter's JSON: one file for each channel or thread, or for each part of a long one."""

from __future__ import annotations

import re
from datetime import datetime
from functools import partial
from typing import Any

from loopfuse.channels.discord.content import SPEECH_TYPES, text_of
from loopfuse.sdk import BrokenRecord, Export, ExportFile, ExportReader, Facts, required

# The exporter writes a type that it has no name for as its number.
_SPEECH = frozenset({"Default", "Reply", "ChatInputCommand", "ContextMenuCommand", *map(str, SPEECH_TYPES)})
_SYSTEM = re.compile(r"\d+|Call|(?:Channel|Guild|Poll|Recipient|Thread)[A-Za-z]+")
_DIRECT_MESSAGES = "0"  # in place of a guild's id


class ChatExporterJson(ExportReader):
    title = "DiscordChatExporter JSON"

    def __init__(self, export: Export) -> None:
        super().__init__(export)
        self._last_bot_post = "", ""  # its id and its sender

    def read(self, file: ExportFile) -> bool:
        match file.preview():
            case {"guild": dict(), "channel": dict()}:
                pass
            case {"messages": list(records)} if any(isinstance(r, dict) and "author" in r for r in records):
                pass
            case _:
                return False
        header = {key: file.member(key) for key in ("guild", "channel")}
        guild, channel = (required(header, key, dict) for key in header)
        guild_id, room, thread = required(guild, "id", str), required(channel, "id", str), None
        self.export.name(guild_id, guild.get("name"))
        name = channel.get("name")
        if str(channel.get("type")).endswith("Thread"):
            self.export.name(room, name)
            room, thread, name = required(channel, "categoryId", str), room, channel.get("category")
        self.export.name(room, name and f"#{name}")
        file.each(
            partial(self._take, None if guild_id == _DIRECT_MESSAGES else guild_id, room, thread), "messages"
        )
        return True

    def _take(self, guild: str | None, room: str, thread: str | None, record: dict[str, Any]) -> None:
        if (kind := required(record, "type", str)) not in _SPEECH:
            if not _SYSTEM.fullmatch(kind):
                self.export.warn(f"records of the unknown type {kind[:40]!r} were taken for system events")
            self.export.add(None)
            return
        message_id, author = required(record, "id", str), required(record, "author", dict)
        sender, is_bot = required(author, "id", str), required(author, "isBot", bool)
        mentions = record.get("mentions")
        addressee = mentions[0]["id"] if mentions else ""
        if is_bot:
            if (reference := record.get("reference")) and reference.get("messageId") == self._last_bot_post[
                0
            ]:
                addressee = addressee or self._last_bot_post[1]
            self._last_bot_post = message_id, sender
        self.export.name(sender, author.get("nickname") or author.get("name"))
        self.export.add(
            Facts(
                self.export.channel,
                "",
                room,
                sender,
                addressee,
                is_bot,
                message_id,
                _text(record),
                None if message_id == thread else thread,  # a thread's starter is in its room's file too
                timestamp=_seconds(required(record, "timestamp", str)),
                parent=guild,
                is_direct=guild is None,
            )
        )


def _text(record: dict[str, Any]) -> str | None:
    if embeds := record.get("embeds"):
        # The export leaves out an embed's type, but a link's preview has that link for its address.
        content = record.get("content") or ""
        record["embeds"] = [embed for embed in embeds if not (embed.get("url") and embed["url"] in content)]
    if forwarded := record.get("forwardedMessage"):
        record["message_snapshots"] = [{"message": forwarded}]
    return text_of(record)


def _seconds(timestamp: str) -> float:
    try:
        moment = datetime.fromisoformat(timestamp)
        if moment.tzinfo is not None:
            return moment.timestamp()
    except ValueError:
        pass
    raise BrokenRecord("timestamp must be a time with its offset, such as 2026-03-01T09:30:00+00:00")

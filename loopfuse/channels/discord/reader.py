"""Gateway payloads to facts, for the transport and for `protect()` alike."""

from __future__ import annotations

from datetime import datetime

import discord

from loopfuse.channels.discord.content import (
    SPEECH_TYPES,
    Payload,
    created_at,
    is_bot,
    is_rewritten,
    text_of,
)
from loopfuse.sdk import Facts


class MessageReader:
    """Reads messages as one client meets them. The client's cache says which channels are threads."""

    def __init__(self, client: discord.Client, channel: str, account: str) -> None:
        self._client = client
        self._channel = channel
        self._account = account
        self._user: discord.ClientUser | None = None
        self._receiver = ""

    def read(self, message: Payload) -> Facts | None:
        """The facts of a MESSAGE_CREATE, or None if nobody wrote it."""
        # Every message of a protected bot pays for this, so a person's plain post takes no detour.
        get, client = message.get, self._client
        if get("type") not in SPEECH_TYPES:
            return None
        if (user := client.user) is not self._user and user is not None:
            self._user, self._receiver = user, str(user.id)

        author = message["author"]
        sender, from_bot = author["id"], author.get("bot", False)
        if webhook_id := get("webhook_id"):
            application_id = get("application_id")
            from_bot = is_bot(from_bot, webhook_id, application_id)
            if application_id == str(client.application_id):  # the bot speaks through its own webhook
                sender = self._receiver

        room, thread_id, guild_id, guild = message["channel_id"], None, get("guild_id"), None
        if (
            guild_id
            and (guild := client.get_guild(int(guild_id)))
            and (thread := guild.get_thread(int(room)))
        ):
            room, thread_id = str(thread.parent_id), room

        text = get("content")
        if from_bot or not text or get("attachments"):
            text = text_of(message)
        mentioned = bool(get("mentions") or get("mention_roles")) and self._pings_us(message, from_bot, guild)
        message_id = message["id"]
        return Facts(
            self._channel,
            self._account,
            room,
            sender,
            self._receiver,
            from_bot,
            message_id,
            text,
            thread_id,
            mentioned,
            created_at(message_id),
            guild_id,
            guild_id is None,
        )

    def read_update(self, update: Payload) -> Facts | None:
        """The facts of a MESSAGE_UPDATE. One that brings no new text, such as a link's preview, has none."""
        facts = self.read(update) if "author" in update else None
        if facts is not None:
            facts.is_edit = True
            if edited := update.get("edited_timestamp"):
                facts.timestamp = datetime.fromisoformat(edited).timestamp()
            if not is_rewritten(update):
                facts.text = None
        return facts

    def _pings_us(self, message: Payload, from_bot: bool, guild: discord.Guild | None) -> bool:
        me = self._receiver
        for user in message.get("mentions") or ():
            # A reply pings by default, so from a bot that shows no wish for an answer.
            if user["id"] == me and (not from_bot or _names(text_of(message) or "", me)):
                return True
        # Autocomplete offers the role that Discord made for the bot, under the same name.
        roles = message.get("mention_roles")
        return bool(roles and guild and (role := guild.self_role) and str(role.id) in roles)


def _names(text: str, user_id: str) -> bool:
    return f"<@{user_id}>" in text or f"<@!{user_id}>" in text

"""Finds the guilds and channels that the config keys by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import discord

from loopfuse.channels.discord.settings import DiscordSettings
from loopfuse.sdk import Account


class NamedRooms:
    def __init__(self, account: Account[DiscordSettings]) -> None:
        self._account = account
        # Kept once found: anyone can give another guild the same name.
        self._guild_ids: dict[str, int] = {}
        self._looked_up_for: dict[int, tuple[str, str]] = {}

    def resolve(self, client: discord.Client) -> None:
        for name in self._account.named_rooms:
            found = self._ids_of(name, client.guilds)
            if len(found) == 1:
                self._account.room_resolved(name, str(found[0]))
            else:
                problem = f"it fits {', '.join(map(str, found))}" if found else "the bot sees no such name"
                self._account.warn(f"cannot find {name!r}: {problem}; write its id in the config", once=True)

    def resolve_if_new(self, client: discord.Client, room: discord.abc.GuildChannel) -> None:
        """A room that was just made, joined or renamed may be the one that a name was waiting for."""
        if self._account.named_rooms and self._looked_up_for.get(room.id) != (room.guild.name, room.name):
            self._looked_up_for[room.id] = room.guild.name, room.name
            self.resolve(client)

    def _ids_of(self, name: str, guilds: Sequence[discord.Guild]) -> list[int]:
        if name.startswith("*/"):
            return _channels(name.removeprefix("*/"), guilds)
        # "<guild>/<channel>", where either part may hold a slash of its own.
        for slash in re.finditer("/", name):
            if inside := self._guilds(name[: slash.start()], guilds):
                return _channels(name[slash.end() :], inside)
        return [guild.id for guild in self._guilds(name, guilds)]

    def _guilds(self, key: str, guilds: Sequence[discord.Guild]) -> list[discord.Guild]:
        if known := self._guild_ids.get(key):
            return [guild for guild in guilds if guild.id == known]
        found = [guild for guild in guilds if key == str(guild.id) or _slug(key) == _slug(guild.name or "")]
        if len(found) == 1:
            self._guild_ids[key] = found[0].id
        return found


def _channels(name: str, guilds: Iterable[discord.Guild]) -> list[int]:
    found = [room for guild in guilds for room in guild.channels if _slug(room.name) == _slug(name)]
    # A new guild comes with a text channel and a voice channel that are both called "general".
    for kinds in (discord.TextChannel | discord.ForumChannel, discord.VoiceChannel | discord.StageChannel):
        if ids := [room.id for room in found if isinstance(room, kinds)]:
            return ids
    return []


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-") or name.removeprefix("#")

"""Merges the levels ahead of time, so that a message costs a few dictionary lookups.

Tables are built from the config alone: nothing in them grows with the conversations seen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic.alias_generators import to_snake

from loopfuse.core.config.channels import Channel, Entry, Key
from loopfuse.core.config.ids import ANY
from loopfuse.core.config.keys import LoopProtection
from loopfuse.core.config.levels import PROTECTION, Level, Setting
from loopfuse.core.config.validation import keys_of
from loopfuse.core.policy import Limits, Policy

# Setting -> the field that it fills.
LIMITS_FIELDS = {
    **{f"{PROTECTION}.{key}": to_snake(key) for key in keys_of(LoopProtection)},
    "bots": "bots",
    "people": "people",
}
POLICY_FIELDS = {key: to_snake(key) for key in ("allowBots", "requireMention", "responder")}


@dataclass(frozen=True, slots=True)
class Resolved:
    """Everything in force in one place."""

    limits: Limits
    policy: Policy
    settings: Mapping[str, Setting]
    levels: tuple[Level, ...]  # all that cover it, narrowest first
    listed: bool  # the allowlist of rooms covers it
    own: tuple[Level, ...]  # its entries by id
    unmatched: tuple[Level, ...]  # entries by a name that may turn out to be this place

    def get(self, key: str, default: Any = None) -> Any:
        setting = self.settings.get(key)
        return default if setting is None else setting.value


@dataclass(frozen=True, slots=True)
class Scope:
    """The rooms of one guild."""

    rooms: Mapping[str, Resolved]
    other_room: Resolved
    direct: Resolved


@dataclass(frozen=True, slots=True)
class AccountTable:
    parents: Mapping[str | None, Scope]
    other_parent: Scope
    channel: Channel
    home: Level  # where a new key for this account belongs
    switched_off: Level | None


def build_table(channel: Channel, account: str | None, names: Mapping[str, str]) -> AccountTable:
    """`names` maps the entry names that a transport has looked up to their ids."""
    return _TableBuilder(channel, account, names).build()


class _TableBuilder:
    def __init__(self, channel: Channel, account: str | None, names: Mapping[str, str]) -> None:
        self._channel = channel
        self._account = account
        self._outer = [*(section.level for section in channel.sections(account)), channel.defaults]
        # Each is keyed by guild id or "*", and each list keeps the account's entries before the channel's.
        self._guilds: dict[str, list[Level]] = defaultdict(list)
        self._rooms: dict[str, dict[str, list[Level]]] = defaultdict(dict)
        self._unmatched: dict[str, list[Level]] = defaultdict(list)
        self._unmatched_guilds: list[Level] = []
        self._names = names
        # From every entry: a guild whose rooms are all another account's is not thereby open to this one.
        self._lists_rooms = {
            self._parent_id(entry)
            for section in channel.sections(account)
            for entry in section.entries
            if entry.room
        }
        self._entries = channel.entries(account)
        for entry in self._entries:
            self._file(entry)

    def _parent_id(self, entry: Entry) -> str | None:
        return self._names.get(entry.parent.text) if entry.parent.is_name else entry.parent.text

    def _file(self, entry: Entry) -> None:
        parent = self._parent_id(entry)
        if entry.room is None:
            (self._guilds[parent] if parent else self._unmatched_guilds).append(entry.level)
            return
        room = self._names.get(entry.name) if entry.name else entry.room.text
        if parent:
            (self._rooms[parent].setdefault(room, []) if room else self._unmatched[parent]).append(
                entry.level
            )
        elif room and room != ANY:
            # The room's id shows that this is the named guild, so that guild's settings hold here already.
            wider = [other for other in self._entries if other.parent == entry.parent]
            levels = [
                other.level for key in (entry.room, Key(ANY), None) for other in wider if other.room == key
            ]
            self._rooms[ANY][room] = [*levels, *self._rooms[ANY].get(room, ())]
        else:
            self._unmatched_guilds.append(entry.level)

    def build(self) -> AccountTable:
        direct = self._merge(())
        other_parent = self._scope(ANY, direct)
        parents: dict[str | None, Scope] = {
            parent: self._scope(parent, direct) for parent in list(self._guilds) if parent != ANY
        }
        if parents:
            by_id = {
                room: scope.rooms[room]
                for parent, scope in parents.items()
                for room in self._rooms[parent or ANY]
                if room != ANY
            }
            parents[None] = replace(other_parent, rooms={**other_parent.rooms, **by_id})
        switched_off = self._channel.switched_off(self._account)
        return AccountTable(parents, other_parent, self._channel, self._outer[0], switched_off)

    def _scope(self, parent: str, direct: Resolved) -> Scope:
        parents = list(dict.fromkeys((parent, ANY)))
        shared = [level for key in parents for level in (*self._rooms[key].get(ANY, ()), *self._guilds[key])]
        by_id: dict[str, list[Level]] = defaultdict(list)
        for key in parents:
            for room, levels in self._rooms[key].items():
                by_id[room] += levels
        by_id.pop(ANY, None)
        covers_all = bool(self._guilds[parent]) and parent not in self._lists_rooms
        unmatched = [level for key in parents for level in self._unmatched[key]]
        if parent == ANY:
            unmatched += self._unmatched_guilds
        listed = covers_all or ANY in self._rooms[parent]
        other_room = self._merge(shared, listed=listed, unmatched=tuple(unmatched))
        rooms = {room: self._merge(shared, own=tuple(own), listed=True) for room, own in by_id.items()}
        return Scope(rooms, other_room, direct)

    def _merge(
        self,
        shared: Iterable[Level],
        *,
        own: tuple[Level, ...] = (),
        listed: bool = False,
        unmatched: tuple[Level, ...] = (),
    ) -> Resolved:
        settings: dict[str, Setting] = {}
        levels = (*own, *shared, *self._outer)
        for level in reversed(levels):
            settings.update(level.settings)
        if self._channel.shape.rooms.allow_from_covers_rooms and _lends_allow_from(settings):
            settings.setdefault("users", settings["allowFrom"])
        if not self._channel.shape.identifies_bots:
            settings[f"{PROTECTION}.enabled"] = Setting(False, "plugin", ())
        limits = _fields(LIMITS_FIELDS, settings)
        for name in ("max_bot_turns", "max_stale_turns"):
            if limits.get(name) is False:
                limits[name] = None
        policy = Policy(**_fields(POLICY_FIELDS, settings))
        return Resolved(Limits(**limits), policy, settings, levels, listed, own, unmatched)


def _lends_allow_from(settings: Mapping[str, Setting]) -> bool:
    # Opening a room is how OpenClaw's users admit all its members while direct messages stay theirs alone.
    policy, strict = settings.get("groupPolicy"), settings.get("allowlistOnly")
    is_open = policy and policy.value == "open" and not (strict and strict.value)
    return "allowFrom" in settings and not is_open


def _fields(fields: Mapping[str, str], settings: Mapping[str, Setting]) -> dict[str, Any]:
    return {name: settings[key].value for key, name in fields.items() if key in settings}

"""Reads one channel's block: its own level, its accounts, and the rooms under each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from loopfuse.core.config.ids import ANY, Ids
from loopfuse.core.config.keys import LevelKeys
from loopfuse.core.config.levels import Level, LevelReader
from loopfuse.core.config.problems import KeyPath
from loopfuse.core.config.validation import NOT_AN_OBJECT, keys_of
from loopfuse.core.shape import ChannelShape


@dataclass(frozen=True, slots=True)
class Key:
    """How an entry names its room or guild."""

    text: str  # an id, "*", or a name
    is_name: bool = False


@dataclass(frozen=True, slots=True)
class Entry:
    """A room's entry, or with no `room` a guild's. Where a channel has no guilds, `parent` is "*"."""

    level: Level
    parent: Key
    room: Key | None
    in_parent: bool = False  # the channel has guilds

    @property
    def name(self) -> str | None:
        """What a transport must look up. Room names repeat across guilds, so they carry the guild's key."""
        key = self.room or self.parent
        if not key.is_name:
            return None
        return f"{self.parent.text}/{key.text}" if self.room and self.in_parent else key.text


@dataclass(frozen=True, slots=True)
class Section:
    """The block of a channel or of an account."""

    level: Level
    entries: tuple[Entry, ...] = ()
    own_keys: Mapping[str, Any] = field(default_factory=dict, repr=False)  # the plugin's, as written


@dataclass(frozen=True, slots=True)
class Channel:
    name: str
    shape: ChannelShape
    defaults: Level
    section: Section
    accounts: Mapping[str, Section] = field(default_factory=dict)

    def sections(self, account: str | None) -> list[Section]:
        """Narrowest first."""
        own = None if account is None else self.accounts.get(account)
        return [own, self.section] if own else [self.section]

    def entries(self, account: str | None) -> list[Entry]:
        entries = (entry for section in self.sections(account) for entry in section.entries)
        return [entry for entry in entries if entry.level.get("account", account) == account]

    def named_accounts(self) -> list[str]:
        # A room's `account` may name one that has no block of its own, such as the default account.
        bound = (entry.level.get("account") for entry in self.section.entries)
        return list(dict.fromkeys((*self.accounts, *filter(None, bound))))

    def switched_off(self, account: str | None) -> Level | None:
        levels = (*(section.level for section in self.sections(account)), self.defaults)
        return next((level for level in levels if level.get("enabled") is False), None)


class ChannelReader:
    def __init__(self, name: str, shape: ChannelShape | None, levels: LevelReader) -> None:
        self._name = name
        self._served = shape is not None
        self._shape = shape or ChannelShape()
        self._levels = levels
        self._problems = levels.problems
        rooms = self._shape.rooms
        self._ids = Ids(name, rooms, levels.secrets, levels.problems)
        self._room_keys = (rooms.key, *rooms.other_keys)
        self._holder_keys = (rooms.parent_key,) if rooms.parent_key else self._room_keys
        self._accounts_off: set[str] = set()

    def read(self, table: Mapping[str, Any], defaults: Level) -> Channel:
        path = ("channels", self._name)
        enabled = defaults.get("enabled") is not False and self._is_enabled(table)
        blocks = list(self._objects(table, "accounts", path))
        self._accounts_off = {account for account, block, _ in blocks if not self._is_enabled(block)}
        section = self._section("channel", table, path, enabled)
        accounts = {
            account: self._section("account", block, at, enabled and account not in self._accounts_off)
            for account, block, at in blocks
        }
        return Channel(self._name, self._shape, self._ids.normalise(defaults), section, accounts)

    def _is_enabled(self, table: Mapping[str, Any]) -> bool:
        return self._levels.peek(table, "enabled") is not False

    def _section(self, name: str, table: Mapping[str, Any], path: KeyPath, enabled: bool) -> Section:
        structure = (*self._holder_keys, "accounts")
        plugin_keys = keys_of(self._shape.settings) if self._shape.settings else ()
        level = self._level(name, table, path, (*structure, *plugin_keys), enabled)
        own_keys = {
            key: value
            for key, value in table.items()
            if key in plugin_keys or (key not in structure and key not in keys_of(LevelKeys))
        }
        return Section(level, tuple(self._entries(table, path, enabled)), own_keys)

    def _entries(self, table: Mapping[str, Any], path: KeyPath, enabled: bool) -> Iterator[Entry]:
        parent_key = self._shape.rooms.parent_key
        if parent_key is None:
            yield from self._rooms(table, path, Key(ANY), enabled)
            return
        for written, block, at in self._objects(table, parent_key, path):
            parent = self._key(written, at)
            yield Entry(self._level("guild", block, at, self._room_keys, enabled), parent, None)
            yield from self._rooms(block, at, parent, enabled)

    def _rooms(self, table: Mapping[str, Any], path: KeyPath, parent: Key, enabled: bool) -> Iterator[Entry]:
        for key in self._room_keys:
            for written, block, at in self._objects(table, key, path):
                level, room = self._level("room", block, at, (), enabled), self._key(written, at)
                yield Entry(level, parent, room, in_parent=self._shape.rooms.parent_key is not None)

    def _level(
        self, name: str, table: Mapping[str, Any], path: KeyPath, other_keys: tuple[str, ...], enabled: bool
    ) -> Level:
        if name in ("room", "guild") and self._levels.peek(table, "account") in self._accounts_off:
            enabled = False
        if not enabled:
            # It will never be called, so its module and its variables need not exist.
            table = {key: value for key, value in table.items() if key != "responder"}
        level = self._levels.read(name, table, path, other_keys, in_use=enabled and self._served)
        return self._ids.normalise(level)

    def _key(self, written: str, path: KeyPath) -> Key:
        text = self._ids.bare(self._levels.secrets.resolve(written, path, self._problems).strip())
        return Key(text, self._ids.is_name(text))

    def _objects(
        self, table: Mapping[str, Any], key: str, path: KeyPath
    ) -> Iterator[tuple[str, Mapping[str, Any], KeyPath]]:
        """The members of `table[key]`, an object of objects."""
        # With no plugin, we cannot know that another program's channel does not lay this key out otherwise.
        report = self._problems.error if self._served else self._problems.warn
        members = table.get(key, {})
        fix = f'write it as {key}: {{ "<id>": {{}} }}, with one object for each id'
        if not isinstance(members, Mapping):
            report((*path, key), f"{NOT_AN_OBJECT}; {fix}")
            return
        for name, block in members.items():
            at = (*path, key, name)
            if not isinstance(block, Mapping):
                report(at, f"{NOT_AN_OBJECT}; {fix}")
            elif name == "botLoopProtection":
                self._problems.error(at, f"stands where an id belongs; put it inside an entry of {key}")
            else:
                yield name, block, at

"""Reads one level (defaults, a channel, an account, a guild or a room) into flat settings."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from loopfuse.core.config.keys import LevelKeys, LoopProtection, Responder, RoomKeys
from loopfuse.core.config.problems import KeyPath, Problems
from loopfuse.core.config.secrets import Secrets
from loopfuse.core.config.spelling import misspelt
from loopfuse.core.config.validation import keys_of, read_block
from loopfuse.core.policy import ResponderSpec

PROTECTION = "botLoopProtection"
LIMIT_KEYS = tuple(key for key in keys_of(LoopProtection) if key != "enabled")

# Written key -> the setting it feeds. Where two feed one setting, the later in this table wins.
_SHARED = {
    **{f"{PROTECTION}.{key}": f"{PROTECTION}.{key}" for key in keys_of(LoopProtection)},
    **{key: key for key in ("bots", "people", "allowBots", "requireMention", "responder")},
    **{key: key for key in ("groupPolicy", "allowlistOnly", "dm.enabled")},
    "dm.policy": "dmPolicy",
    "dmPolicy": "dmPolicy",
    "dm.allowFrom": "allowFrom",
    "groupAllowFrom": "users",
}
_OUTER = {**_SHARED, "allowFrom": "allowFrom", "users": "users", "enabled": "enabled"}
_ROOM = {
    **_SHARED,
    "allowFrom": "users",
    "users": "users",
    "roles": "roles",
    "allow": "room.enabled",
    "enabled": "room.enabled",
    "autoReply": "requireMention",
    "account": "account",
}
_ROOM_ACCESS = ("enabled", "allow", "groupPolicy", "groupAllowFrom", "allowFrom", "users", "roles")
_ACCESS = (*_ROOM_ACCESS, "dmPolicy", "dm")


@dataclass(frozen=True, slots=True)
class Setting:
    value: Any
    level: str
    path: KeyPath


@dataclass(eq=False, slots=True)
class Level:
    """Besides what `explain` lists, `settings` may hold "rooms.blocked" and "dm.blocked"."""

    name: str
    path: KeyPath
    settings: dict[str, Setting] = field(default_factory=dict)

    def put(self, key: str, value: Any, *written: str) -> None:
        self.settings[key] = Setting(value, self.name, (*self.path, *written))

    def get(self, key: str, default: Any = None) -> Any:
        return self.settings[key].value if key in self.settings else default


class LevelReader:
    def __init__(self, secrets: Secrets, problems: Problems) -> None:
        self.secrets = secrets
        self.problems = problems
        self.paths: set[KeyPath] = set()
        self.responders: dict[ResponderSpec, None] = {}

    def read(
        self, name: str, table: Mapping[str, Any], path: KeyPath, other_keys: Collection[str], *, in_use: bool
    ) -> Level:
        """`other_keys` are ours too, but read elsewhere.

        Access keys of a channel that is not `in_use` may follow another program's rules, so a fault in one
        denies and warns instead of failing the whole file.
        """
        is_room = name in ("room", "guild")
        model, feeds = (RoomKeys, _ROOM) if is_room else (LevelKeys, _OUTER)
        self.paths.add(path)
        self._check_spelling(table, path, (*keys_of(model), *other_keys), is_room)
        level = Level(name, path)
        written: dict[str, Any] = {}
        for key in table:
            if key in keys_of(model):
                written.update(self._read_key(model, key, table[key], level, in_use or key not in _ACCESS))
        for key, setting in feeds.items():
            if key in written:
                level.put(setting, self._convert(key, written[key], path), *key.split("."))
        self._block_unenforceable(level, table, "topics" if is_room else "direct")
        self._warn(level)
        return level

    def peek(self, table: Mapping[str, Any], key: str) -> Any:
        """One plain key's value, ahead of `read`, which reports its faults. None if unset or faulty."""
        if key not in table:
            return None
        block = read_block(RoomKeys, {key: table[key]}, (), self.secrets, Problems(self.problems.file_of))
        return block and block.model_dump(by_alias=True, exclude_unset=True)[key]

    def _check_spelling(
        self, table: Mapping[str, Any], path: KeyPath, ours: tuple[str, ...], is_room: bool
    ) -> None:
        for key, value in table.items():
            if key in ours:
                continue
            meant = key if key in LIMIT_KEYS else misspelt(key, value, (*ours, *LIMIT_KEYS))
            if meant in LIMIT_KEYS:
                self.problems.error((*path, key), f"write it as {PROTECTION}: {{ {meant}: ... }}")
            elif meant and (is_room or meant != "users" or isinstance(value, list)):  # `user` is a login name
                self.problems.error((*path, key), f"unknown key; did you mean {meant}?")

    def _read_key(
        self, model: type[LevelKeys], key: str, value: Any, level: Level, needed: bool
    ) -> Iterator[tuple[str, Any]]:
        problems = self.problems if needed else Problems(self.problems.file_of)
        block = read_block(model, {key: value}, level.path, self.secrets, problems)
        if not needed and problems.errors:
            for at, message in problems.errors.items():
                self.problems.warn(at, f"{message} (nobody is admitted here until then)")
            level.put("rooms.blocked", True, key)
            level.put("dm.blocked", True, key)
        elif block is not None and key == "responder":
            yield key, block.responder
        elif block is not None:
            checked = block.model_dump(by_alias=True, exclude_unset=True)[key]
            if isinstance(checked, dict):
                yield from ((f"{key}.{inner}", item) for inner, item in checked.items())
            else:
                yield key, checked

    def _convert(self, key: str, value: Any, path: KeyPath) -> Any:
        if isinstance(value, Responder):
            file = self.problems.file_of((*path, key, "callable"))
            given = value.model_dump(exclude_unset=True)
            spec = ResponderSpec(**given, folder=str(file.parent) if file and value.callable else None)
            self.responders[spec] = None
            return spec
        if key == "autoReply":
            return not value
        return "allowlist" if value == "pairing" and key != "account" else value

    def _block_unenforceable(self, level: Level, table: Mapping[str, Any], key: str) -> None:
        """OpenClaw can restrict single topics of a room, and single direct chats. We have no such level."""
        entries = table.get(key)
        if isinstance(entries, Mapping) and any(_restricts(entry) for entry in entries.values()):
            what = "this room" if key == "topics" else "every direct message"
            level.put("rooms.blocked" if key == "topics" else "dm.blocked", True, key)
            message = f"access rules here cannot be enforced, so {what} is refused; move them one level up"
            self.problems.warn((*level.path, key), message)

    def _warn(self, level: Level) -> None:
        def warn(key: str, message: str) -> None:
            self.problems.warn(level.settings[key].path, message)

        if level.get(f"{PROTECTION}.enabled") is False:
            fix = "to lift only the pair window, remove this and raise maxEventsPerWindow"
            warn(f"{PROTECTION}.enabled", f"false switches every loop rule off here; {fix}")
        if level.get("roles"):
            warn("roles", "roles cannot be checked, so they admit nobody; list the senders in users")
        if level.get("users") == []:
            warn("users", 'an empty list admits nobody; remove it, or write ["*"], to admit everyone')


def _restricts(entry: object) -> bool:
    return isinstance(entry, Mapping) and (
        entry.get("enabled") is False
        or "allowFrom" in entry
        or any(entry.get(key, "open") != "open" for key in ("groupPolicy", "dmPolicy"))
    )

"""Reads a whole document, and reports our keys wherever they stand without effect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from loopfuse.core.config.blocks import Gateway, Hooks, Store
from loopfuse.core.config.channels import Channel, ChannelReader
from loopfuse.core.config.doubts import warn_of_doubts
from loopfuse.core.config.keys import LevelKeys
from loopfuse.core.config.levels import LIMIT_KEYS, PROTECTION, Level, LevelReader
from loopfuse.core.config.patches import NOT_FINITE, is_finite
from loopfuse.core.config.problems import KeyPath, Problems
from loopfuse.core.config.secrets import Secrets
from loopfuse.core.config.spelling import misspelt, misspelt_channel
from loopfuse.core.config.validation import NOT_AN_OBJECT, ModelT, check_spelling, keys_of, read_block
from loopfuse.core.shape import ShapeLookup

_TOP_LEVEL = ("channels", "store", "gateway", "hooks", "secrets", "accessGroups", "$include")
# Often written at the top level, where OpenClaw refuses them too.
_COMMON_CHANNELS = ("discord", "googlechat", "matrix", "slack", "telegram")
_LAYERED = (*keys_of(LevelKeys), *LIMIT_KEYS)
_ONLY_OURS = (PROTECTION, "maxEventsPerWindow", "maxBotTurns", "maxStaleTurns")


class Reading:
    """All that a document says. Raises `ConfigError` with every problem in it."""

    def __init__(self, secrets: Secrets, shapes: ShapeLookup) -> None:
        self._secrets = secrets
        self._shapes = shapes
        self._root = secrets.document.root
        self.problems = Problems(secrets.document.file_of)
        self._levels = LevelReader(secrets, self.problems)
        self.defaults = Level("defaults", ("channels", "defaults"))
        self.channels: dict[str, Channel] = {}
        self.unserved: list[str] = []

        self._check_top_level()
        self._read_channels()
        self._find_strays(self._root, ())
        self.store = self._block(Store, "store")
        self.gateway = self._block(Gateway, "gateway")
        self.hooks = self._block(Hooks, "hooks")
        self.responders = tuple(self._levels.responders)
        self.problems.raise_errors()
        for channel in self.channels.values():
            warn_of_doubts(channel, secrets, self.problems)

    def _block(self, model: type[ModelT], key: str) -> ModelT | None:
        if key not in self._root:
            return None
        return read_block(model, self._root[key], (key,), self._secrets, self.problems)

    def _check_top_level(self) -> None:
        check_spelling(self._root, _TOP_LEVEL, (), self.problems)
        for key, value in self._root.items():
            if key in _COMMON_CHANNELS or key == "defaults":
                self.problems.error((key,), f"move it to channels.{key}")
            elif key not in _TOP_LEVEL:
                self._refuse_layered(key, value, ())
        if isinstance(gateway := self._root.get("gateway"), Mapping) and "rateLimit" in gateway:
            self.problems.error(("gateway", "rateLimit"), "move it to gateway.auth.rateLimit")
        if not is_finite(self._root.get("accessGroups")):  # `config.get` returns this block as it is
            self.problems.error(("accessGroups",), NOT_FINITE)
        if self._root.get("bindings"):
            self.problems.warn(("bindings",), "is not read; give each account or room a responder instead")

    def _refuse_layered(self, key: str, value: Any, path: KeyPath) -> bool:
        meant = key if key in _LAYERED else misspelt(key, value, _ONLY_OURS)
        if meant:
            home = f"{PROTECTION}.{meant}" if meant in LIMIT_KEYS else meant
            self.problems.error((*path, key), f"has no effect here; move it to channels.defaults.{home}")
        return meant is not None

    def _read_channels(self) -> None:
        channels = self._root.get("channels", {})
        if not isinstance(channels, Mapping):
            self.problems.error(("channels",), f"{NOT_AN_OBJECT}, with one key for each channel")
            return
        check_spelling(channels, ("defaults",), ("channels",), self.problems)
        if isinstance(defaults := channels.get("defaults"), Mapping):
            self.defaults = self._levels.read("defaults", defaults, self.defaults.path, (), in_use=True)
            # Its lists of ids must be checked even if no channel is configured.
            ChannelReader("defaults", None, self._levels).read({}, self.defaults)
        for name, table in channels.items():
            if self._refuse_layered(name, table, ("channels",)) or name == "modelByChannel":
                continue
            if not isinstance(table, Mapping):
                self.problems.error(("channels", name), NOT_AN_OBJECT)
            elif name != "defaults":
                self._read_channel(name, table)

    def _read_channel(self, name: str, table: Mapping[str, Any]) -> None:
        shape = self._shapes(name)
        if shape is None:
            self.unserved.append(name)
            miscased = name != name.lower() and self._shapes(name.lower())
            if meant := name.lower() if miscased else misspelt_channel(name, (*_COMMON_CHANNELS, "local")):
                self.problems.error(("channels", name), f"unknown channel; did you mean {meant}?")
        self.channels[name] = ChannelReader(name, shape, self._levels).read(table, self.defaults)

    def _find_strays(self, table: Mapping[str, Any], path: KeyPath) -> None:
        for key, value in table.items():
            at = (*path, key)
            if at in self.problems.errors or (key.startswith("_") and at not in self._levels.paths):
                continue
            if key not in _ONLY_OURS:
                if isinstance(value, Mapping):
                    self._find_strays(value, at)
            elif path not in self._levels.paths:
                self._report_stray(at)

    def _report_stray(self, path: KeyPath) -> None:
        name = path[1] if path[0] == "channels" else None
        if name in self.unserved:
            self.problems.warn(path, "is not read, because no plugin says where this channel's rooms are")
        elif name in self.channels:
            rooms = self.channels[name].shape.rooms
            room = ".<id>.".join(filter(None, (rooms.parent_key, rooms.key))) + ".<id>"
            homes = f"the channel, accounts.<id> or {room}"
            self.problems.error(path, f"has no effect here; limits go in {PROTECTION} under {homes}")
        else:
            report = self.problems.error if name else self.problems.warn
            report(path, f"has no effect here; limits go in channels.<name or defaults>.{PROTECTION}")

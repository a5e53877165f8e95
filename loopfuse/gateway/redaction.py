"""The config as callers may see it. Only keys that are known to be harmless keep their values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from loopfuse.core.config.accounts import PATH_SUFFIX, SECRET_KEY
from loopfuse.core.config.blocks import Gateway, Hooks, Store
from loopfuse.core.config.keys import Responder, RoomKeys
from loopfuse.core.config.patches import ABSENT
from loopfuse.core.config.problems import ConfigError, KeyPath, located
from loopfuse.core.config.validation import keys_of
from loopfuse.core.shape import ChannelShape, ShapeLookup

REDACTED = "__OPENCLAW_REDACTED__"

_BLOCKS: Mapping[str, type[BaseModel]] = {"gateway": Gateway, "hooks": Hooks, "store": Store}


def redacted(root: Mapping[str, Any], shapes: ShapeLookup) -> dict[str, Any]:
    """`root` as it was written, with no variable filled in."""
    shown: dict[str, Any] = dict.fromkeys(root, REDACTED)
    for key, value in root.items():
        if key in _BLOCKS:
            shown[key] = _block(value, _BLOCKS[key])
        elif key == "channels":
            shown[key] = {name: _level(value[name], shapes(name) or ChannelShape()) for name in value}
        elif key == "accessGroups":
            shown[key] = value
    return shown


def restored(value: Any, stored: Any, path: KeyPath = ()) -> Any:
    """`value` with each placeholder replaced by what `stored` has in the same place. Raises `ConfigError`."""
    if value == REDACTED:
        if stored is ABSENT:
            raise ConfigError(located(None, path, "is redacted, but nothing is stored here; write the value"))
        return stored
    if isinstance(value, list):
        # Lists are shown or hidden whole, so nothing inside one stands for a stored value.
        return [restored(item, ABSENT, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        known = stored if isinstance(stored, Mapping) else {}
        return {key: restored(item, known.get(key, ABSENT), (*path, key)) for key, item in value.items()}
    return value


def _level(table: Any, shape: ChannelShape) -> Any:
    """A channel, an account, a guild or a room."""
    if not isinstance(table, Mapping):
        return REDACTED
    holders = ("accounts", shape.rooms.key, shape.rooms.parent_key, *shape.rooms.other_keys)
    shown = {}
    for key, value in table.items():
        if key in holders and isinstance(value, Mapping):
            shown[key] = {name: _level(entry, shape) for name, entry in value.items()}
        elif shape.settings and key in keys_of(shape.settings):
            shown[key] = _setting(key, value, shape.settings)
        else:
            shown[key] = _setting(key, value, RoomKeys)
    return shown


def _block(table: Any, model: type[BaseModel]) -> Any:
    if not isinstance(table, Mapping):
        return REDACTED
    return {key: _setting(key, value, model) for key, value in table.items()}


def _setting(key: str, value: Any, model: type[BaseModel]) -> Any:
    kind = keys_of(model).get(key)
    if model is Responder and key == "headers" and isinstance(value, Mapping):
        return dict.fromkeys(value, REDACTED)
    if kind is None or _is_secret(key, model):
        return REDACTED
    if isinstance(value, Mapping):
        inner = [each for each in _types_in(kind) if issubclass(each, BaseModel)]
        if len(inner) != 1:
            return REDACTED
        if any(issubclass(each, Mapping) for each in _types_in(kind)):
            return {name: _block(entry, inner[0]) for name, entry in value.items()}
        return _block(value, inner[0])
    return value if all(map(_is_plain, value if isinstance(value, list) else [value])) else REDACTED


def _is_secret(key: str, model: type[BaseModel]) -> bool:
    kinds = _types_in(keys_of(model)[key])
    return (
        any(issubclass(kind, SecretStr | SecretBytes | Secret) for kind in kinds)
        # A plugin may have declared its secret as a plain string, and people paste one in place of its path.
        or bool(SECRET_KEY.search(key))
        or key.endswith(PATH_SUFFIX)
        or (model is Responder and key == "url")
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, str):
        _, is_url, rest = value.partition("://")
        return not (is_url and ("@" in rest or "?" in rest))
    if isinstance(value, float):
        return math.isfinite(value)  # JSON5 has numbers that JSON cannot carry
    return not isinstance(value, Mapping | list)


def _types_in(annotation: Any) -> Iterator[type]:
    if isinstance(kind := get_origin(annotation) or annotation, type):
        yield kind
    for argument in get_args(annotation):
        yield from _types_in(argument)

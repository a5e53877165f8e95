"""What the core is told about a channel, so that it can read that channel's config."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass(frozen=True, slots=True)
class Rooms:
    """Where a channel's rooms live in the config, and how its ids are spelled there."""

    key: str = "groups"  # rooms are at <key>.<id>
    parent_key: str | None = None  # if set, at <parent_key>.<parent id>.<key>.<id>
    other_keys: tuple[str, ...] = ()  # other spellings of `key` that real configs use
    id_pattern: str | None = None  # a room or parent key that does not match it in full is a name
    prefix_pattern: str | None = None  # removed from the start of room keys and of user ids
    user_pattern: str | None = None  # an entry of `bots`, `people` or `exempt` must match it in full
    user_example: str | None = None  # a user id, for the error when an entry does not
    allow_from_covers_rooms: bool = False  # `allowFrom` stands in for an unset `groupAllowFrom`

    def could_be_user(self, text: str) -> bool:
        return self.user_pattern is None or re.fullmatch(self.user_pattern, text) is not None


@dataclass(frozen=True, slots=True)
class ChannelShape:
    rooms: Rooms = Rooms()
    settings: type[BaseModel] | None = None  # the channel's own keys, such as credentials
    credential_keys: tuple[str, ...] = ()  # any of these at channel level makes a default account
    environment: Callable[[str], Mapping[str, str]] = field(default=lambda account: {})
    """For an account id: config key -> the variable that supplies it when the config does not."""
    open_by_default: bool = False
    identifies_bots: bool = True


ShapeLookup = Callable[[str], ChannelShape | None]
"""A channel's shape by name, or None when no working plugin serves it. Never raises."""

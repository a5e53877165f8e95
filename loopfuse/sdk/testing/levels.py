"""A config that sets one limit at every level that a channel has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from loopfuse.core.facts import Facts
from loopfuse.core.shape import Rooms

Level = tuple[str, ...]


def levels_of(facts: Facts, rooms: Rooms) -> list[Level]:
    """The places under `channels` that apply to a message, narrowest first."""
    sections = [(facts.channel, "accounts", facts.account), (facts.channel,)]
    parent = (rooms.parent_key, str(facts.parent)) if rooms.parent_key else ()
    return [
        *((*section, *parent, rooms.key, room) for room in (facts.conversation, "*") for section in sections),
        *((*section, *parent) for section in sections if parent),
        *sections,
        ("defaults",),
    ]


def limited_at(levels: Sequence[Level]) -> dict[str, Any]:
    """A `channels` block in which the first level allows 1 message, the second 2, and so on."""
    channels: dict[str, Any] = {}
    for limit, level in enumerate(levels, 1):
        block = channels
        for key in level:
            block = block.setdefault(key, {})
        block["botLoopProtection"] = {"maxEventsPerWindow": limit}
    return channels

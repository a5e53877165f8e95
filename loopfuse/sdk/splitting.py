"""Cuts a reply into messages that fit a platform's limit."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from typing import Any
from uuid import uuid4

from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply, SendError
from loopfuse.sdk.channel import Channel, Outgoing

MAX_PARTS = 20
CUT_SHORT = "[reply cut short]"

# Best first: paragraph, line, sentence, word. Each pattern ends where the part should.
_BREAKS = tuple(
    re.compile(f".*(?:{pattern})", re.DOTALL)
    for pattern in (r"(?=\n\r?\n)", r"(?=\n)", r"[.!?](?=\s)|[。！？]", r"(?=[ \t])")
)
_VISIBLE = re.compile(r"\S")
_JOINER = "\u200d"


def outgoing_parts(channel: Channel[Any], to: Facts, reply: Reply) -> list[Outgoing]:
    """The messages that carry `reply`. None at all if it is blank and pings nobody."""
    mentions = tuple(dict.fromkeys(reply.mentions))
    reserved = sum(map(channel.measure_mention, mentions))
    whole = reply.text.encode(errors="replace").decode()  # no platform takes half a surrogate pair
    texts = split_text(whole, channel.max_message_size, channel.measure, reserved=reserved)
    if len(texts) > MAX_PARTS:
        texts[MAX_PARTS:] = [CUT_SHORT]
    if mentions and not texts:
        texts = [""]
    key = uuid4().hex
    return [Outgoing(to, text, () if n else mentions, f"{key}-{n}") for n, text in enumerate(texts)]


def split_text(text: str, limit: int, measure: Callable[[str], int] = len, *, reserved: int = 0) -> list[str]:
    """Parts that each measure at most `limit`, the first `reserved` less. Only spacing at the cuts is lost.

    Stops at one part more than `MAX_PARTS`, so that a runaway reply costs no more than a long one.
    """
    parts: list[str] = []
    start = 0
    while len(parts) <= MAX_PARTS and (visible := _VISIBLE.search(text, start)):
        room = limit if parts else limit - reserved
        if start:
            # A part that opens a line keeps that line's indent.
            start = text.rfind("\n", start, visible.start()) + 1 or visible.start()
        end = _furthest_end(text, start, room, measure)
        if end <= visible.start():  # the indent alone would fill the message
            start = visible.start()
            end = _furthest_end(text, start, room, measure)
        if end == start:
            raise SendError(f"a message holds {limit}, which leaves no room for text beside its mentions")
        if end == len(text):
            return [*parts, text[start:]]
        end = _natural_end(text, max(visible.end(), (start + end) // 2), end)
        parts.append(text[start:end].rstrip())
        start += len(parts[-1])
    return parts


def _furthest_end(text: str, start: int, room: int, measure: Callable[[str], int]) -> int:
    window = text[start : start + max(room, 0)]
    if measure(window) <= room:
        return start + len(window)
    return start + bisect_right(range(1, len(window)), room, key=lambda size: measure(window[:size]))


def _natural_end(text: str, earliest: int, latest: int) -> int:
    for pattern in _BREAKS:
        # One character further, since the space at a cut need not fit.
        if (found := pattern.match(text, earliest, latest + 1)) and found.end() <= latest:
            return found.end()
    return next((end for end in range(latest, earliest, -1) if not _joined(text, end)), latest)


def _joined(text: str, at: int) -> bool:
    """Whether a cut before `at` would part a letter from its accent, or break up an emoji."""
    return (
        _JOINER in text[at - 1 : at + 1]
        or unicodedata.category(text[at]).startswith("M")
        or "\U0001f3fb" <= text[at] <= "\U0001f3ff"  # skin tones
    )

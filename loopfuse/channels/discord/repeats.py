"""Two kinds of post reach a bot in two steps. Each should be answered once, and with its text."""

from __future__ import annotations

from collections import deque

from loopfuse.channels.discord.content import Payload, is_placeholder, is_proxied
from loopfuse.sdk import Facts

_REMEMBERED = 500
_PROXY_SECONDS = 10.0


class Repeats:
    def __init__(self) -> None:
        self._placeholders: deque[str | None] = deque(maxlen=_REMEMBERED)
        self._said_by_people: deque[Facts] = deque(maxlen=_REMEMBERED)

    def settle(self, facts: Facts, payload: Payload) -> Facts | None:
        """What to hand over for this payload, if anything."""
        if is_placeholder(payload):
            self._placeholders.append(facts.id)
            return None
        if facts.is_edit:
            if facts.id in self._placeholders:
                self._placeholders.remove(facts.id)
                facts.is_edit = False
            elif facts.text is None:
                return None
        elif is_proxied(payload):
            if any(_is_repost(facts, original) for original in self._said_by_people):
                return None
        elif not facts.sender_is_bot:
            self._said_by_people.append(facts)
        return facts


def _is_repost(proxied: Facts, original: Facts) -> bool:
    """PluralKit deletes a person's message and posts it again, without the tag that chose the persona."""
    return (
        (proxied.conversation, proxied.thread) == (original.conversation, original.thread)
        and abs((proxied.timestamp or 0) - (original.timestamp or 0)) < _PROXY_SECONDS
        and bool(proxied.text and proxied.text in (original.text or ""))
        and (original.mentioned or not proxied.mentioned)
    )

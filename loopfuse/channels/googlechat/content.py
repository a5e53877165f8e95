"""The body of a reply, and its size."""

from __future__ import annotations

import json
import re
from typing import Any

from loopfuse.channels.googlechat.events import thread_name
from loopfuse.sdk import Outgoing

# A whole message may take 32,000 bytes. The thread's name and the envelope need the rest.
MAX_SIZE = 31_000

_TAG = re.compile(r"(?:<\s*[^\s<>]*)+")
_LIVE = re.compile(r"<\s*(?:users/|customEmojis/|chat-)|://|\|", re.IGNORECASE)  # a mention, emoji or link
_USER = re.compile(r"users/[\w.@+-]+")


def measure(text: str) -> int:
    return len(json.dumps(_escaped(text), ensure_ascii=False).encode()) - len('""')


def reply_body(message: Outgoing) -> dict[str, Any]:
    pings = [f"<{user}>" if _USER.fullmatch(user) else user.replace("<", "") for user in message.mentions]
    body: dict[str, Any] = {"text": " ".join(filter(None, [*pings, _escaped(message.text)]))}
    # New apps default to Markdown, where "[label](url)" is a link and mentions are written otherwise.
    body["markupSyntax"] = "MARKUP_SYNTAX_CHAT"
    if message.to.thread:
        # By name: a `threadKey` is private to each app, so it would start another thread.
        body["thread"] = {"name": thread_name(message.to.thread)}
    return body


def _escaped(text: str) -> str:
    # Chat's markup has no escape character, so a zero-width space breaks the tag.
    return _TAG.sub(lambda tag: tag[0].replace("<", "<\u200b") if _LIVE.search(tag[0]) else tag[0], text)

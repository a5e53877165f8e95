"""The content of a reply, and its size."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from loopfuse.sdk import Outgoing

MAX_SIZE = 4096
MENTION_SIZE = len("@ ") + 32  # the longest username
DIRECT_TOPIC = "direct:"  # before the id of a topic in a channel's direct messages

_MAX_ENTITIES = 100  # Telegram ignores any more
_USER_ID = re.compile(r"[0-9]{1,20}")
# What Telegram would turn into a mention or a command by itself.
_LIVE_WORD = re.compile(r"(?<![\w/<>])/\w++(?:@\w+)?(?!/)|(?<!\w)@\w+", re.ASCII)


def measure(text: str) -> int:
    """UTF-16 code units, in which Telegram also gives an entity's place."""
    return len(text.encode("utf-16-le")) // 2


def reply_content(message: Outgoing, usernames: Mapping[str, str]) -> dict[str, Any]:
    """The parameters of sendMessage."""
    to = message.to
    lead, entities = "", []
    # A chat that posts as itself cannot be mentioned.
    for user_id in filter(_USER_ID.fullmatch, message.mentions):
        if username := usernames.get(user_id):  # most bots look only for their @username
            label = f"@{username}"
            entity: dict[str, Any] = {"type": "mention"}
        else:
            label = user_id
            entity = {
                "type": "text_mention",
                "user": {"id": int(label), "is_bot": False, "first_name": label},
            }
        entities.append({**entity, "offset": len(lead), "length": len(label)})
        lead += f"{label} "
    entities += _as_code(message.text, len(lead), most=max(1, _MAX_ENTITIES - len(entities)))
    content: dict[str, Any] = {"chat_id": to.conversation, "text": lead + message.text, "entities": entities}
    if to.thread and to.thread.startswith(DIRECT_TOPIC):
        content["direct_messages_topic_id"] = int(to.thread.removeprefix(DIRECT_TOPIC))
    elif to.thread:
        content["message_thread_id"] = int(to.thread)
    # A reply pings, so it is used only when asked for. It also reaches a bot that is in privacy mode.
    if to.id and to.sender in message.mentions:
        content["reply_parameters"] = {"message_id": int(to.id), "allow_sending_without_reply": True}
    return content


def _as_code(text: str, offset: int, most: int) -> list[dict[str, Any]]:
    """Telegram finds no mention or command inside code, and the text stays as it was written."""
    spans = [found.span() for found in _LIVE_WORD.finditer(text)]
    if len(spans) > most:
        spans[most - 1 :] = [(spans[most - 1][0], spans[-1][1])]
    return [
        {"type": "code", "offset": offset + measure(text[:start]), "length": measure(text[start:end])}
        for start, end in spans
    ]

"""The content of a reply, and its size."""

from __future__ import annotations

import html
import json
from typing import Any
from urllib.parse import quote

from loopfuse.channels.matrix.events import BOT_MARK
from loopfuse.sdk import Outgoing

# A whole event may take 65,536 bytes. Encryption adds a third, and mentions and the envelope need the rest.
MAX_SIZE = 40_000


def measure(text: str) -> int:
    """Bytes at worst: as ASCII-only JSON, which is what nio encrypts, and again as HTML beside a mention."""
    return sum(len(json.dumps(form)) - len('""') for form in (text, _as_html(text)))


def reply_content(message: Outgoing) -> dict[str, Any]:
    user_ids = list(dict.fromkeys(message.mentions))
    content: dict[str, Any] = {
        # Not m.notice: that never notifies, even with a mention.
        "msgtype": "m.text",
        "body": message.text,
        # Always present, or names and "@room" in the text would ping.
        "m.mentions": {"user_ids": user_ids} if user_ids else {},
        BOT_MARK: True,
    }
    if user_ids:  # some bots ignore a mention that readers cannot see
        content["format"] = "org.matrix.custom.html"
        content["formatted_body"] = " ".join([*map(_link, user_ids), _as_html(message.text)])
    if message.to.thread:
        content["m.relates_to"] = {
            "rel_type": "m.thread",
            "event_id": message.to.thread,
            "is_falling_back": True,
            "m.in_reply_to": {"event_id": message.to.id or message.to.thread},
        }
    return content


def _as_html(text: str) -> str:
    return html.escape(text, quote=False).replace("\n", "<br>")


def _link(user_id: str) -> str:
    return f'<a href="https://matrix.to/#/{quote(user_id, safe="@:")}">{html.escape(user_id)}</a>'

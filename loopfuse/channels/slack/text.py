"""What a Slack message says, and how plain text is written into one."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Mapping
from typing import Any

from loopfuse.sdk import Outgoing

Raw = Mapping[str, Any]

_USER_ID = re.compile("[UW][A-Z0-9]+")
# The keys of blocks and attachments that hold what a reader sees, in reading order.
_SHOWN = ("pretext", "title", "text", "fields", "value", "elements", "blocks", "rows")
_CONTROLS = frozenset({"actions", "button", "input"})
_RICH_LINES = frozenset({"rich_text_section", "rich_text_quote", "rich_text_preformatted"})


def escape(text: str) -> str:
    return html.escape(text, quote=False)


def unescape(markup: str) -> str:
    # Not html.unescape: Slack has only these three, and "&copy=1" in a URL must stay.
    return markup.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def reply_markup(message: Outgoing) -> str:
    """Webhooks and workflows have no user, so there is nobody to ping for their ids."""
    pings = "".join(f"<@{user}> " for user in message.mentions if _USER_ID.fullmatch(user))
    return pings + escape(message.text)


def markup_of(message: Raw) -> tuple[str, str]:
    """What the sender wrote, and what it only forwarded or linked to. Both are still escaped."""
    text: str = message.get("text") or ""
    written: list[str] = []
    for block in message.get("blocks") or ():
        # Rich text repeats `text`. Other blocks often hold the content, with `text` a mere summary.
        if not (text and type(block) is dict and block.get("type") == "rich_text"):
            written += _pieces(block)
    if not written and "attachments" not in message:
        return text, ""
    quoted: list[str] = []
    for attachment in message.get("attachments") or ():
        if isinstance(attachment, dict):
            pieces = [*_pieces(attachment)] or _pieces(attachment.get("fallback"))
            is_quoted = attachment.get("from_url") or attachment.get("is_share")
            (quoted if is_quoted else written).extend(pieces)
    shown = "\n".join(dict.fromkeys(written))
    if shown.split() == text.split() or not shown:
        shown = text
    elif text not in shown:
        shown = "\n".join((text, *(piece for piece in dict.fromkeys(written) if piece not in text)))
    return shown, "\n".join(dict.fromkeys(quoted))


def _pieces(node: object) -> Iterator[str]:
    if isinstance(node, str):
        if node:
            yield node
    elif isinstance(node, list):
        for child in node:
            yield from _pieces(child)
    elif isinstance(node, dict) and node.get("type") not in _CONTROLS:
        if node.get("type") in _RICH_LINES:
            yield from _pieces("".join(map(_inline, node.get("elements") or ())))
        else:
            for key in _SHOWN:
                yield from _pieces(node.get(key))


def _inline(element: Raw) -> str:
    """A rich text element, as `text` would spell it."""
    match element.get("type"):
        case "user":
            return f"<@{element.get('user_id')}>"
        case "channel":
            return f"<#{element.get('channel_id')}>"
        case "emoji":
            return f":{element.get('name')}:"
        case _:
            return escape(element.get("text") or element.get("url") or "")

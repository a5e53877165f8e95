"""Raw Matrix events to facts. Homeservers pass on any content, so every field is checked before use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from loopfuse.channels.matrix.settings import USER_ID
from loopfuse.sdk import Facts, Latest

RawEvent = Mapping[str, Any]

# Matrix has no bot flag. This key on our replies lets loopfuse in another process see that a bot wrote them.
BOT_MARK = "loopfuse.bot"

_LATEST_MILLISECONDS = 10**14
_LEADING_QUOTE = re.compile(r"\A(?:>[^\n]*(?:\n|\Z))+\n?")
_USER_LINK = re.compile(r"https://matrix\.to/#/([^\s\"'<>?]+)")


def section(holder: Mapping[str, Any], *path: str) -> Mapping[str, Any]:
    """The object at `path`, or an empty one where there is anything else."""
    for key in path:
        value = holder.get(key)
        holder = value if isinstance(value, dict) else {}
    return holder


def string(holder: Mapping[str, Any], key: str) -> str | None:
    value = holder.get(key)
    return value if isinstance(value, str) else None


def related_id(event: RawEvent, kind: str) -> str | None:
    """The event that this one edits ("m.replace") or is threaded under ("m.thread")."""
    relation = section(event, "content", "m.relates_to")
    return string(relation, "event_id") or None if relation.get("rel_type") == kind else None


class _Original(NamedTuple):
    sender: str
    thread: str | None
    sender_is_bot: bool


class EventReader:
    """Reads events as one account meets them. It remembers recent messages, as an edit names only an id."""

    def __init__(self, account: str, channel: str = "matrix", *, finds_mentions: bool = True) -> None:
        """Finding mentions is most of the cost of a message, and the guard alone has no use for them."""
        self._finds_mentions = finds_mentions
        self._account = account
        self._channel = channel
        self._originals: Latest[tuple[str, str], _Original] = Latest()

    def missing_original(self, event: RawEvent, room_id: str) -> str | None:
        """For an edit of a message not read lately, that message's id. Read it first to place the edit."""
        edited = related_id(event, "m.replace")
        return edited if edited and (room_id, edited) not in self._originals else None

    def read(
        self,
        event: RawEvent,
        room_id: str,
        receiver: str,
        *,
        display_name: str | None = None,
        is_direct: bool = False,
    ) -> Facts | None:
        """The event's facts, or None if it is no message, or an edit not known to be its sender's own."""
        sender, event_id = string(event, "sender"), string(event, "event_id")
        if not sender or not event_id or not _is_message(event):
            return None
        content = section(event, "content")
        edited = related_id(event, "m.replace")
        if edited:
            original = self._originals.get((room_id, edited))
            if original is None or original.sender != sender:
                return None
            content = section(content, "m.new_content")
            if not content and _is_readable(event):
                return None
            self._originals.move_to_end((room_id, edited))
        else:
            original = _Original(sender, related_id(event, "m.thread"), is_automated(content))
            self._originals[room_id, event_id] = original
        if not _is_readable(event):
            content = {}
        return Facts(
            channel=self._channel,
            account=self._account,
            conversation=room_id,
            sender=sender,
            receiver=receiver,
            sender_is_bot=original.sender_is_bot or is_automated(content),
            id=edited or event_id,
            text=_text(content),
            thread=original.thread,
            mentioned=self._finds_mentions and _mentions(content, receiver, display_name),
            timestamp=_seconds(event.get("origin_server_ts")),
            is_direct=is_direct,
            is_edit=edited is not None,
        )


def _is_message(event: RawEvent) -> bool:
    content = section(event, "content")
    if "state_key" in event or not content:  # a redacted event has no content left
        return False
    if event.get("type") == "m.room.encrypted":
        # Relations stay in the clear, which gives away reactions, poll votes and verification steps.
        return section(content, "m.relates_to").get("rel_type") not in ("m.annotation", "m.reference")
    return event.get("type") == "m.room.message" and content.get("msgtype") != "m.key.verification.request"


def _is_readable(event: RawEvent) -> bool:
    # Element exports what it could not decrypt as "m.bad.encrypted", with stock error text for a body.
    kind = string(event, "type")
    return kind == "m.room.message" and string(section(event, "content"), "msgtype") != "m.bad.encrypted"


def is_automated(content: Mapping[str, Any]) -> bool:
    return content.get("msgtype") == "m.notice" or content.get(BOT_MARK) is True


def _seconds(milliseconds: object) -> float | None:
    if type(milliseconds) is int and 0 <= milliseconds < _LATEST_MILLISECONDS:
        return milliseconds / 1000
    return None


def _text(content: Mapping[str, Any]) -> str | None:
    body = string(content, "body")
    # Older clients open a reply with the message it answers. A quote that the sender typed stays.
    if body and body.startswith(("> <@", "> * <@")) and section(content, "m.relates_to", "m.in_reply_to"):
        return _LEADING_QUOTE.sub("", body)
    return body


def _mentions(content: Mapping[str, Any], user_id: str, display_name: str | None) -> bool:
    if "m.mentions" in content:  # even when empty, it switches matching by name off
        user_ids = section(content, "m.mentions").get("user_ids")
        return isinstance(user_ids, list) and user_id in user_ids
    markup = (string(content, "formatted_body") or "").rpartition("</mx-reply>")[2]
    if user_id in map(unquote, _USER_LINK.findall(markup)):
        return True
    body = _LEADING_QUOTE.sub("", string(content, "body") or "")
    if user_id in USER_ID.findall(body):
        return True
    localpart = user_id[1:].partition(":")[0]
    names = "|".join(re.escape(name) for name in (localpart, (display_name or "").strip()) if name)
    # Other ids go first, so that a namesake on another server does not count.
    words = USER_ID.sub(" ", body)
    return bool(names and re.search(rf"(?<![\w-])(?:{names})(?![\w-])", words, re.IGNORECASE))

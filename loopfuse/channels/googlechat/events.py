"""Google's event formats, and the facts of a message in one."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from loopfuse.channels.googlechat.settings import APP_ALIAS
from loopfuse.sdk import Facts

_MESSAGE_NAME = re.compile(r"(spaces/[\w-]+)/messages/[^/]+")
_THREAD_NAME = re.compile(r"(spaces/[\w-]+)/threads/([^/]+)")
_ROOT_NAME = re.compile(r"(spaces/[\w-]+)/messages/([^/]+)\.\2")

_MESSAGE_EVENT = "google.workspace.chat.message.v1."
_IS_EDIT = {"created": False, "batchCreated": False, "updated": True, "batchUpdated": True}
_SUBSCRIPTION_EVENT = "google.workspace.events.subscription.v1."
_CARD_TEXT_KEYS = frozenset({"title", "subtitle", "header", "topLabel", "text", "content", "bottomLabel"})


class UnreadableEvent(Exception):
    """Says what is wrong with an event, and never quotes it."""


@dataclass(frozen=True, slots=True)
class Post:
    """A message, with what the event around it adds."""

    message: Any = field(repr=False)
    space: Any = None
    event_time: Any = None
    user: Any = None
    is_interaction: bool = False  # sent to this app in particular, not to a subscriber of the space
    is_edit: bool = False

    @property
    def is_direct(self) -> bool | None:
        direct = is_direct(self.space)
        return is_direct(_at(self.message, "space")) if direct is None else direct


@dataclass(frozen=True, slots=True)
class Delivery:
    posts: list[Post]
    lifecycle: str | None = None  # what happened to the subscription itself, such as "expired"
    subscription: str | None = None


def read_interaction(body: bytes) -> Delivery:
    """An event that Chat sent to the app, as a Chat app or as a Workspace add-on."""
    event = _parse(body)
    if "chat" in event:
        event = event["chat"]
        payload = _at(event, "messagePayload") or _at(event, "appCommandPayload")
    else:
        # A mention that adds the app to a space comes only as ADDED_TO_SPACE. Card clicks repeat old messages.
        payload = event if event.get("type") in ("MESSAGE", "ADDED_TO_SPACE") else None
    if (message := _at(payload, "message")) is None:
        return Delivery([])
    return Delivery([Post(message, _at(payload, "space"), event.get("eventTime"), event.get("user"), True)])


def read_push(body: bytes) -> Delivery:
    """A Pub/Sub push: a Workspace event, or an interaction event of an app that connects through Pub/Sub."""
    wrapper = _parse(body).get("message")
    try:
        data = base64.urlsafe_b64decode(_at(wrapper, "data"))  # takes the standard alphabet too
    except (TypeError, ValueError):
        raise UnreadableEvent("it is no Pub/Sub message; switch payload unwrapping off") from None
    kind = _text(wrapper, "attributes", "ce-type")
    if kind is None:
        return read_interaction(data)
    event = _parse(data)
    if kind.startswith(_SUBSCRIPTION_EVENT):
        return Delivery([], kind.removeprefix(_SUBSCRIPTION_EVENT), _text(event, "subscription", "name"))
    is_edit = _IS_EDIT.get(kind.removeprefix(_MESSAGE_EVENT))
    if is_edit is None:
        return Delivery([])
    sent = _text(wrapper, "attributes", "ce-time")
    entries = _items(event, "messages") or [event]
    return Delivery([Post(_at(entry, "message"), event_time=sent, is_edit=is_edit) for entry in entries])


def facts_of(post: Post, account: str, receiver: str, channel: str = "googlechat") -> Facts:
    message = post.message
    name = _MESSAGE_NAME.fullmatch(_text(message, "name") or "")
    if name is None:
        raise UnreadableEvent("its message has no name")
    author = _at(message, "sender") or post.user
    if (sender := _text(author, "name")) is None:
        raise UnreadableEvent(
            "it names a message without its content; create the subscription with"
            " payloadOptions.includeResource"
        )
    written = _at(message, "lastUpdateTime" if post.is_edit else "createTime")
    return Facts(
        channel=channel,
        account=account,
        conversation=name[1],
        sender=sender,
        receiver=receiver,
        sender_is_bot=_at(author, "type") == "BOT",
        id=name[0],
        text=_full_text(message),
        thread=_thread(message),
        mentioned=_mentions(post, receiver),
        timestamp=_seconds(written) or _seconds(post.event_time),
        is_direct=bool(post.is_direct),
        is_edit=post.is_edit,
    )


def is_direct(space: object) -> bool | None:
    """None if `space` does not say, as in a Workspace event."""
    # The older `type` is only a fallback, since it calls some group chats DM.
    kind = _text(space, "spaceType") or _text(space, "type")
    return None if kind is None else kind in ("DIRECT_MESSAGE", "DM")


def thread_name(thread: str) -> str:
    """Google's name for the thread that `Facts.thread` stands for."""
    root = _ROOT_NAME.fullmatch(thread)
    return f"{root[1]}/threads/{root[2]}" if root else thread


def _thread(message: object) -> str | None:
    # Every top-level message has a thread name of its own. Taken for a thread, it would keep a person who
    # speaks in the space from lifting a stop there.
    if _at(message, "threadReply") is not True:
        return None
    name = _text(message, "thread", "name")
    found = _THREAD_NAME.fullmatch(name or "")
    # The guard knows who began a thread by the id of its first message, which for thread T is "T.T".
    return f"{found[1]}/messages/{found[2]}.{found[2]}" if found else name


def _mentions(post: Post, receiver: str) -> bool:
    if post.is_interaction and _at(post.message, "slashCommand") is not None:
        return True
    for note in _items(post.message, "annotations"):
        user = _at(note, "userMention", "user") or _at(note, "slashCommand", "bot")
        if _text(user, "name") in (receiver, APP_ALIAS):
            return True
        # Until the app knows its number: Chat sent it this event, so the app mentioned is this one.
        if receiver == APP_ALIAS and post.is_interaction and _at(user, "type") == "BOT":
            return True
    return False


def _full_text(message: object) -> str:
    cards = "\n".join(_card_texts([_at(message, "cardsV2"), _at(message, "cards")]))
    return "\n".join(filter(None, [_text(message, "text"), cards or _text(message, "fallbackText")]))


def _card_texts(cards: object) -> Iterator[str]:
    unread: list[tuple[str, object]] = [("", cards)]
    while unread:
        key, node = unread.pop()
        if isinstance(node, dict):
            unread += reversed(node.items())
        elif isinstance(node, list):
            unread += (("", item) for item in reversed(node))
        elif isinstance(node, str) and key in _CARD_TEXT_KEYS:
            yield node


def _seconds(written: Any) -> float | None:
    try:
        seconds = datetime.fromisoformat(written).timestamp()
    except (TypeError, ValueError):
        return None
    return seconds if 0 < seconds < 1e11 else None


def _parse(body: bytes) -> dict[str, Any]:
    try:
        event = json.loads(body)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise UnreadableEvent("it is not a JSON object")
    return event


def _at(node: Any, *keys: str) -> Any:
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def _text(node: object, *keys: str) -> str | None:
    value = _at(node, *keys)
    return value if value and isinstance(value, str) else None


def _items(node: object, key: str) -> list[Any]:
    value = _at(node, key)
    return value if isinstance(value, list) else []

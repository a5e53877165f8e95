"""Discord's rules on who wrote a message and what it says, over the JSON of its API."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from loopfuse.channels.discord.markup import unescape

Payload = Mapping[str, Any]

# Default, reply, and the responses to slash and context-menu commands. Discord itself writes the rest,
# including thread starters and poll results, which discord.py's is_system() lets by.
SPEECH_TYPES = frozenset({0, 19, 20, 23})
PLURALKIT = "466378653216014359"

EPOCH_MILLISECONDS = 1_420_070_400_000
_LOADING = 1 << 7


def is_bot(flagged: bool, webhook_id: str | None = None, application_id: str | None = None) -> bool:
    """Bot users and webhooks are bots, except the webhooks through which PluralKit speaks for people."""
    return flagged if webhook_id is None else application_id != PLURALKIT


def is_from_a_user(message: Payload) -> bool:
    """Whether neither a bot nor a webhook wrote it."""
    return "webhook_id" not in message and "bot" not in (message.get("author") or ())


def is_proxied(message: Payload) -> bool:
    return bool(message.get("webhook_id")) and message.get("application_id") == PLURALKIT


def is_placeholder(message: Payload) -> bool:
    """A command's "is thinking..." message, which an update fills in."""
    return bool(message.get("flags", 0) & _LOADING)


def is_rewritten(update: Payload) -> bool:
    """Whether its author may have changed the text. Link previews and pins are updates too."""
    # Filling in a command's placeholder need not mark it as edited.
    return bool(update.get("edited_timestamp") or update.get("interaction_metadata"))


def created_at(snowflake: str) -> float:
    return ((int(snowflake) >> 22) + EPOCH_MILLISECONDS) / 1000


def text_of(message: Payload) -> str | None:
    """All the words that its author put in a message, or None if there are none to be seen."""
    return "\n".join(filter(None, _texts(message))) or None


def _texts(message: Payload) -> Iterator[str | None]:
    # Left in, one bot's escapes would be escaped again by the next that quotes it.
    yield unescape(message.get("content") or "")
    for embed in message.get("embeds") or ():
        if embed.get("type", "rich") == "rich":  # any other kind is Discord's preview of a link
            yield from _embed_texts(embed)
    yield from _component_texts(message.get("components") or ())
    # Not the file's name: every picture from a bot may be "image.png", which would look like repetition.
    yield from (attachment.get("description") for attachment in message.get("attachments") or ())
    if poll := message.get("poll"):
        yield poll["question"].get("text")
        yield from (answer["poll_media"].get("text") for answer in poll["answers"])
    for forwarded in message.get("message_snapshots") or ():
        yield from _texts(forwarded["message"])


def _embed_texts(embed: Payload) -> Iterator[str | None]:
    yield (embed.get("author") or {}).get("name")
    yield embed.get("title")
    yield embed.get("description")
    for field in embed.get("fields") or ():
        yield field.get("name")
        yield field.get("value")
    yield (embed.get("footer") or {}).get("text")


def _component_texts(components: Iterable[Payload]) -> Iterator[str | None]:
    for component in components:
        yield component.get("content")
        yield from _component_texts(component.get("components") or ())

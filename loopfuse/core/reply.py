"""What a responder says, and how it reaches a channel."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from loopfuse.core.facts import Facts


@dataclass(frozen=True, slots=True)
class Reply:
    """Plain text, never markup. It pings the user ids in `mentions` and nobody else."""

    text: str = field(repr=False)
    mentions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"Reply.text must be a string, not {type(self.text).__name__}")
        if not isinstance(self.mentions, tuple | list) or not all(isinstance(m, str) for m in self.mentions):
            raise TypeError("Reply.mentions must be a tuple or list of user ids, each a string")
        object.__setattr__(self, "mentions", tuple(self.mentions))


Responder = Callable[[Facts], Reply | str | Awaitable[Reply | str | None] | None]
"""Answers a message, or returns None to stay silent. It may be sync or async."""

Send = Callable[[Facts, Reply], Awaitable[str | None]]
"""Posts a reply where the given message was said. Returns the platform's id for it, if there is one."""


class SendError(Exception):
    """A message could not be posted. The text is logged, so keep secrets and message text out of it."""

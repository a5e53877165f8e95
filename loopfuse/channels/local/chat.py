"""The platform itself: it passes each post to every account that is connected."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

from loopfuse.sdk import Account, Facts, Settings

LOBBY = "lobby"


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    sender: str
    text: str = field(repr=False)
    mentions: tuple[str, ...]
    room: str
    thread: str | None
    from_bot: bool
    at: float


class LocalChat:
    """Every account is in every room, and its user id is its account id."""

    def __init__(self, *, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._members: dict[str, Account[Settings]] = {}
        self._watchers: list[Callable[[Post], object]] = []
        # A guard may outlive this chat, and would take a reused id for a second delivery.
        prefix = uuid4().hex[:8]
        self._ids = (f"{prefix}-{number}" for number in itertools.count(1))

    @property
    def members(self) -> list[str]:
        return list(self._members)

    def on_post(self, watcher: Callable[[Post], object]) -> None:
        """Call `watcher` with each post, before any account hears it."""
        self._watchers.append(watcher)

    @contextmanager
    def joined(self, account: Account[Settings]) -> Iterator[None]:
        self._members[account.id] = account
        try:
            yield
        finally:
            del self._members[account.id]

    async def post(
        self,
        sender: str,
        text: str,
        *,
        mentions: Sequence[str] = (),
        room: str = LOBBY,
        thread: str | None = None,
        from_bot: bool = False,
    ) -> Post:
        """Say something, as a person unless `from_bot`. Returns once every account has received it."""
        # A network would yield here. Without it, a flood of posts would starve the event loop.
        await asyncio.sleep(0)
        post = Post(next(self._ids), sender, text, tuple(mentions), room, thread, from_bot, self._clock())
        for watcher in self._watchers:
            watcher(post)
        for account in list(self._members.values()):
            await account.receive(_as_facts(post, account))
        return post


def _as_facts(post: Post, account: Account[Settings]) -> Facts:
    return Facts(
        channel=account.channel,
        account=account.id,
        conversation=post.room,
        sender=post.sender,
        receiver=account.id,
        sender_is_bot=post.from_bot,
        id=post.id,
        text=post.text,
        thread=post.thread,
        mentioned=account.id in post.mentions,
        timestamp=post.at,
    )

"""A simulated chat room on a virtual clock.

The room is closed-loop: a peer answers only what was really posted, so a suppressed
message changes everything that follows it, as it does on a real platform.
"""

from __future__ import annotations

import heapq
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

US = "us"
RUNAWAY = 500  # a loop that draws this many replies was never stopped


@dataclass(frozen=True, slots=True)
class Post:
    id: str
    sender: str
    text: str
    sent: float  # the platform's timestamp, earlier than delivery in a backlog
    to: str | None = None  # None addresses everyone
    thread: str | None = None
    human: bool = False
    wanted: bool = False  # real work: the guarded bot should get it
    is_edit: bool = False


class Policy(Protocol):
    def check(self, post: Post) -> bool:
        """Decide on a post that the guarded bot would answer. True lets it through."""

    def observe(self, post: Post) -> None:
        """Take note of the guarded bot's own post, or one addressed to someone else."""


class Room:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.now = 1_800_000_000.0
        self.answer: Callable[[Post], None] = lambda post: None  # the guarded bot's handler
        self.peers: list[Callable[[Post], None]] = []  # unguarded: they hear every post
        self.wasted = 0
        self.delivered = 0
        self._ids = itertools.count()
        self._queue: list[tuple[float, int, Post]] = []

    def post(
        self,
        after: float | tuple[float, float],
        sender: str,
        text: str,
        *,
        to: str | None = None,
        thread: str | None = None,
        human: bool = False,
        wanted: bool = False,
        age: float = 0.0,
    ) -> Post:
        """Schedule a post `after` seconds from now; a pair is a range to draw from."""
        at = self.now + (self.random.uniform(*after) if isinstance(after, tuple) else after)
        n = next(self._ids)
        post = Post(f"m{n}", sender, text, at - age, to, thread, human, wanted)
        heapq.heappush(self._queue, (at, n, post))
        return post

    def edit(self, post: Post, after: float, text: str) -> Post:
        """Schedule a new text for `post`, `after` seconds after it."""
        edited = replace(post, text=text, sent=post.sent + after, is_edit=True)
        heapq.heappush(self._queue, (edited.sent, next(self._ids), edited))
        return edited

    def run(self, policy: Policy) -> None:
        while self._queue and self.wasted < RUNAWAY:
            self.now, _, post = heapq.heappop(self._queue)
            if post.is_edit:
                policy.observe(post)
                continue
            if post.sender == US or post.to not in (None, US):
                policy.observe(post)
            elif policy.check(post):
                self.delivered += post.wanted
                self.wasted += not (post.wanted or post.human)
                self.answer(post)
            for hear in self.peers:
                hear(post)

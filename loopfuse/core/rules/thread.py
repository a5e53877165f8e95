"""What the bots in one thread share: what has been said there, and when we last posted."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from loopfuse.core.rules.habits import PART_SECONDS
from loopfuse.core.rules.novelty import Said

if TYPE_CHECKING:
    from loopfuse.core.rules.speaker import Speaker


class Thread:
    __slots__ = (
        "is_unanswered_opening",
        "other_posts",
        "person_waits",
        "posted_at",
        "posted_by",
        "posts",
        "said",
        "speakers",
        "stale",
        "stray_post_at",
        "we_repeated",
    )

    def __init__(self) -> None:
        self.speakers: dict[str, Speaker] = {}  # least recently heard first
        self.is_unanswered_opening = False
        self.said = Said()
        self.stale = 0  # turns in a row that said nothing new, whoever took them
        self.we_repeated = False  # our last post said nothing new
        self.person_waits = False  # for an answer
        self.posted_at = -math.inf  # our last post, in the platform's time
        self.posted_by = -math.inf  # the same, but only where the platform itself gave the time
        self.stray_post_at = -math.inf  # our last post that answered nobody
        self.posts = 0
        self.other_posts = 0  # those that answered somebody

    def note_post(self, at: float, *, is_exact: bool, is_answer: bool) -> None:
        self.posts += 1
        if is_answer:
            self.other_posts += 1
        elif at - self.posted_at >= PART_SECONDS:
            self.stray_post_at = at
        self.posted_at = max(at, self.posted_at)
        if is_exact:
            self.posted_by = at
        self.person_waits = False

    def start_afresh(self) -> None:
        self.said = Said()
        self.stale = 0

    @property
    def has_stop(self) -> bool:
        return any(speaker.stop is not None for speaker in self.speakers.values())

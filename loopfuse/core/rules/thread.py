"""What the bots in one thread share: what has been said there, and when we last posted."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from loopfuse.core.rules.habits import PART_SECONDS
from loopfuse.core.rules.novelty import Said, fills_a_blank
from loopfuse.core.rules.phrases import Phrases

if TYPE_CHECKING:
    from loopfuse.core.rules.speaker import Speaker

_POST_TIMES = 16


class Thread:
    __slots__ = (
        "answered_at",
        "is_unanswered_opening",
        "person_waits",
        "post_times",
        "post_was_dated",
        "posted_at",
        "posts",
        "said",
        "speakers",
        "stale",
        "stray_post_at",
        "we_repeated",
        "we_work",
    )

    def __init__(self) -> None:
        self.speakers: dict[str, Speaker] = {}  # least recently heard first
        self.is_unanswered_opening = False
        self.said = Said()
        self.stale = 0  # turns in a row that said nothing new, whoever took them
        self.we_repeated = False  # our last post said nothing new
        self.we_work = False  # it said something new, if only one word
        self.person_waits = False  # for an answer
        self.posted_at = -math.inf  # our last post, in the platform's time
        self.post_was_dated = False  # by the platform, rather than by our estimate
        self.answered_at = -math.inf  # our last post that answered somebody
        self.stray_post_at = -math.inf  # our last post that answered nobody
        self.posts = 0
        self.post_times: tuple[float, ...] = ()

    def absorb_own(self, phrases: Phrases | None, *, is_edit: bool) -> None:
        if phrases is None:
            self.we_repeated = self.we_work = False
            return
        news, new = self.said.absorb(phrases)
        # An edit always repeats most of the version before it.
        self.we_repeated = not news and not is_edit
        self.we_work = bool(news) or fills_a_blank(new, phrases) or (is_edit and self.we_work)

    def note_post(self, at: float, *, is_exact: bool, is_answer: bool) -> None:
        self.posts += 1
        self.post_times = (*self.post_times[1 - _POST_TIMES :], at)
        for speaker in self.speakers.values():
            speaker.debt += 1
        if is_answer:
            self.answered_at = at
        elif at - self.posted_at >= PART_SECONDS:
            self.stray_post_at = at
        self.posted_at = max(at, self.posted_at)
        self.post_was_dated = is_exact
        self.person_waits = False

    def start_afresh(self) -> None:
        self.said = Said()
        self.stale = 0

    @property
    def has_stop(self) -> bool:
        return any(speaker.stop is not None for speaker in self.speakers.values())

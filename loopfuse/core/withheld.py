"""Suppressed messages that are kept in case their sender proves a feed."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import NamedTuple

from loopfuse.core.facts import Facts
from loopfuse.core.queues import ConversationKey, Job, conversation_key
from loopfuse.core.rules.crowd import IDLE_SECONDS

MAX_PER_CONVERSATION = 500
MAX_IN_ALL = 20_000


class _Kept(NamedTuple):
    job: Job
    exchange: Hashable
    at: float


class Withheld:
    def __init__(self) -> None:
        self._conversations: OrderedDict[ConversationKey, deque[_Kept]] = OrderedDict()  # stalest first
        self._count = 0

    def keep(self, job: Job, exchange: Hashable, now: float) -> list[Job]:
        """Returns the messages that had to make room."""
        key = conversation_key(job.facts)
        kept = self._conversations.setdefault(key, deque())
        self._conversations.move_to_end(key)
        kept.append(_Kept(job, exchange, now))
        self._count += 1
        if len(kept) > MAX_PER_CONVERSATION:
            return [self._drop_oldest(key)]
        stalest = next(iter(self._conversations))
        if self._count > MAX_IN_ALL:
            return [self._drop_oldest(stalest)]
        # Its stop has expired, so this was a loop's last word and is not missed.
        if now - self._conversations[stalest][0].at >= IDLE_SECONDS:
            self._drop_oldest(stalest)
        return []

    def take(self, proof: Facts, exchange: Hashable, now: float) -> list[Job]:
        """The messages that `proof` frees, oldest first."""
        key = conversation_key(proof)
        freed: list[Job] = []
        others: deque[_Kept] = deque()
        for kept in self._conversations.pop(key, ()):
            facts = kept.job.facts
            # A sender's first message is withheld under a stand-in's name, and the next under its own.
            if kept.exchange != exchange and (facts.sender, facts.thread) != (proof.sender, proof.thread):
                others.append(kept)
                continue
            self._count -= 1
            if now - kept.at < IDLE_SECONDS:
                freed.append(kept.job)
        if others:
            self._conversations[key] = others
        return freed

    def waiting(self, facts: Facts) -> list[Job]:
        return [kept.job for kept in self._conversations.get(conversation_key(facts), ())]

    def _drop_oldest(self, key: ConversationKey) -> Job:
        kept = self._conversations[key]
        job = kept.popleft().job
        self._count -= 1
        if not kept:
            del self._conversations[key]
        return job

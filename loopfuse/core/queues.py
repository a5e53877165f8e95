"""Bounded queues: in order within a conversation, concurrent across conversations."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum

from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply, Send
from loopfuse.core.tasks import start_in
from loopfuse.core.verdict import Verdict

MAX_PER_CONVERSATION = 1_000
# For bots and for people each, so that bots in one room cannot crowd out a person in another.
MAX_IN_ALL = 20_000

ConversationKey = tuple[str, str, str]


class Ending(StrEnum):
    """What became of a message that was admitted."""

    REPLIED = "replied"
    SILENT = "silent"
    FAILED = "failed"
    SUPPRESSED = "suppressed"
    SHED = "shed"


Done = Callable[[Ending, Verdict | None], object]
"""Told once how a message ended. The verdict is given when it was suppressed."""


@dataclass(slots=True, eq=False)
class Job:
    facts: Facts
    send: Send
    from_bot: bool
    notice: Reply | None = None  # posted as it is, without asking the responder
    done: Done | None = None
    in_flight: bool = False  # queued, or being answered

    def end(self, ending: Ending, verdict: Verdict | None = None) -> None:
        if self.done is not None:
            self.done(ending, verdict)


class Queues:
    """A conversation has a queue, and a task that works through it, only while it has jobs."""

    def __init__(self, handle: Callable[[Job], Awaitable[None]], per_conversation: int) -> None:
        self._handle = handle
        self._per_conversation = per_conversation
        self._queues: dict[ConversationKey, deque[Job]] = {}
        self._started: set[Job] = set()
        self._workers: set[asyncio.Task[None]] = set()
        self._waiting = {True: 0, False: 0}  # by `from_bot`

    def put(self, job: Job) -> Job | None:
        """Queue a job. Returns the one that was shed for want of room, which may be `job` itself."""
        if self._waiting[job.from_bot] >= MAX_IN_ALL:
            return job
        key = conversation_key(job.facts)
        queue = self._queues.get(key)
        if queue is None:
            queue = self._queues[key] = deque()
            start_in(self._workers, self._work(key, queue))
        shed = None
        if len(queue) >= self._per_conversation:
            shed = None if job.from_bot else next((other for other in queue if other.from_bot), None)
            if shed is None:
                return job
            self.remove(shed)
        queue.append(job)
        job.in_flight = True
        self._waiting[job.from_bot] += 1
        return shed

    def waiting(self, facts: Facts) -> list[Job]:
        """The jobs not yet started in this message's conversation."""
        return list(self._queues.get(conversation_key(facts), ()))

    def in_flight(self) -> list[Job]:
        return [*self._started, *(job for queue in self._queues.values() for job in queue)]

    def remove(self, job: Job) -> None:
        self._queues[conversation_key(job.facts)].remove(job)
        job.in_flight = False
        self._waiting[job.from_bot] -= 1

    async def drain(self) -> None:
        while self._workers:
            await asyncio.wait(self._workers)

    async def cancel(self) -> list[Job]:
        """Stop every worker, and return the jobs that were never started."""
        left = [job for queue in self._queues.values() for job in queue]
        for job in left:
            self.remove(job)
        for worker in self._workers:
            worker.cancel()
        await self.drain()
        self._queues.clear()
        return left

    async def _work(self, key: ConversationKey, queue: deque[Job]) -> None:
        try:
            while queue:
                job = queue.popleft()
                self._waiting[job.from_bot] -= 1
                self._started.add(job)
                try:
                    await self._handle(job)
                finally:
                    self._started.remove(job)
                    job.in_flight = False
                # Two in-process bots that never wait for anything would otherwise hold the event loop.
                await asyncio.sleep(0)
        finally:
            del self._queues[key]


def conversation_key(facts: Facts) -> ConversationKey:
    return facts.channel, facts.account, facts.conversation

"""The path of a message: admission, guard, responder, reply."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from loopfuse.core import faults
from loopfuse.core.admission import Admission, Outcome, whereabouts
from loopfuse.core.facts import Facts
from loopfuse.core.guard import Guard
from loopfuse.core.queues import MAX_PER_CONVERSATION, Done, Ending, Job, Queues
from loopfuse.core.recent import Recent
from loopfuse.core.reply import Reply, Responder, Send, SendError
from loopfuse.core.responders import DEFAULT_TIMEOUT_SECONDS, ResponderError, Responders, ask
from loopfuse.core.rules.notice import notice_for
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.core.withheld import Withheld

if TYPE_CHECKING:
    from loopfuse.core.config import Config

__all__ = ["Dispatcher", "Ending", "Outcome"]

log = logging.getLogger("loopfuse.dispatcher")

_REMEMBERED_MESSAGES = 50_000
_RESPONDERS_AT_ONCE = 500
# Long enough to wait out a platform's rate limit; a send that hangs must not block its room for ever.
_SEND_TIMEOUT_SECONDS = 600.0

Watcher = Callable[[Facts, Outcome, Verdict | None], object]
WatcherT = TypeVar("WatcherT", bound=Watcher)


def message_key(facts: Facts) -> tuple[str | None, ...]:
    return facts.channel, facts.account, facts.conversation, facts.id


class Dispatcher:
    """Takes messages from channels and answers those that it should. Use it from one event loop."""

    def __init__(
        self,
        config: Config,
        guard: Guard,
        *,
        responder: Responder | None = None,
        queue_size: int = MAX_PER_CONVERSATION,
    ) -> None:
        self.config = config
        self.guard = guard
        # Each is called once for a verdict, on the event loop, so it must be quick.
        self.verdict_watchers: list[Callable[[Facts, Verdict], object]] = []
        # Each is told the seconds that a responder took, and whether it failed. They must not raise.
        self.responder_watchers: list[Callable[[Facts, float, bool], object]] = []
        self._fallback = responder
        self._admission = Admission()
        self._admitted = Recent(_REMEMBERED_MESSAGES)
        self._queues = Queues(self._answer, queue_size)
        self._withheld = Withheld()
        self._responders = Responders()
        self._responder_slots = asyncio.Semaphore(_RESPONDERS_AT_ONCE)
        self._watchers: list[Watcher] = []
        self._closing = False

    def load_responders(self) -> None:
        """Import every configured callable now, so that a mistake shows at start. Raises `ResponderError`."""
        for spec in self.config.responders():
            self._responders.load(spec)

    def on_outcome(self, watcher: WatcherT) -> WatcherT:
        """Call `watcher` for each message, and again if it leaves its queue unanswered or is delivered late."""
        self._watchers.append(watcher)
        return watcher

    async def dispatch(self, facts: Facts, send: Send, done: Done | None = None) -> Outcome:
        """Take a message. Returns once it is queued or refused; `send` gets the reply later.

        `done` is told how a queued, suppressed or shed message ended. Nothing is sent after that, so
        such a message is never withheld for later and gets no notice. If it failed or was shed, the
        caller may dispatch it again.
        """
        from_bot = self.config.limits(facts).is_bot(facts.sender, facts.sender_is_bot)
        refusal = self._admission.refusal(
            self.config, facts, from_bot=from_bot, has_fallback=self._fallback is not None
        )
        if refusal is not None:
            self.guard.observe(facts)
            if refusal is Outcome.EDIT:
                self._apply_edit(facts)
            return self._report(facts, refusal)
        # Only now, because one post can arrive twice with the mention in the second copy alone.
        if facts.id and not self._admitted.add(message_key(facts)):
            return self._report(facts, Outcome.DUPLICATE)

        # On arrival, not when its turn comes: a queue would spread a burst out and hide it.
        verdict = await self.guard.acheck(facts)
        self.report_verdict(facts, verdict)
        job = Job(facts, send, from_bot, done=done)
        if not verdict.allowed:
            if verdict.tripped:
                self._begin_stop(job, verdict)
            return self._suppress(job, verdict)
        if verdict.exchange is not None:
            for late in self._withheld.take(facts, verdict.exchange, self.guard.clock()):
                self._enqueue(late, verdict)
        return self._enqueue(job, verdict)

    def report_verdict(self, facts: Facts, verdict: Verdict) -> None:
        """Tell `verdict_watchers`. Call it for a verdict that was reached without `dispatch`."""
        for watcher in self.verdict_watchers:
            try:
                watcher(facts, verdict)
            except Exception as error:
                log.error("a verdict watcher failed: %s", faults.describe(error))

    def in_flight(self) -> list[Job]:
        """The messages that are queued or being answered now."""
        return self._queues.in_flight()

    async def drain(self) -> None:
        """Wait until every queued message has been answered."""
        await self._queues.drain()

    async def close(self, grace_seconds: float = 10.0) -> None:
        """Finish the queued messages, for at most `grace_seconds`. No new bot message is taken meanwhile."""
        self._closing = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                await self.drain()
        for job in await self._queues.cancel():
            self._shed(job, "loopfuse is stopping")
        await self._responders.close()

    def _enqueue(self, job: Job, verdict: Verdict) -> Outcome:
        if self._closing and job.from_bot:
            return self._shed(job, "loopfuse is stopping")
        shed = self._queues.put(job)
        if shed is not None:
            self._shed(shed, "the queue is full")
        return Outcome.SHED if shed is job else self._report(job.facts, Outcome.QUEUED, verdict)

    def _shed(self, job: Job, why: str) -> Outcome:
        level, whose = (logging.WARNING, "a bot's") if job.from_bot else (logging.ERROR, "a person's")
        log.log(level, "dropped %s message %r from %s: %s", whose, job.facts.id, whereabouts(job.facts), why)
        self._end(job, Ending.SHED)
        return self._report(job.facts, Outcome.SHED)

    def _end(self, job: Job, ending: Ending) -> None:
        # A platform's second copy is no retry, and part of a failed reply may have been posted.
        if job.done is not None and ending in (Ending.FAILED, Ending.SHED):
            self._admitted.discard(message_key(job.facts))
        job.end(ending)

    def _suppress(self, job: Job, verdict: Verdict) -> Outcome:
        job.end(Ending.SUPPRESSED, verdict)
        if verdict.exchange is not None and job.done is None:
            for lost in self._withheld.keep(job, verdict.exchange, self.guard.clock()):
                self._shed(lost, "too many are withheld")
        return self._report(job.facts, Outcome.SUPPRESSED, verdict)

    def _begin_stop(self, cause: Job, verdict: Verdict) -> None:
        facts = cause.facts
        for job in self._queues.waiting(facts):
            same_pair = (job.facts.sender, job.facts.receiver) == (facts.sender, facts.receiver)
            same_place = verdict.reason is Reason.PAIR_WINDOW or job.facts.thread == facts.thread
            if same_pair and same_place and job.notice is None:
                self._queues.remove(job)
                self._suppress(job, replace(verdict, tripped=False))
        if self.config.limits(facts).notice and cause.done is None:
            self._queues.put(replace(cause, notice=Reply(notice_for(verdict))))

    def _apply_edit(self, edit: Facts) -> None:
        for job in (*self._queues.waiting(edit), *self._withheld.waiting(edit)):
            if edit.id and (job.facts.id, job.facts.sender) == (edit.id, edit.sender):
                job.facts = replace(job.facts, text=edit.text)

    async def _answer(self, job: Job) -> None:
        ending = Ending.FAILED
        try:
            async with self._responder_slots:
                reply = job.notice or await self._ask(job.facts)
            if reply is not None:
                await self._post(job, reply)
            ending = Ending.SILENT if reply is None else Ending.REPLIED
        except ResponderError as error:
            # Nothing goes to the chat: error notices are a common cause of loops.
            log.error(
                "the responder failed for %s: %s", whereabouts(job.facts), error, extra={"cause": error.cause}
            )
        except SendError as error:
            log.error("could not reply to %s: %s", whereabouts(job.facts), error)
        except asyncio.CancelledError:
            self._shed(job, "loopfuse is stopping")
            raise
        except Exception as error:
            log.error("could not reply to %s: %s", whereabouts(job.facts), faults.describe(error))
        self._end(job, ending)

    async def _ask(self, facts: Facts) -> Reply | None:
        spec = self.config.policy(facts).responder
        if spec is not None:
            return await self._ask_timed(self._responders.load(spec), facts, spec.timeout_seconds)
        if self._fallback is not None:
            return await self._ask_timed(self._fallback, facts, DEFAULT_TIMEOUT_SECONDS)
        return None

    async def _ask_timed(self, responder: Responder, facts: Facts, timeout_seconds: float) -> Reply | None:
        began, failed = time.perf_counter(), True
        try:
            # A copy, so that a responder that changes its argument cannot redirect the reply.
            reply = await ask(responder, replace(facts), timeout_seconds)
            failed = False
            return reply
        finally:
            for watcher in self.responder_watchers:
                watcher(facts, time.perf_counter() - began, failed)

    async def _post(self, job: Job, reply: Reply) -> None:
        async with asyncio.timeout(_SEND_TIMEOUT_SECONDS):
            posted = await job.send(job.facts, reply)
        own = replace(
            job.facts,
            sender=job.facts.receiver,
            sender_is_bot=True,
            id=posted if isinstance(posted, str) else None,
            text=reply.text,
            mentioned=False,
            timestamp=None,
        )
        self.guard.observe(own)

    def _report(self, facts: Facts, outcome: Outcome, verdict: Verdict | None = None) -> Outcome:
        for watcher in self._watchers:
            try:
                watcher(facts, outcome, verdict)
            except Exception as error:
                log.error("an on_outcome callback failed: %s", faults.describe(error))
        return outcome

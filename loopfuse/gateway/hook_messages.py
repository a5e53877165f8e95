"""`/hooks/message`: a message goes through the dispatcher, and its reply to one caller who is still there."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from aiohttp import web

from loopfuse.core.admission import Outcome
from loopfuse.core.dispatcher import Dispatcher, message_key
from loopfuse.core.facts import Facts
from loopfuse.core.queues import Ending
from loopfuse.core.reply import Reply, SendError
from loopfuse.core.rules.notice import notice_for
from loopfuse.core.verdict import Verdict
from loopfuse.gateway import bounds

_WHY_NO_REPLY = {
    Outcome.OWN: "sender and receiver are the same, and a bot does not answer itself",
    Outcome.EDIT: "edits are not answered",
    Outcome.DUPLICATE: "a message with this id was already taken",
    Outcome.BOTS_OFF: "the sender is a bot, and allowBots is false here",
    Outcome.NOT_MENTIONED: "a mention is required here, and mentioned is false",
    Outcome.NO_RESPONDER: "no responder is set for this channel, account or room",
    Ending.SILENT: "the responder had nothing to say",
    Ending.FAILED: "the responder failed; the gateway's log says why",
    Ending.SHED: "the queue is full, or the gateway is stopping or restarting; send it again",
}
_STATUS: dict[Outcome | Ending, int] = {Ending.FAILED: 502, Ending.SHED: 503}


class _Result(NamedTuple):
    outcome: Outcome | Ending
    verdict: Verdict | None = None
    reply: Reply | None = None


class _Caller(NamedTuple):
    request: web.BaseRequest
    result: asyncio.Future[_Result]

    @property
    def is_there(self) -> bool:
        transport = self.request.transport
        return not self.result.done() and transport is not None and not transport.is_closing()

    def tell(self, result: _Result) -> None:
        if not self.result.done():
            self.result.set_result(result)


class HookMessages:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._is_taking = True
        self._callers: dict[Hashable, list[_Caller]] = {}  # of each message under way, the first one first

    @property
    def are_awaited(self) -> bool:
        return any(not caller.result.done() for callers in self._callers.values() for caller in callers)

    @contextlib.contextmanager
    def refused(self) -> Iterator[None]:
        """New messages get 503 meanwhile."""
        self._is_taking = False
        try:
            yield
        finally:
            self._is_taking = True

    def dismiss_callers(self) -> None:
        """Answer 503 to those who wait. Their messages go on, and a retry can still collect the reply."""
        for callers in self._callers.values():
            for caller in callers:
                caller.tell(_Result(Ending.SHED))

    async def answer(self, request: web.BaseRequest, facts: Facts) -> web.Response:
        if not self._is_taking:
            return self._response(facts, _Result(Ending.SHED))
        caller = _Caller(request, asyncio.get_running_loop().create_future())
        # A copy that admission might judge otherwise is no retry.
        key: Hashable = (*message_key(facts), facts.sender, facts.receiver, facts.mentioned)
        if not facts.id or facts.is_edit:
            key = object()
        if key in self._callers:
            self._callers[key].append(caller)
        else:
            await self._dispatch(facts, key, caller)
        return self._response(facts, await caller.result)

    async def _dispatch(self, facts: Facts, key: Hashable, first: _Caller) -> None:
        callers = self._callers[key] = [first]
        kept: Reply | None = None

        async def keep(to: Facts, reply: Reply) -> None:
            nonlocal kept
            if not any(caller.is_there for caller in callers):
                raise SendError("the hook's caller has gone; it may send the message again")
            kept = reply

        def end(outcome: Outcome | Ending, verdict: Verdict | None = None) -> None:
            if self._callers.get(key) is not callers:
                return
            del self._callers[key]
            # The latest, since behind a proxy an earlier one that gave up can still look connected.
            taker = next((caller for caller in reversed(callers) if caller.is_there), first)
            taker.tell(_Result(outcome, verdict, kept))
            for caller in callers:
                caller.tell(_Result(outcome if outcome in _STATUS else Outcome.DUPLICATE))

        outcome: Outcome | Ending = Ending.FAILED
        try:
            outcome = await self._dispatcher.dispatch(facts, keep, end)
        finally:
            if outcome is not Outcome.QUEUED:
                end(outcome)

    def _response(self, facts: Facts, result: _Result) -> web.Response:
        (outcome, verdict, reply), config = result, self._dispatcher.config
        status = _STATUS.get(outcome, 200)
        answer: dict[str, Any] = {"ok": status == 200, "outcome": outcome, "reply": None}
        if reply is not None:
            answer["reply"] = dataclasses.asdict(reply)
        elif verdict is not None:
            answer |= {"why": verdict.reason.explanation, "reason": verdict.reason}
            answer["retry_after"] = verdict.retry_after
            if verdict.tripped and config.limits(facts).notice:
                answer["notice"] = notice_for(verdict)
        else:
            answer["why"] = config.refusal(facts) if outcome is Outcome.DENIED else _WHY_NO_REPLY[outcome]
        return web.json_response(answer, status=status, headers=bounds.RETRY_SOON if status == 503 else None)

"""`/hooks`: the guard and the dispatcher, for programs in any language."""

from __future__ import annotations

import asyncio
import dataclasses
import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aiohttp import web

from loopfuse.core.admission import Outcome
from loopfuse.core.facts import Facts
from loopfuse.core.queues import Ending
from loopfuse.core.reply import Reply
from loopfuse.core.rules.notice import notice_for
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.gateway import bounds
from loopfuse.gateway.access import bearer
from loopfuse.gateway.credentials import matches
from loopfuse.gateway.frames import Malformed
from loopfuse.gateway.json_facts import facts_of, read_fields, take_observe
from loopfuse.sdk.listener import read_body

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

_JSON = {"Content-Type": "application/json"}
_OBSERVED = b'{"ok": true, "observed": true}'

_WHY_NO_REPLY = {
    Outcome.OWN: "sender and receiver are the same, and a bot does not answer itself",
    Outcome.EDIT: "edits are not answered",
    Outcome.DUPLICATE: "a message with this id was already taken",
    Outcome.BOTS_OFF: "the sender is a bot, and allowBots is false here",
    Outcome.NOT_MENTIONED: "a mention is required here, and mentioned is false",
    Outcome.NO_RESPONDER: "no responder is set for this channel, account or room",
    Ending.SILENT: "the responder had nothing to say",
    Ending.FAILED: "the responder failed; the gateway's log says why",
    Ending.SHED: "the queue is full, or the gateway is stopping",
}
_STATUS: dict[Outcome | Ending, int] = {Ending.FAILED: 502, Ending.SHED: 503}


class Hooks:
    def __init__(self, service: Service) -> None:
        self._service = service

    def refusal(self, request: web.BaseRequest, address: str, expected: bytes) -> web.Response | None:
        """Why the request may not come in. It never awaits, so parallel guesses are counted one by one."""
        if request.rel_url.raw_query_string and "token" in request.query:
            return web.Response(status=400, text="Send the token in the Authorization header, not in the URL")
        if request.method != "POST":
            return web.Response(status=405, text="Method Not Allowed", headers={"Allow": "POST"})
        limiter = self._service.limiters.webhook
        if locked := limiter.check(address):
            return web.Response(**locked.wire)
        if token := bearer(request) or request.headers.get("X-OpenClaw-Token", "").strip():
            if matches(token, expected):
                limiter.succeed(address)
                return None
            limiter.fail(address)
        return web.Response(status=401, text="Unauthorized", headers={"WWW-Authenticate": "Bearer"})

    async def answer(self, request: web.BaseRequest, name: str) -> web.Response:
        if name not in ("check", "message"):
            return _error(404, "no such hook; the hooks are check and message")
        try:
            body = await read_body(request, bounds.MAX_HOOK_BYTES)
            fields = read_fields(_text(body))
            if name == "message":
                return await self._message(facts_of(fields))
            if not take_observe(fields):
                facts = facts_of(fields)
                verdict = await self._service.guard.acheck(facts)
                self._service.dispatcher.report_verdict(facts, verdict)
                answer = _verdict_body(
                    verdict.allowed, verdict.reason, verdict.retry_after, verdict.dry_run, verdict.tripped
                )
                return web.Response(body=answer, headers=_JSON)
            self._service.guard.observe(facts_of(fields))
            return web.Response(body=_OBSERVED, headers=_JSON)
        except Malformed as fault:
            return _error(400, str(fault))
        except web.HTTPException as refusal:
            return _error(refusal.status, refusal.text or refusal.reason)

    async def _message(self, facts: Facts) -> web.Response:
        dispatcher, replies = self._service.dispatcher, list[Reply]()
        endings: asyncio.Queue[tuple[Ending, Verdict | None]] = asyncio.Queue()

        async def keep(to: Facts, reply: Reply) -> None:
            replies.append(reply)

        outcome: Outcome | Ending
        outcome, verdict = await dispatcher.dispatch(facts, keep, lambda *end: endings.put_nowait(end)), None
        if outcome is Outcome.QUEUED or not endings.empty():
            outcome, verdict = await endings.get()
        status = _STATUS.get(outcome, 200)
        answer: dict[str, Any] = {"ok": status == 200, "outcome": outcome, "reply": None}
        if replies:
            answer["reply"] = dataclasses.asdict(replies[0])
        elif verdict is not None:
            answer |= {"why": verdict.reason.explanation, "reason": verdict.reason}
            answer["retry_after"] = verdict.retry_after
            if verdict.tripped and dispatcher.config.limits(facts).notice:
                answer["notice"] = notice_for(verdict)
        else:
            denied = outcome is Outcome.DENIED
            answer["why"] = dispatcher.config.refusal(facts) if denied else _WHY_NO_REPLY[outcome]
        return web.json_response(answer, status=status)


# Nearly every verdict is one of a few, and encoding one costs as much as reaching it.
@lru_cache(maxsize=64)
def _verdict_body(allowed: bool, reason: Reason, wait: float | None, dry_run: bool, tripped: bool) -> bytes:
    answer = {
        "allowed": allowed,
        "reason": reason,
        "retry_after": wait,
        "dry_run": dry_run,
        "tripped": tripped,
    }
    return json.dumps({"ok": True, **answer}).encode()


def _text(body: bytes) -> str:
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError:
        raise Malformed("the body is not UTF-8 text") from None


def _error(status: int, problem: str) -> web.Response:
    return web.json_response({"ok": False, "error": problem}, status=status)

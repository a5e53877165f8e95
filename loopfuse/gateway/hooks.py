"""`/hooks`: the guard and the dispatcher, for programs in any language."""

from __future__ import annotations

import asyncio
import dataclasses
import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aiohttp import web

from loopfuse.core.admission import Outcome
from loopfuse.core.config.spelling import nearest
from loopfuse.core.facts import Facts
from loopfuse.core.queues import Ending
from loopfuse.core.reply import Reply
from loopfuse.core.rules.notice import notice_for
from loopfuse.core.verdict import Reason, Verdict
from loopfuse.gateway import bounds, frames
from loopfuse.gateway.access import bearer
from loopfuse.gateway.credentials import matches
from loopfuse.gateway.frames import Malformed
from loopfuse.sdk.listener import read_body

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

_FIELDS = tuple(field.name for field in dataclasses.fields(Facts))
_REQUIRED = tuple(field.name for field in dataclasses.fields(Facts) if field.default is dataclasses.MISSING)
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
            fields = _read_fields(body)
            if name == "message":
                return await self._message(_facts(fields))
            observe = fields.pop("observe", False)
            if observe is False:
                facts = _facts(fields)
                verdict = await self._service.guard.acheck(facts)
                self._service.dispatcher.report_verdict(facts, verdict)
                answer = _verdict_body(
                    verdict.allowed, verdict.reason, verdict.retry_after, verdict.dry_run, verdict.tripped
                )
                return web.Response(body=answer, headers=_JSON)
            if observe is not True:
                raise Malformed("observe must be true or false")
            self._service.guard.observe(_facts(fields))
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


def _read_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = frames.parse_object(body.decode(json.detect_encoding(body)))
    except UnicodeDecodeError:
        raise Malformed("the body is not UTF-8 text") from None
    # The guard keeps ids, so their size bounds its memory.
    if len(body) > bounds.MAX_ID_CHARACTERS:
        for name, value in fields.items():
            if name != "text" and isinstance(value, str) and len(value) > bounds.MAX_ID_CHARACTERS:
                raise Malformed(f"{frames.clip(name)} is over {bounds.MAX_ID_CHARACTERS} characters")
    return fields


def _facts(fields: dict[str, Any]) -> Facts:
    try:
        return Facts(**fields)
    except (TypeError, ValueError) as error:
        problem = str(error).removeprefix("Facts.").replace("True or False", "true or false")
    if (unknown := next((name for name in fields if name not in _FIELDS), None)) is not None:
        meant = nearest(unknown, _FIELDS, 0.7)
        fix = f"did you mean {meant}?" if meant else f"the fields are {', '.join(_FIELDS)}"
        problem = f"unknown field {frames.clip(unknown)!r}; {fix}"
    elif missing := [name for name in _REQUIRED if name not in fields]:
        problem = f"{', '.join(missing)} required"
    raise Malformed(problem.replace("NoneType", "null").replace("or None", "or null"))


def _error(status: int, problem: str) -> web.Response:
    return web.json_response({"ok": False, "error": problem}, status=status)

"""`/hooks`: the guard and the dispatcher, for programs in any language."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from aiohttp import web

from loopfuse.core.facts import Facts
from loopfuse.core.verdict import Reason
from loopfuse.gateway import bounds
from loopfuse.gateway.access import bearer
from loopfuse.gateway.credentials import matches
from loopfuse.gateway.frames import Malformed
from loopfuse.gateway.hook_messages import HookMessages
from loopfuse.gateway.json_facts import facts_of, read_fields, take_observe
from loopfuse.sdk.listener import read_body

if TYPE_CHECKING:
    from loopfuse.gateway.service import Service

_JSON = {"Content-Type": "application/json"}
_OBSERVED = b'{"ok": true, "observed": true}'
# With these blank, everyone would share one budget, or count as the bot itself and have none.
_NAMES = ("channel", "account", "conversation", "sender", "receiver")


class Hooks:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.messages = HookMessages(service.dispatcher)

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
                return await self.messages.answer(request, _facts(fields))
            if not take_observe(fields):
                facts = _facts(fields)
                verdict = await self._service.guard.acheck(facts)
                self._service.dispatcher.report_verdict(facts, verdict)
                answer = _verdict_body(
                    verdict.allowed, verdict.reason, verdict.retry_after, verdict.dry_run, verdict.tripped
                )
                return web.Response(body=answer, headers=_JSON)
            self._service.guard.observe(_facts(fields))
            return web.Response(body=_OBSERVED, headers=_JSON)
        except Malformed as fault:
            return _error(400, str(fault))
        except web.HTTPException as refusal:
            return _error(refusal.status, refusal.text or refusal.reason)


def _facts(fields: dict[str, Any]) -> Facts:
    facts = facts_of(fields)
    for name in _NAMES:
        if not fields[name].strip():
            raise Malformed(f"{name} must not be blank")
    return facts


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

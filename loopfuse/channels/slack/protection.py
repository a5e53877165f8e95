"""`protect()` for Bolt's `App` and `AsyncApp`."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from slack_bolt import App, BoltRequest, BoltResponse
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_bolt.middleware import Middleware
from slack_bolt.middleware.async_middleware import AsyncMiddleware
from slack_bolt.middleware.authorization import Authorization
from slack_bolt.middleware.authorization.async_authorization import AsyncAuthorization

from loopfuse.channels.slack.events import EventReader, deleted_post, is_from_a_user
from loopfuse.channels.slack.text import Raw
from loopfuse.sdk import Facts, Gate, ProtectError

# Web API methods that put words in a conversation, and whether they change an earlier message.
_IS_EDIT = {
    "chat.postMessage": False,
    "chat.meMessage": False,
    "chat.startStream": False,
    "files.completeUploadExternal": False,
    "chat.update": True,
    "chat.stopStream": True,
}
_NOT_YET_KNOWN = "self"

Call = tuple[str, Raw, Any]  # a method, the keywords of its api_call, and Slack's answer


def attach(app: App | AsyncApp, gate: Gate) -> None:
    is_async = isinstance(app, AsyncApp)
    hook = "_async_middleware_list" if is_async else "_middleware_list"
    chain = getattr(app, hook, None)
    places = (
        [place for place, step in enumerate(chain) if isinstance(step, Authorization | AsyncAuthorization)]
        if isinstance(chain, list)
        else []
    )
    if not (chain and places and hasattr(type(app.client), "api_call")):
        raise ProtectError(
            f"this slack-bolt has no authorization step in {type(app).__name__}.{hook}, or no api_call on its "
            "client; install the version that loopfuse's slack extra names"
        )
    watch = _Watch(gate)
    watch.listen_to(app.client)
    # After signatures are checked and the bot is known. Before Bolt drops the bot's own posts, and before
    # everything added with app.use(), which is where Assistant handlers run.
    chain.insert(places[0] + 1, _AsyncFuse(watch) if is_async else _Fuse(watch))


class _Watch:
    """Reads what an app receives and what it posts."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._reader = EventReader(gate.account, gate.channel)
        self._selves: set[str] = set()  # one for each workspace that the app is installed in
        self._latest = _NOT_YET_KNOWN
        self._telling: dict[type, type] = {}

    def hides(self, request: BoltRequest | AsyncBoltRequest) -> bool:
        """Whether it deletes a suppressed post. Shown to the gate as an edit, that would count as one."""
        event: Any = request.body.get("event")
        ts = deleted_post(event)
        return ts is not None and self.gate.suppressed(str(event.get("channel")), ts)

    def read_request(self, request: BoltRequest | AsyncBoltRequest) -> Facts | None:
        context, body = request.context, request.body
        # Bolt builds a client for each request, a slash command's too, and `say` posts through it.
        self.listen_to(context["client"])
        bot_id = context.get("bot_id")
        # An app that runs on a user token has no bot.
        me = context.get("bot_user_id") or bot_id or body.get("api_app_id") or self._latest
        if me != self._latest:
            self._selves.add(me)
            self._latest = me
        event = body.get("event")
        if not event:
            return None
        if is_from_a_user(event) and self.gate.skips(
            event.get("channel"), event.get("thread_ts"), event.get("ts")
        ):
            return None
        return self._reader.read(event, me, bot_id, body.get("team_id"))

    def listen_to(self, client: object) -> None:
        # A subclass, not a wrapper on the instance: it survives the deep copy that lazy listeners get.
        plain = type(client)
        telling = self._telling.get(plain)
        if telling is None:
            telling = self._telling[plain] = _telling_subclass(plain, self._tell)
            self._telling[telling] = telling
        client.__class__ = telling

    def _tell(self, call: Call) -> None:
        self.gate.sent(self._read_call, call)

    def _read_call(self, call: Call) -> Facts | None:
        method, keywords, answer = call
        asked = keywords.get("json") or keywords.get("params") or keywords.get("data") or {}
        posted = answer.get("message") or {}
        me = posted["user"] if posted.get("user") in self._selves else self._latest
        event = {
            "text": asked.get("markdown_text") or asked.get("initial_comment"),
            **asked,
            **posted,
            "type": "message",
            "subtype": None,
            "user": me,
            "bot_id": None,
            # The request may name a room, or a user.
            "channel": answer.get("channel") or asked.get("channel") or asked.get("channel_id"),
            "ts": answer.get("ts") or "0",
        }
        if (facts := self._reader.read(event, me)) is None:
            return None
        facts.sender_is_bot, facts.is_edit = True, _IS_EDIT[method]
        # Slack does not say which message an upload became, nor when an edit was made.
        if not answer.get("ts"):
            return replace(facts, id=None, timestamp=None)
        return replace(facts, timestamp=None) if facts.is_edit else facts


def _telling_subclass(plain: Any, tell: Callable[[Call], None]) -> type:
    """A subclass of a web client that reports each post once Slack has accepted it."""

    def api_call(self: object, api_method: str, **keywords: Any) -> Any:
        answer = plain.api_call(self, api_method, **keywords)
        if api_method in _IS_EDIT:
            tell((api_method, keywords, answer))
        return answer

    async def async_api_call(self: object, api_method: str, **keywords: Any) -> Any:
        answer = await plain.api_call(self, api_method, **keywords)
        if api_method in _IS_EDIT:
            tell((api_method, keywords, answer))
        return answer

    is_async = inspect.iscoroutinefunction(plain.api_call)
    return type(plain.__name__, (plain,), {"api_call": async_api_call if is_async else api_call})


def _acknowledgement() -> BoltResponse:
    # Returned, not merely sent with ack(): otherwise Slack gets no answer and delivers the event again.
    return BoltResponse(status=200, body="")


class _Fuse(Middleware):
    name = "loopfuse"

    def __init__(self, watch: _Watch) -> None:
        self._admits, self._read, self._hides = watch.gate.admits, watch.read_request, watch.hides

    def process(
        self, *, req: BoltRequest, resp: BoltResponse, next: Callable[[], BoltResponse]
    ) -> BoltResponse:
        return next() if self._admits(self._read, req) and not self._hides(req) else _acknowledgement()


class _AsyncFuse(AsyncMiddleware):
    name = "loopfuse"

    def __init__(self, watch: _Watch) -> None:
        self._admits, self._read, self._hides = watch.gate.aadmits, watch.read_request, watch.hides

    async def async_process(
        self, *, req: AsyncBoltRequest, resp: BoltResponse, next: Callable[[], Awaitable[BoltResponse]]
    ) -> BoltResponse:
        is_admitted = await self._admits(self._read, req) and not self._hides(req)
        return await next() if is_admitted else _acknowledgement()

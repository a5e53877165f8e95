"""An Agent Client Protocol agent that answers prompts through the configured responder."""

from __future__ import annotations

import asyncio
import logging
import time
import uuid
from importlib.metadata import version
from typing import Any, BinaryIO, cast

import acp
from acp import schema

from loopfuse.core.config import Config
from loopfuse.core.facts import Facts
from loopfuse.core.limits import SessionLimiter
from loopfuse.core.limits.refusal import Clock
from loopfuse.core.policy import ResponderSpec
from loopfuse.core.reply import Reply
from loopfuse.core.responders import ResponderError, Responders, ask
from loopfuse.gateway.acp_sessions import Sessions
from loopfuse.gateway.acp_stdio import LineTransport
from loopfuse.gateway.bounds import MAX_ID_CHARACTERS

log = logging.getLogger("loopfuse.acp")

MAX_PROMPTS_AT_ONCE = 500
_INVALID_REQUEST, _INVALID_PARAMS, _INTERNAL_ERROR = -32600, -32602, -32603
_NO_RESPONDER = "no responder answers prompts: set channels.defaults.responder, and run `loopfuse acp CONFIG`"


class Agent:
    """Each instance has its own sessions and its own session cap. Raises `ResponderError`."""

    def __init__(self, config: Config, *, clock: Clock = time.monotonic) -> None:
        self._limiter = SessionLimiter(clock=clock)
        self._sessions = Sessions(clock)
        self._answering: dict[str, asyncio.Task[Reply | None]] = {}
        self._responders = Responders()
        self._spec = _choose_responder(config)
        if self._spec is None:
            log.warning("%s", _NO_RESPONDER)
        else:
            self._responders.load(self._spec)  # now, so that a mistake shows at start

    async def serve(self, source: BinaryIO, sink: BinaryIO) -> None:
        """Answer what `source` asks, until it ends."""
        try:
            # The package answers "method not found" for the parts of its interface that are left out.
            await acp.run_agent(cast(acp.Agent, self), LineTransport(source, sink))
        finally:
            await self._responders.close()

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, **_: Any) -> acp.InitializeResponse:
        return acp.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="loopfuse", version=version("loopfuse")),
            # Not `load_session`: that promises to replay the conversation, and we keep none.
            agent_capabilities=schema.AgentCapabilities(
                prompt_capabilities=schema.PromptCapabilities(embedded_context=True),
                session_capabilities=schema.SessionCapabilities(resume=schema.SessionResumeCapabilities()),
            ),
        )

    async def new_session(self, **_: Any) -> acp.NewSessionResponse:
        session_id = str(uuid.uuid4())
        self._open(session_id, "newSession")
        return acp.NewSessionResponse(session_id=session_id)

    async def load_session(self, session_id: str, **_: Any) -> acp.LoadSessionResponse:
        self._open(session_id, "loadSession")
        return acp.LoadSessionResponse()

    async def resume_session(self, session_id: str, **_: Any) -> schema.ResumeSessionResponse:
        self._open(session_id, "resumeSession")
        return schema.ResumeSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> acp.PromptResponse:
        if session_id in self._answering:
            raise acp.RequestError(_INVALID_REQUEST, "this session is still answering; wait, or cancel it")
        if session_id not in self._sessions:
            raise acp.RequestError.session_not_found(session_id)
        if self._spec is None:
            raise acp.RequestError(_INTERNAL_ERROR, _NO_RESPONDER)
        if len(self._answering) >= MAX_PROMPTS_AT_ONCE:
            raise acp.RequestError.overloaded(
                {"details": f"{MAX_PROMPTS_AT_ONCE} prompts are being answered"}
            )
        facts = _facts(session_id, "\n".join(map(_text_of, prompt)))
        answer = asyncio.create_task(
            ask(self._responders.load(self._spec), facts, self._spec.timeout_seconds)
        )
        self._answering[session_id] = answer
        try:
            await asyncio.wait([answer])
        finally:
            answer.cancel()
            del self._answering[session_id]
            self._sessions.touch(session_id)
        if answer.cancelled():
            return acp.PromptResponse(stop_reason="cancelled")
        try:
            reply = answer.result()
        except ResponderError as error:
            log.error(
                "the responder failed for session %r: %s", session_id, error, extra={"cause": error.cause}
            )
            raise acp.RequestError(_INTERNAL_ERROR, f"the responder failed: {error}") from None
        if reply is not None:
            content = schema.TextContentBlock(type="text", text=reply.text)
            update = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self._client.session_update(session_id=session_id, update=update)
        return acp.PromptResponse(stop_reason="end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if answer := self._answering.get(session_id):
            answer.cancel()

    def _open(self, session_id: str, method: str) -> None:
        if not 0 < len(session_id) <= MAX_ID_CHARACTERS:
            raise acp.RequestError(_INVALID_PARAMS, f"sessionId must be 1 to {MAX_ID_CHARACTERS} characters")
        if session_id not in self._sessions and (refusal := self._limiter.spend(method)):
            raise acp.RequestError(**refusal.wire)
        self._sessions.touch(session_id)


def _choose_responder(config: Config) -> ResponderSpec | None:
    named = config.responders()
    return config.policy(_facts("", "")).responder or (named[0] if len(named) == 1 else None)


def _facts(session_id: str, text: str) -> Facts:
    return Facts(
        channel="acp",
        account="default",
        conversation=session_id,
        sender="user",
        receiver="loopfuse",
        sender_is_bot=False,
        id=str(uuid.uuid4()),
        text=text,
        mentioned=True,
        is_direct=True,
    )


def _text_of(block: object) -> str:
    match block:
        case schema.TextContentBlock(text=text) | schema.ResourceContentBlock(uri=text):
            return text
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
            return f"{uri}\n{text}"
    raise acp.RequestError(_INVALID_PARAMS, "a prompt can hold only text, links and embedded text")

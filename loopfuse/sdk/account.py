"""One account as its transport meets it: messages in, replies out, and its health."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from loopfuse.core import faults
from loopfuse.core.config import AccountConfig
from loopfuse.core.dispatcher import Dispatcher
from loopfuse.core.facts import Facts
from loopfuse.core.recent import Recent
from loopfuse.core.reply import Reply
from loopfuse.core.tasks import start_in
from loopfuse.sdk.channel import Channel, HttpHandler, Settings, Transport
from loopfuse.sdk.splitting import MAX_PARTS, outgoing_parts
from loopfuse.sdk.state import state_dir

if TYPE_CHECKING:
    from loopfuse.sdk.listener import Listener

log = logging.getLogger("loopfuse.accounts")

ROUTINE_GAP_SECONDS = 2.0  # Discord and Slack each ask for a new connection several times a day
_STORE_SECONDS = 0.02
_REMEMBERED_WARNINGS = 1000


class AccountState(StrEnum):
    DISABLED = "disabled"
    CONNECTING = "connecting"
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"
    FAILED = "failed"  # for good, until the supervisor is started again
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True)
class Health:
    channel: str
    account: str
    state: AccountState
    since: float  # epoch seconds
    user_id: str | None = None
    problem: str | None = None  # why it failed or is reconnecting; holds no secret


class SupervisedAccount:
    """The `Account` that a transport is given."""

    plugin: Channel[Any]
    transport: Transport

    def __init__(
        self,
        config: AccountConfig,
        dispatcher: Dispatcher,
        own_bots: set[str],
        listener: Callable[[], Listener],
    ) -> None:
        """`own_bots` is shared by the accounts of one channel, and holds their user ids."""
        self.config = config
        self.channel = config.channel
        self.id = config.id
        self.name = repr(f"{config.channel}/{config.id}")[1:-1]
        state = AccountState.CONNECTING if config.enabled else AccountState.DISABLED
        self.health = Health(config.channel, config.id, state, time.time())
        self._dispatcher = dispatcher
        self._own_bots = own_bots
        self._listener = listener
        self._warned = Recent(_REMEMBERED_WARNINGS)
        self._outage: asyncio.TimerHandle | None = None
        self._dispatching: set[asyncio.Task[None]] = set()

    def build(self, plugin: Channel[Any]) -> None:
        self.plugin = plugin
        self.settings  # noqa: B018 - a bad setting stops the account now, not when it is first read
        self.transport = plugin.transport(self)

    def enter(self, state: AccountState, problem: str | None = None) -> None:
        self._forget_outage()
        since = self.health.since if state is self.health.state else time.time()
        self.health = replace(self.health, state=state, since=since, problem=problem)

    @cached_property
    def settings(self) -> Settings:
        return cast(Settings, self.config.settings())

    @property
    def state_dir(self) -> Path:
        return state_dir(self.channel, self.id)

    @property
    def named_rooms(self) -> Sequence[str]:
        return self.config.named_rooms

    def room_resolved(self, name: str, conversation: str) -> None:
        self._dispatcher.config.resolve_room(self.channel, self.id, name, conversation)

    def connected(self, user_id: str) -> None:
        self._forget_outage()
        self._own_bots.add(user_id)
        if (self.health.state, self.health.user_id) != (AccountState.CONNECTED, user_id):
            self.health = Health(self.channel, self.id, AccountState.CONNECTED, time.time(), user_id)
            log.info("%s connected as %r", self.name, user_id)

    def disconnected(self, problem: str) -> None:
        if self.health.state is AccountState.CONNECTED and self._outage is None:
            self._outage = asyncio.get_running_loop().call_later(
                ROUTINE_GAP_SECONDS, self._report_outage, problem
            )

    def warn(self, problem: str, *, once: bool = False) -> None:
        if not once or self._warned.add(problem):
            log.warning("%s: %s", self.name, problem)

    def listen(self, path: str, handler: HttpHandler) -> AbstractAsyncContextManager[None]:
        return self._listener().route(self.name, path, handler)

    async def receive(self, facts: Facts) -> None:
        if not self._dispatcher.guard.is_shared:
            await self._dispatch(facts)
            return
        # Waiting keeps messages in order, but a store that stalls must not hold up the people behind this one.
        task = start_in(self._dispatching, self._dispatch(facts))
        await asyncio.wait([task], timeout=_STORE_SECONDS)

    async def _dispatch(self, facts: Facts) -> None:
        try:
            if not facts.sender_is_bot and facts.sender in self._own_bots:
                facts = replace(facts, sender_is_bot=True)
            await self._dispatcher.dispatch(facts, self.send)
        except Exception as error:
            log.error("%s could not take a message: %s", self.name, faults.describe(error))

    async def send(self, to: Facts, reply: Reply) -> str | None:
        """Post `reply` in as many parts as it needs, and return the id of the first."""
        parts = outgoing_parts(self.plugin, to, reply)
        if len(parts) > MAX_PARTS:
            what = f"a reply of {len(reply.text)} characters in {to.conversation!r}"
            self.warn(f"{what} was cut short after {MAX_PARTS} messages")
        ids = [await self.transport.send(part) for part in parts]
        return ids[0] if ids else None

    def _report_outage(self, problem: str) -> None:
        self.enter(AccountState.RECONNECTING, problem)
        log.warning("%s is not connected: %s; reconnecting", self.name, problem)

    def _forget_outage(self) -> None:
        if self._outage is not None:
            self._outage.cancel()
            self._outage = None

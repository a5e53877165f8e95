"""The running service: one guard, its accounts and the gateway's port, from start to stop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, Self, TypeVar

from loopfuse.core.config import Config, ConfigError
from loopfuse.core.config.document import absolute
from loopfuse.core.limits import Limiters
from loopfuse.core.reply import Responder
from loopfuse.core.tasks import start_in
from loopfuse.gateway import bounds
from loopfuse.gateway.alerts import Alerts, alert_url
from loopfuse.gateway.binding import ListenError, cannot_listen, listen_error, try_binding
from loopfuse.gateway.config_methods import ConfigMethods
from loopfuse.gateway.identity import serve_identity
from loopfuse.gateway.live_config import LiveConfig
from loopfuse.gateway.methods import Methods
from loopfuse.gateway.metrics import Metrics
from loopfuse.gateway.page import add_page, page_url
from loopfuse.gateway.patience import Patience
from loopfuse.gateway.plugin_methods import PluginMethods
from loopfuse.gateway.restart import Restarts
from loopfuse.gateway.server import Server
from loopfuse.gateway.service_methods import ServiceMethods
from loopfuse.gateway.state_files import forget_address, record_address
from loopfuse.sdk.account import AccountState
from loopfuse.sdk.discovery import Plugins, installed
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.wiring import Dispatcher, Guard

__all__ = ["ListenError", "Service"]

log = logging.getLogger("loopfuse.service")

_STORE_WARNING = "the store block changed, and takes effect only in a new process; stop and start loopfuse"
_ALIVE = (AccountState.CONNECTING, AccountState.CONNECTED, AccountState.RECONNECTING)

ResultT = TypeVar("ResultT")


class Service:
    """Use it once, as an async context manager. Building it raises `ConfigError` or `ResponderError`.

    `port` overrides the config's, and 0 picks a free one. `responder` answers wherever the config names
    none. `on_load` sees each config before its responders are imported.
    """

    def __init__(
        self,
        config_path: str | os.PathLike[str] | None = None,
        *,
        port: int | None = None,
        clock: Callable[[], float] = time.time,
        monotonic: Callable[[], float] = time.monotonic,
        plugins: Plugins = installed,
        responder: Responder | None = None,
        on_load: Callable[[Config], object] = lambda config: None,
    ) -> None:
        def check(config: Config) -> None:
            alert_url(config)
            on_load(config)

        path = None if config_path is None else absolute(Path(), config_path)
        self.live = LiveConfig(
            path, plugins.shape, on_load=check, on_write=self._check_address, on_change=self._follow_config
        )
        self.guard = Guard(self.config, clock=clock)
        self.dispatcher = Dispatcher(guard=self.guard, responder=responder)
        self.verdict_watchers = self.dispatcher.verdict_watchers  # they hear of /hooks/check's too
        self.supervisor = Supervisor(self.dispatcher, plugins)
        self.limiters = Limiters(clock=monotonic)
        self.restarts = Restarts(self.limiters.restart, monotonic, cycle=self._restart)
        self.methods = Methods()
        ServiceMethods(self)
        self._plugin_methods = PluginMethods(self, ConfigMethods(self))

        self._port = port
        self.address = self._asked_for = self._wanted_address()
        self.listening = False
        self._monotonic = monotonic
        self._began = monotonic()
        self._first_config = self.config
        self._tasks: set[asyncio.Task[Any]] = set()
        self._chores: set[asyncio.Task[Any]] = set()  # those that a stop does not wait for
        self._is_closing = False
        self._binding = asyncio.Lock()  # never taken while `live.lock` is held
        self.server = Server(self)
        self.alerts = Alerts()
        self.guard.on_trip(self.alerts.tell)
        self.metrics = Metrics(self)
        serve_identity(self)
        add_page(self)

    @property
    def config(self) -> Config:
        return self.live.config

    @property
    def uptime(self) -> float:
        return self._monotonic() - self._began

    @property
    def warnings(self) -> list[str]:
        store_changed = self.config.store != self._first_config.store
        return [*self.config.warnings, *([_STORE_WARNING] if store_changed else [])]

    @property
    def is_replying(self) -> bool:
        return self.supervisor.replying()() or self.server.messages.are_awaited

    @property
    def is_useless(self) -> bool:
        """No account is running, and the gateway is no reason to stay."""
        states = {health.state for health in self.supervisor.health()}
        if self.live.lock.locked() or self._binding.locked() or states.intersection(_ALIVE):
            return False
        # Whoever broke the accounts by a live change must be able to take it back the same way.
        is_wanted = self.config.hooks.enabled or self.config is not self._first_config
        return not self.listening or (AccountState.FAILED in states and not is_wanted)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def start(self) -> None:
        """Raises `ListenError` if the port is taken and there is no account to run without it."""
        self._configure()
        try:
            await self._listen(self._wanted_address())
        except ListenError as error:
            if not any(account.enabled for account in self.config.accounts()):
                raise
            self._go_deaf(error)
        self.alerts.start()
        await self.supervisor.start()
        start_in(self._chores, self.live.watch())

    async def close(self, grace_seconds: float = bounds.STOP_SECONDS) -> None:
        """Stop, after the replies in flight. If this is cancelled, call it again with no grace."""
        self._is_closing, patience = True, Patience("the stop", grace_seconds)
        await self.restarts.cancel()
        await _cancel(self._chores)
        await self._wind_down(patience, lambda: self.dispatcher.close(patience.seconds_left))
        await self.restarts.cancel()  # what callers asked for meanwhile
        await _cancel(self._tasks | self._chores)
        await self.supervisor.stop()
        await self.dispatcher.close(0)  # what arrived while the accounts were closing
        await self.alerts.close(grace_seconds)

    def spawn(self, work: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
        """A task that outlives its caller and restarts, and ends with the service."""
        return start_in(self._tasks, work)

    def _configure(self) -> None:
        earlier, config = self.guard.config, self.config
        self.guard.config = self.dispatcher.config = config
        self.limiters.auth.configure(**config.gateway.auth.rate_limit.model_dump())
        self.alerts.url = alert_url(config)
        self._plugin_methods.follow_config()
        for name in config.unserved:
            if earlier is config or name not in earlier.unserved:
                log.warning("channel %r is not run: it %s", name, self.supervisor.plugins.problem(name))
        if config.store not in (earlier.store, self._first_config.store):
            log.warning(_STORE_WARNING)

    async def _follow_config(self) -> None:
        self._configure()
        await self.server.config_changed()
        await self.supervisor.update(self.restarts.patience("an account's change").wait_while)
        if self._must_move:
            # Apart, because the caller who asked for this is still waiting on the old port.
            start_in(self._chores, self._move())

    async def _check_address(self, config: Config) -> None:
        """Saved, an address that cannot be bound would keep the next process from starting."""
        host, port = wanted = self._wanted_address(config)
        if wanted == self._wanted_address():
            return
        is_ours = self.listening and port == self.address[1]  # then only the host can be tried
        try:
            await try_binding(host, 0 if is_ours else port)
        except OSError as error:
            raise ConfigError(f"{cannot_listen(wanted, error)}; choose another port or host") from None

    @property
    def _must_move(self) -> bool:
        return not self._is_closing and (self._wanted_address() != self._asked_for or not self.listening)

    async def _move(self) -> None:
        async with self._binding:
            if self._must_move:
                await self._wind_down(self.restarts.patience("the move"))
                await self._listen_again()

    async def _restart(self, patience: Patience) -> None:
        async def restart_accounts() -> None:
            async with self.live.lock:
                await self.supervisor.restart(patience.wait_while)

        async with self._binding:
            if not self._is_closing:
                await self._wind_down(patience, restart_accounts)
                self.server.reload_secrets()
                await self._listen_again()

    async def _wind_down(
        self, patience: Patience, end_accounts: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """How a stop, a move and a restart close the port. A move leaves the accounts alone.

        Only what is under way now is waited for, or a busy gateway would never get there.
        """
        with self.server.messages.refused():
            is_working, is_replying = self.server.working(), self.supervisor.replying()
            await patience.wait_while(is_working)
            if end_accounts is not None:
                await patience.wait_while(is_replying)
                await end_accounts()
            await self.server.stop(patience, restarting=not self._is_closing)
        if self.listening:
            self.listening = False
            with contextlib.suppress(OSError):
                forget_address(self.live.files.path)

    def _wanted_address(self, config: Config | None = None) -> tuple[str, int]:
        host, port = (config or self.config).gateway.address
        return host, port if self._port is None else self._port

    async def _listen(self, address: tuple[str, int]) -> None:
        host, port = self.address = address  # where the server looks for it
        try:
            await self.server.start()
        except OSError as error:
            raise listen_error(address, error, self.live.written, own_port=self._port is not None) from None
        if port == 0:
            self._port = self.server.port  # so that clients find it again after a restart
        self.address = self._asked_for = host, self.server.port
        self.listening = True
        self.supervisor.listener.reachable.set()
        log.info("the gateway listens on %s:%d", *self.address)
        log.info("its page is at %s", page_url(*self.address))
        try:
            record_address(self.live.files.path, self.address)
        except OSError as error:
            log.warning("cannot record that address in %s: %s", error.filename, error.strerror)

    async def _listen_again(self) -> None:
        """At the address that the config gives, or else where it was."""
        wanted, before = self._wanted_address(), self.address
        try:
            await self._listen(wanted)
        except ListenError as error:
            with contextlib.suppress(ListenError):
                await self._listen(before)
            self._asked_for = wanted
            if self.listening:
                log.error("%s. It stays on %s:%d", error, *self.address)
            else:
                self._go_deaf(error)

    def _go_deaf(self, error: Exception) -> None:
        self.supervisor.listener.reachable.clear()
        log.error("%s. The channels run on, without RPC, hooks or incoming webhooks", error)


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)

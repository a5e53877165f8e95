"""The running service: one guard, its accounts and the gateway's port, from start to stop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Self, TypeVar

from loopfuse.core.config import Config, ConfigError
from loopfuse.core.config.document import absolute
from loopfuse.core.limits import Limiters
from loopfuse.core.reply import Responder
from loopfuse.gateway.alerts import Alerts, alert_url
from loopfuse.gateway.config_methods import ConfigMethods
from loopfuse.gateway.identity import serve_identity
from loopfuse.gateway.live_config import LiveConfig
from loopfuse.gateway.methods import Methods
from loopfuse.gateway.metrics import Metrics
from loopfuse.gateway.page import add_page, page_url
from loopfuse.gateway.plugin_methods import PluginMethods
from loopfuse.gateway.restart import Restarts
from loopfuse.gateway.server import Server
from loopfuse.gateway.service_methods import ServiceMethods
from loopfuse.gateway.state_files import forget_address, record_address
from loopfuse.sdk.account import AccountState
from loopfuse.sdk.discovery import Plugins, installed
from loopfuse.sdk.supervisor import Supervisor
from loopfuse.sdk.wiring import Dispatcher, Guard

log = logging.getLogger("loopfuse.service")

# Under the 10 s after which `docker stop` kills.
GRACE_SECONDS = 8.0

_STORE_WARNING = "the store block changed, and takes effect only in a new process; stop and start loopfuse"
_ALIVE = (AccountState.CONNECTING, AccountState.CONNECTED, AccountState.RECONNECTING)

ResultT = TypeVar("ResultT")


class ListenError(OSError):
    """The gateway's address cannot be bound. The text names it, the cause and the fix."""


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
        self.live = LiveConfig(path, plugins.shape, on_load=check, on_change=self._follow_config)
        self.guard = Guard(self.config, clock=clock)
        self.dispatcher = Dispatcher(guard=self.guard, responder=responder)
        self.verdict_watchers = self.dispatcher.verdict_watchers  # they hear of /hooks/check's too
        self.supervisor = Supervisor(self.dispatcher, plugins)
        self.limiters = Limiters(clock=monotonic)
        self.restarts = Restarts(
            self.limiters.restart, monotonic, drain=self.dispatcher.drain, cycle=self._restart
        )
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
            _log_deaf(error)
        self.alerts.start()
        await self.supervisor.start()
        self.spawn(self.live.watch())

    async def close(self, grace_seconds: float = GRACE_SECONDS) -> None:
        """Stop, after the replies in flight. If this is cancelled, call it again with no grace."""
        await self._cancel_work()
        await self.dispatcher.close(grace_seconds)
        await self._stop_listening(restarting=False)
        await self._cancel_work()  # what callers asked for meanwhile
        await self.supervisor.stop()
        await self.dispatcher.close(0)  # what arrived while the accounts were closing
        await self.alerts.close(grace_seconds)

    def spawn(self, work: Coroutine[Any, Any, ResultT]) -> asyncio.Task[ResultT]:
        """A task that outlives its caller and restarts, and ends with the service."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _cancel_work(self) -> None:
        await self.restarts.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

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
        await self.supervisor.update(before_stopping=self._drain)
        if self._wanted_address() != self._asked_for or not self.listening:
            # Apart, because the caller who asked for this is still waiting on the old port.
            self.spawn(self._move())

    async def _drain(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self.dispatcher.drain()

    async def _move(self) -> None:
        async with self._binding:
            if self._wanted_address() != self._asked_for or not self.listening:
                await self._stop_listening(restarting=True)
                await self._listen_again()

    async def _restart(self, patient: bool) -> None:
        async with self._binding:
            # Before the lock, which calls that are still being answered may be waiting for.
            await self._stop_listening(restarting=True)
            async with self.live.lock:
                if patient:
                    await self._drain()  # what arrived while the port was closing
                await self.supervisor.stop()
                await self._listen_again()
                await self.supervisor.start()

    def _wanted_address(self) -> tuple[str, int]:
        host, port = self.config.gateway.address
        return host, port if self._port is None else self._port

    async def _listen(self, address: tuple[str, int]) -> None:
        host, port = self.address = address  # where the server looks for it
        try:
            await self.server.start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            fix = "set gateway.port or gateway.bind, or pass --port (OpenClaw's gateway has the same default)"
            raise ListenError(f"the gateway cannot listen on {host}:{port}: {why}; {fix}") from None
        if port == 0:
            self._port = self.server.port  # so that clients find it again after a restart
        self.address = self._asked_for = host, self.server.port
        self.listening = True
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
        except (ListenError, ConfigError) as error:
            with contextlib.suppress(ListenError, ConfigError):
                await self._listen(before)
            self._asked_for = wanted
            if self.listening:
                log.error("%s. It stays on %s:%d", error, *self.address)
            else:
                _log_deaf(error)

    async def _stop_listening(self, *, restarting: bool) -> None:
        if self.listening:
            await self.server.stop(restarting)
            self.listening = False
            with contextlib.suppress(OSError):
                forget_address(self.live.files.path)


def _log_deaf(error: Exception) -> None:
    log.error("%s. The channels run on, without RPC, hooks or incoming webhooks", error)

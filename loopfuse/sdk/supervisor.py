"""Keeps every configured account connected, each apart from the others."""

from __future__ import annotations

import asyncio
import logging
import os
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

from loopfuse.core import faults
from loopfuse.core.config import AccountConfig, ConfigError
from loopfuse.core.dispatcher import Dispatcher
from loopfuse.sdk.account import AccountState, Health
from loopfuse.sdk.channel import AccountError, RetryError
from loopfuse.sdk.discovery import Plugins, installed
from loopfuse.sdk.handover import ReplaceableAccount

if TYPE_CHECKING:
    from loopfuse.sdk.listener import Listener

log = logging.getLogger("loopfuse.accounts")

FIRST_DELAY_SECONDS = 1.0
LONGEST_DELAY_SECONDS = 60.0
# A run that ends sooner than this does not reset the backoff, or a flapping server would be hammered.
STEADY_SECONDS = 30.0
_STOP_SECONDS = 5.0

WaitWhile = Callable[[Callable[[], bool]], Awaitable[object]]
"""Returns once the condition is false, or once it has waited long enough."""


class Supervisor:
    """Runs the accounts in `dispatcher.config`. After `stop`, `start` reads that config afresh.

    It does not own the dispatcher: drain or close that before `stop`, so that replies in flight get out.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        plugins: Plugins = installed,
        *,
        sleep: Callable[[float], Awaitable[object]] = asyncio.sleep,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.dispatcher = dispatcher
        self.plugins = plugins
        self._sleep = sleep
        self._clock = clock
        self._own_bots: defaultdict[str, set[str]] = defaultdict(set)
        self._accounts: list[ReplaceableAccount] = []
        self._running: dict[ReplaceableAccount, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.stop()

    @cached_property
    def listener(self) -> Listener:
        # aiohttp's server is slow to import, and most channels need none.
        from loopfuse.sdk.listener import Listener

        return Listener(lambda: self.dispatcher.config.gateway.address)

    def health(self) -> list[Health]:
        return [account.health for account in self._accounts]

    async def start(self) -> None:
        """Set every enabled account going. Does not wait for them to connect, nor raise if some cannot."""
        if self._running:
            raise RuntimeError("the supervisor is already running; stop it first")
        await self._start_missing()

    async def update(self, wait_while: WaitWhile) -> None:
        """Follow a new `dispatcher.config`. Only accounts that changed or had failed are started afresh.

        That waits for the replies that they have in flight now. Later ones leave through the new transports.
        """
        configs = self._configs()
        leaving = [
            account
            for account in self._running
            if _key(account) not in configs or not _can_stay(account, configs[_key(account)])
        ]
        await wait_while(self._replying(leaving))
        await self._replace(leaving, wait_while)

    async def restart(self, wait_while: WaitWhile) -> None:
        """Start every account afresh. Replies that are not being posted yet leave through the new transports."""
        await self._replace(list(self._running), wait_while)

    def replying(self) -> Callable[[], bool]:
        """Tells, each time it is called, whether any reply that is in flight now still is."""
        return self._replying(self._running)

    def _replying(self, accounts: Iterable[ReplaceableAccount]) -> Callable[[], bool]:
        # The replies of an account that is not connected may be waiting for the very change that fixes it.
        keys = {_key(account) for account in accounts if account.health.state is AccountState.CONNECTED}
        jobs = [
            job
            for job in self.dispatcher.in_flight()
            if job.done is None and (job.facts.channel, job.facts.account) in keys
        ]
        return lambda: any(job.in_flight for job in jobs)

    def _configs(self) -> dict[tuple[str, str], AccountConfig]:
        return {_key(config): config for config in self.dispatcher.config.accounts()}

    async def _replace(self, accounts: list[ReplaceableAccount], wait_while: WaitWhile) -> None:
        for account in accounts:
            account.retire()
        await wait_while(lambda: any(account.sending for account in accounts))
        await self._stop_all(accounts)
        await self._start_missing()

    async def _start_missing(self) -> None:
        kept = {_key(account): account for account in self._running}
        # An id that has left the config may be a person's, written there by mistake.
        for own_bots in self._own_bots.values():
            own_bots.clear()
        earlier, self._accounts = self._accounts, []
        for key, config in self._configs().items():
            own_bots = self._own_bots[config.channel]
            account = kept.get(key) or ReplaceableAccount(
                config, self.dispatcher, own_bots, lambda: self.listener
            )
            account.config = config
            self._accounts.append(account)
            if account.health.user_id:
                own_bots.add(account.health.user_id)
            if self._prepare(account, own_bots):
                self._running[account] = asyncio.create_task(self._keep_running(account), name=account.name)
        current = {_key(account): account for account in self._accounts}
        for account in earlier:
            if account not in self._running:
                account.hand_over(current.get(_key(account)))
        await asyncio.sleep(0)

    async def wait(self) -> None:
        """Return once no account is left running. Cancelling this leaves them running."""
        if self._running:
            await asyncio.wait(self._running.values())

    async def stop(self) -> None:
        await self._stop_all(list(self._running))

    async def _stop_all(self, accounts: Iterable[ReplaceableAccount]) -> None:
        stops = [self._stop(account, self._running.pop(account)) for account in accounts]
        # Shielded, since nobody else would close these transports.
        await asyncio.shield(asyncio.gather(*stops))

    def _prepare(self, account: ReplaceableAccount, own_bots: set[str]) -> bool:
        """Whether the account is ready for a task of its own."""
        plugin = self.plugins.get(account.channel)
        channel = plugin.channel if plugin else None
        try:
            # Disabled accounts too: the same bot may be running in another process.
            if channel is not None and (user_id := channel.user_id(account.config.configured)):
                own_bots.add(user_id)
            if not account.config.enabled or account in self._running:
                return False
            if (problem := self.plugins.problem(account.channel)) or channel is None:
                raise AccountError(f"the channel {problem}")
            account.build(channel)
        except (AccountError, ConfigError) as error:
            _fail(account, str(error))
        except Exception as error:
            _fail(account, f"its plugin raised {faults.describe(error)}")
        else:
            return True
        return False

    async def _keep_running(self, account: ReplaceableAccount) -> None:
        delays = _backoff()
        while True:
            began, health = self._clock(), account.health
            ending = await _run_once(account)
            # Libraries both swallow cancellations and leak ones of their own, so the ending does not tell.
            if account not in self._running:
                return
            if isinstance(ending, AccountError):
                _fail(account, str(ending))
                return
            # Only connecting changes the health first. An outage may have been reported since.
            if account.health is not health and self._clock() - began >= STEADY_SECONDS:
                delays = _backoff()
            problem, delay = _explain(ending), next(delays)
            account.enter(AccountState.RECONNECTING, problem)
            log.warning("%s is not connected: %s; trying again in %.1f s", account.name, problem, delay)
            await self._sleep(delay)

    async def _stop(self, account: ReplaceableAccount, task: asyncio.Task[None]) -> None:
        task.cancel()
        await asyncio.wait([task], timeout=_STOP_SECONDS)
        try:
            async with asyncio.timeout(_STOP_SECONDS):
                await account.transport.close()
        except Exception as error:
            log.warning("%s did not close cleanly: %s", account.name, faults.describe(error))
        if account.health.state is not AccountState.FAILED:
            account.enter(AccountState.STOPPED)


def _key(account: ReplaceableAccount | AccountConfig) -> tuple[str, str]:
    return account.channel, account.id


def _can_stay(account: ReplaceableAccount, config: AccountConfig) -> bool:
    if not config.enabled or account.health.state is AccountState.FAILED:
        return False
    try:
        same_settings = config.settings() == account.settings
    except Exception:
        return False  # starting it again reports why
    # Transports look names up as they connect.
    return same_settings and set(config.named_rooms) <= set(account.named_rooms)


async def _run_once(account: ReplaceableAccount) -> BaseException | None:
    """What ended the transport's run."""
    ending: BaseException | None = None
    try:
        await account.transport.run()
    except* AccountError as group:  # a transport's TaskGroup wraps what it raises
        ending = _first_leaf(group)
    except* (Exception, SystemExit, asyncio.CancelledError) as group:
        ending = ending or _first_leaf(group)
    return ending


def _first_leaf(error: BaseException) -> BaseException:
    return _first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _explain(ending: BaseException | None) -> str:
    if ending is None:
        return "the connection ended"
    if isinstance(ending, RetryError):
        return str(ending)
    # Any other text is a library's, and may quote a URL with a token in it.
    if isinstance(ending, ConnectionError) and ending.errno:
        return os.strerror(ending.errno)
    return faults.describe(ending)


def _fail(account: ReplaceableAccount, problem: str) -> None:
    account.enter(AccountState.FAILED, problem)
    log.error("%s stopped: %s", account.name, problem)


def _backoff() -> Iterator[float]:
    delay = FIRST_DELAY_SECONDS
    while True:
        # Jitter, so that accounts that lost one server together do not all return together.
        yield delay * random.uniform(0.75, 1)
        delay = min(delay * 2, LONGEST_DELAY_SECONDS)

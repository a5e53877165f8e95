"""Keeps the journal committed, from a thread of its own, and carries on without the server when it must."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from loopfuse.core.shared.change import Change, wake_waiters
from loopfuse.core.shared.journal import Journal
from loopfuse.core.shared.records import STAMP_BYTES, decode
from loopfuse.core.shared.server import ANY_STAMP, Server, connect, explain
from loopfuse.core.state import Key, Record, State
from loopfuse.core.verdict import Reason, Verdict

log = logging.getLogger("loopfuse.store")

T = TypeVar("T")

PATIENCE_SECONDS = 0.2
RETRY_SECONDS = 0.5
# Few enough that a round trip stays far inside the patience.
_CONVERSATIONS_PER_TRIP = 128
# Past this, changes that nobody waits for stay local until their record is next written.
_MAX_UNCONFIRMED = 10_000


class Store:
    """`lock` is the one that guards `state`. `add` is called under it, and the other methods are not."""

    def __init__(self, url: str, state: State, lock: threading.Lock, clock: Callable[[], float]) -> None:
        self._url = url
        self._state = state
        self._lock = lock
        self._clock = clock
        self.is_alone = False  # the server is out of reach, and decisions come from memory
        self._forks: list[None] = []  # since the worker started: a child has none of its parent's threads
        self._workers: list[asyncio.Task[None]] = []
        if hasattr(os, "register_at_fork"):
            # Or a child could start with the lock held by a thread that it does not have.
            after_fork = partial(_after_fork, lock, self._forks)
            os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=after_fork)
        self._start()

    def add(
        self,
        keys: tuple[Key, ...],
        call: Callable[[], T],
        *,
        is_awaited: bool = False,
        outlasts_outage: bool = False,
    ) -> Change[T]:
        """Make a call on the records at `keys`, and share what it did to them."""
        self._restart_if_forked()
        change = Change(keys, call, call(), self._lock, outlasts_outage)
        if self.is_alone:
            self._settle_alone(change)
        elif is_awaited or self._journal.size < _MAX_UNCONFIRMED:
            self._journal.add(change)
            self._wake()
        else:
            change.is_settled = True
        return change

    def flush(self) -> None:
        """Wait until the changes made so far are settled."""
        with self._lock:
            self._restart_if_forked()
            changes = [] if self.is_alone else self._journal.changes()
        for change in changes:
            change.wait()

    def records(self) -> dict[Key, Record] | None:
        """Every process's records, or None if the server is out of reach."""
        self.flush()
        if self.is_alone:
            return None
        try:
            values = asyncio.run_coroutine_threadsafe(self._fetch_all(), self._loop).result()
        except Exception as error:
            self._go_alone(explain(error))
            return None
        return dict(filter(None, map(decode, values)))

    def close(self) -> None:
        if not self._thread.is_alive():
            return
        if threading.current_thread() is self._thread:  # the garbage collector can close it from there
            self._workers[-1].cancel()
            return
        self.flush()
        self._loop.call_soon_threadsafe(self._workers[-1].cancel)
        self._thread.join(PATIENCE_SECONDS)

    def _restart_if_forked(self) -> None:
        if self._forks:
            self._start()

    def _start(self) -> None:
        self._forks.clear()
        self._journal = Journal(self._state)
        self._server: Server | None = None
        self._is_awake = False
        self._work, self._is_connected = asyncio.Event(), asyncio.Event()
        self._loop = asyncio.new_event_loop()
        # A parent's worker is kept, because cleaning it up would touch the sockets that the parent still uses.
        self._workers.append(self._loop.create_task(self._stay_connected()))
        self._thread = threading.Thread(target=self._run, name="loopfuse-store", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with contextlib.closing(self._loop), contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._workers[-1])

    def _wake(self) -> None:
        if not self._is_awake:
            self._is_awake = True
            self._loop.call_soon_threadsafe(self._work.set)

    async def _stay_connected(self) -> None:
        watch = asyncio.create_task(self._watch_first_connection())
        try:
            while True:
                try:
                    async with connect(self._url) as self._server:
                        self._is_connected.set()
                        while True:
                            await (self._resume if self.is_alone else self._commit)(self._server)
                except Exception as error:
                    self._go_alone(explain(error))
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            watch.cancel()
            self._go_alone(None)

    async def _watch_first_connection(self) -> None:
        # Connecting may take as long as it likes, as long as no message waits for it.
        await self._work.wait()
        await self._patiently(self._is_connected.wait())

    async def _patiently(self, answer: Awaitable[T]) -> T:
        timer = self._loop.call_later(PATIENCE_SECONDS, self._go_alone, "it does not answer in time")
        try:
            return await answer
        finally:
            timer.cancel()

    async def _fetch_all(self) -> list[bytes]:
        async with asyncio.timeout(10 * PATIENCE_SECONDS):
            await self._is_connected.wait()
        assert self._server is not None
        return await self._server.values()

    async def _commit(self, server: Server) -> None:
        journal, lock = self._journal, self._lock
        with lock:
            due = journal.due(_CONVERSATIONS_PER_TRIP)
            self._is_awake = bool(due)
        if not due:
            self._work.clear()
            await self._work.wait()
            return
        stamp, now, groups = os.urandom(STAMP_BYTES), self._clock(), []
        # The lock is taken for one conversation at a time, so that no message waits for them all.
        for conversation in due:
            with lock:
                if self.is_alone:
                    return
                groups.append(journal.send(conversation, stamp, now))
        conflicts = await self._patiently(server.commit(groups))
        confirmed = []
        try:
            for conversation, conflict in zip(due, conflicts, strict=True):
                with lock:
                    if self.is_alone:
                        return
                    if conflict:
                        journal.rebase(conversation, conflict, now)
                        continue
                    for change in journal.confirm(conversation, stamp):
                        change.is_settled = True
                        confirmed.append(change)
        finally:
            wake_waiters(confirmed)

    def _go_alone(self, cause: str | None) -> None:
        with self._lock:
            if self.is_alone:
                return
            self.is_alone = True
            changes = self._journal.changes()
            self._journal.clear()
            self._wake()
            for change in changes:
                self._settle_alone(change)
        if cause is not None:
            log.warning("guarding from this process's memory until the store is back: %s", cause)
        wake_waiters(changes)

    def _settle_alone(self, change: Change[Any]) -> None:
        """Let the local result stand, and keep what the other processes must hear of later."""
        change.is_settled = True
        if change.outlasts_outage and self._journal.size < _MAX_UNCONFIRMED:
            self._journal.add(Change(change.keys, change.redo, change.result, self._lock, True))
        elif isinstance(verdict := change.result, Verdict) and verdict.tripped:
            key = change.keys[0 if verdict.reason is Reason.PAIR_WINDOW else -1]
            if (record := self._state.table(key).get(key)) is not None:
                record.stamp = ANY_STAMP

    async def _resume(self, server: Server) -> None:
        began = self._loop.time()
        await server.probe()
        if self._loop.time() - began > PATIENCE_SECONDS / 2:
            await asyncio.sleep(RETRY_SECONDS)
            return
        await self._share_stops(server)
        with self._lock:
            self.is_alone = False
        log.info("sharing through the store again")

    async def _share_stops(self, server: Server) -> None:
        """The server missed the stops made without it, and may have come back empty."""
        with self._lock:
            held: list[tuple[Key, Record]] = [*self._state.pairs.held(), *self._state.rooms.held()]
        for start in range(0, len(held), _CONVERSATIONS_PER_TRIP):
            some = held[start : start + _CONVERSATIONS_PER_TRIP]
            stamp, now, groups = os.urandom(STAMP_BYTES), self._clock(), []
            for key, record in some:
                with self._lock:
                    groups.append([self._journal.write(key, record, None, stamp, now)])
            for (_, record), conflict in zip(some, await server.commit(groups), strict=True):
                if not conflict:
                    record.stamp = stamp


def _after_fork(lock: threading.Lock, forks: list[None]) -> None:
    forks.append(None)
    lock.release()

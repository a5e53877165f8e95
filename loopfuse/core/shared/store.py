"""Keeps the journal committed, and carries on without the server when it must."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator
from functools import partial
from typing import Any, TypeVar

from loopfuse.core.shared import Unreachable
from loopfuse.core.shared.change import UNCHANGED, Change, wake_waiters
from loopfuse.core.shared.journal import Journal
from loopfuse.core.shared.outage import Outages
from loopfuse.core.shared.records import STAMP_BYTES, Encoder, decode
from loopfuse.core.shared.server import Address, Server, explain
from loopfuse.core.shared.worker import Worker
from loopfuse.core.state import Key, Record, State
from loopfuse.core.verdict import Reason, Verdict

T = TypeVar("T")

PATIENCE_SECONDS = 0.2
# It is counted in steps, so that a pause of this process uses up only one.
_PATIENCE_STEPS = 4
REVIEW_SECONDS = 1.0
_CLOSE_SECONDS, _READ_SECONDS = 1.0, 30.0
# Few enough that a round trip stays far inside the patience.
_PER_TRIP = 128
# Past this, changes that nobody waits for stay local until their record is next written.
_MAX_UNCONFIRMED = 10_000


class Store:
    """`lock` is the one that guards `state`. `add` is called under it, and the other methods are not."""

    # Made afresh in the child of a fork.
    _worker: Worker
    _work: asyncio.Event
    _first_try: threading.Event
    _is_awake: bool

    def __init__(self, url: str, state: State, lock: threading.Lock, clock: Callable[[], float]) -> None:
        self._address = Address(url)
        self._state = state
        self._lock = lock
        self._clock = clock
        self._encoder = Encoder()
        self._outages = Outages()
        self.is_alone = False  # the server is out of reach, and decisions come from memory
        self._start()
        # Or the first message would pay for connecting, and a program that exits at once would share nothing.
        self._first_try.wait(PATIENCE_SECONDS)

    def add(
        self,
        keys: tuple[Key, ...],
        call: Callable[[], T],
        *,
        is_awaited: bool = False,
        subject: Hashable = None,
    ) -> Change[T]:
        """Make a call on the records at `keys`, and share what it did to them.

        After an outage, the latest call on each `subject` is made again on the shared records.
        """
        if self._worker.was_forked:
            self._start()
        change = Change(keys, call, call(), self._lock, subject)
        if self.is_alone:
            self._settle_alone(change)
        elif is_awaited or self._journal.size < _MAX_UNCONFIRMED:
            self._journal.add(change)
            if not self._is_awake:
                self._is_awake = True
                self._worker.call(self._work.set)
        else:
            change.is_settled = True
        return change

    def flush(self) -> None:
        """Wait until the changes made so far are settled."""
        with self._lock:
            if self._worker.was_forked:
                self._start()
            changes = self._journal.changes()
        for change in changes:
            change.wait()

    def records(self) -> Iterator[tuple[Key, Record]]:
        """Every process's records, a few at a time. Raises `Unreachable`."""
        self.flush()
        names = self._ask(Server.names)
        for start in range(0, len(names), _PER_TRIP):
            values = self._ask(partial(Server.values, names=names[start : start + _PER_TRIP]))
            yield from filter(None, map(decode, values))

    def close(self) -> None:
        # It takes no lock, because a signal handler may call it while its own thread holds that.
        self._is_closing = True
        self._worker.call(self._worker.task.cancel if self.is_alone else self._work.set)
        self._worker.join(_CLOSE_SECONDS)
        self._worker.call(self._worker.task.cancel)

    def _start(self) -> None:
        self._journal = Journal(self._state, self._encoder)
        self._server: Server | None = None
        self._is_awake = self._is_closing = False
        self._work, self._is_connected, self._first_try = asyncio.Event(), asyncio.Event(), threading.Event()
        self._unreviewed: list[tuple[Key, Record]] = []
        self._last_sent: list[Key] = []
        self._worker = Worker(self._stay_connected, self._lock)
        self._worker.start()

    def _ask(self, read: Callable[[Server], Coroutine[Any, Any, T]]) -> T:
        async def when_connected() -> T:
            try:
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._is_connected.wait()
                assert self._server is not None
                return await read(self._server)
            except Exception as error:
                self._go_alone(explain(error))
                raise

        if self.is_alone:
            raise Unreachable
        try:
            return asyncio.run_coroutine_threadsafe(when_connected(), self._worker.loop).result(_READ_SECONDS)
        except Exception:
            raise Unreachable from None

    # The rest runs in the worker's thread, except for `_settle_alone`.

    async def _stay_connected(self) -> None:
        watch = asyncio.create_task(self._watch_first_connection())
        try:
            while True:
                try:
                    async with self._address.connect() as self._server:
                        self._is_connected.set()
                        self._first_try.set()
                        return await self._serve(self._server)
                except Exception as error:
                    self._go_alone(explain(error))
                    self._first_try.set()
                    if self._is_closing:
                        return
                    await asyncio.sleep(self._outages.retry_seconds)
        finally:
            watch.cancel()
            self._go_alone(None)

    async def _watch_first_connection(self) -> None:
        # Connecting may take as long as it likes, as long as no message waits for it.
        await self._work.wait()
        await self._patiently(self._is_connected.wait())

    async def _serve(self, server: Server) -> None:
        loop = self._worker.loop
        review_at = loop.time() + REVIEW_SECONDS
        while not self._is_closing or self._journal.size:
            if self.is_alone:
                await self._resume(server)
            elif loop.time() >= review_at:
                await self._patiently(self._review_stops(server))
                review_at = loop.time() + REVIEW_SECONDS
            elif not await self._commit(server):
                self._work.clear()
                timer = loop.call_at(review_at, self._work.set)
                await self._work.wait()
                timer.cancel()

    async def _patiently(self, answer: Awaitable[T]) -> T:
        timers: list[asyncio.TimerHandle] = []

        def step() -> None:
            if len(timers) < _PATIENCE_STEPS:
                timers.append(self._worker.loop.call_later(PATIENCE_SECONDS / _PATIENCE_STEPS, step))
            else:
                self._go_alone("it does not answer in time")

        step()
        try:
            return await answer
        finally:
            timers[-1].cancel()

    async def _commit(self, server: Server) -> bool:
        """One round trip. False if there was nothing to send."""
        journal, lock = self._journal, self._lock
        with lock:
            due = journal.due(_PER_TRIP)
            self._is_awake = bool(due)
        if not due:
            return False
        stamp, now, groups, settled = os.urandom(STAMP_BYTES), self._clock(), [], []
        # The lock is taken for one conversation at a time, so that no message waits for them all.
        for conversation in due:
            with lock:
                groups.append(journal.send(conversation, stamp, now))
        self._last_sent = due
        conflicts = await self._patiently(server.commit(groups))
        if self.is_alone:
            return True
        try:
            for conversation, conflict in zip(due, conflicts, strict=True):
                with lock:
                    settled += journal.settle(conversation, stamp, conflict, now)
        finally:
            wake_waiters(settled)
        if not settled and all(group.claims_turn for group in groups):
            await asyncio.sleep(0.001)  # it may be another process's turn
        return True

    async def _review_stops(self, server: Server) -> None:
        """Compare some stops with the server's. It may have lost one, or another process have lifted it."""
        if not self._unreviewed:
            with self._lock:
                self._unreviewed = [*self._state.pairs.held(), *self._state.rooms.held()]
        some = [self._unreviewed.pop() for _ in self._unreviewed[:_PER_TRIP]]
        stamps = await server.stamps([self._encoder.name(key) for key, _ in some])
        now = self._clock()
        for (key, record), stamp in zip(some, stamps, strict=True):
            if stamp != record.stamp and record.held_until > now:
                with self._lock:
                    self.add((key,), lambda: UNCHANGED)

    async def _resume(self, server: Server) -> None:
        loop = self._worker.loop
        await asyncio.sleep(self._outages.retry_seconds)
        began = loop.time()
        await server.probe([self._encoder.tag(conversation) for conversation in self._last_sent])
        if loop.time() - began > PATIENCE_SECONDS / 2:
            return
        with self._lock:
            self.is_alone, self._is_awake = False, True
            for change in self._outages.take_owed():
                self._journal.add(change)
        self._outages.end()
        self._unreviewed = []
        await self._patiently(self._review_stops(server))
        while self._unreviewed and not self.is_alone:
            await self._commit(server)
            await self._patiently(self._review_stops(server))

    def _go_alone(self, cause: str | None) -> None:
        with self._lock:
            if self.is_alone:
                return
            self.is_alone = True
            changes = self._journal.changes()
            self._journal.clear()
            for change in changes:
                self._settle_alone(change)
        self._work.set()
        if cause is not None:
            self._outages.begin(cause)
        wake_waiters(changes)

    def _settle_alone(self, change: Change[Any]) -> None:
        """Let the local result stand, and keep what the other processes must hear of later."""
        change.is_settled = True
        keys, redo, subject = change.keys, change.redo, change.subject
        if isinstance(verdict := change.result, Verdict) and verdict.tripped:
            key = keys[0 if verdict.reason is Reason.PAIR_WINDOW else -1]
            ours = self._state.table(key).get(key)
            keys, redo, subject = (key,), partial(self._state.keep_stops, key, ours, self._clock()), key
        if subject is not None:
            self._outages.owe(subject, Change(keys, redo, None, self._lock, subject))

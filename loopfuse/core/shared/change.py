"""One call on the guard's state, and the ways to wait until the server has confirmed it."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from loopfuse.core.state import Key
from loopfuse.core.verdict import Reason, Verdict

ResultT = TypeVar("ResultT")

UNCHANGED = object()  # the result of a call that only brings a record up to date


@dataclass(slots=True, eq=False)
class Change(Generic[ResultT]):
    keys: tuple[Key, ...]  # of the records that it reads or writes, all in one conversation
    redo: Callable[[], ResultT]
    result: ResultT  # may change until it is settled
    lock: threading.Lock  # held to settle it
    subject: Hashable = None  # if set, it is worth doing again on the shared records after an outage
    is_settled: bool = False
    waiters: list[asyncio.Future[None] | Callable[[], object]] = field(default_factory=list)

    @property
    def can_go_unwritten(self) -> bool:
        """Whether other processes lose nothing that matters if they never hear of it."""
        if isinstance(verdict := self.result, Verdict):
            return verdict.reason is Reason.PAIR_WINDOW and not verdict.tripped
        return self.result is UNCHANGED

    def wait(self) -> ResultT:
        latch = threading.Lock()
        latch.acquire()
        if self._enlist(latch.release):
            latch.acquire()
        return self.result

    async def settled(self) -> ResultT:
        future = asyncio.get_running_loop().create_future()
        if self._enlist(future):
            await future
        return self.result

    def then(self, use: Callable[[ResultT], object]) -> None:
        """Call `use` once it is settled: in the caller's event loop if there is one, else in a thread."""
        try:
            future = asyncio.get_running_loop().create_future()
        except RuntimeError:
            # Not in the store's own thread, which must stay free for whatever `use` asks of the guard.
            is_pending = self._enlist(
                lambda: asyncio.get_running_loop().run_in_executor(None, use, self.result)
            )
        else:
            future.add_done_callback(lambda _: use(self.result))
            is_pending = self._enlist(future)
        if not is_pending:
            use(self.result)

    def _enlist(self, waiter: asyncio.Future[None] | Callable[[], object]) -> bool:
        with self.lock:
            if not self.is_settled:
                self.waiters.append(waiter)
            return not self.is_settled


def wake_waiters(changes: Iterable[Change[Any]]) -> None:
    """Call it in the store's thread."""
    futures = defaultdict(list)
    for change in changes:
        for waiter in change.waiters:
            if isinstance(waiter, asyncio.Future):
                futures[waiter.get_loop()].append(waiter)
            else:
                with contextlib.suppress(RuntimeError):  # Python is exiting, and starts no thread
                    waiter()
    # One call for each loop, because waking a loop costs as much as a decision.
    for loop, some in futures.items():
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_finish, some)


def _finish(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)

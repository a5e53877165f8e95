"""A thread with an event loop of its own, so that sync and async callers can share one connection."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_forking: list[Worker] = []
# A parent's tasks. Cleaning them up would touch the sockets that the parent still uses.
_inherited: list[asyncio.Task[None]] = []


class Worker:
    """`lock` is one that the thread takes. A fork waits for it, or the child could never get it."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]], lock: threading.Lock) -> None:
        self.lock = lock
        self.was_forked = False  # so the thread does not exist in this process
        self.loop = asyncio.new_event_loop()
        self.task = self.loop.create_task(work())
        self._thread = threading.Thread(target=self._run, name="loopfuse-store", daemon=True)
        _workers.add(self)

    def start(self) -> None:
        self._thread.start()

    def call(self, function: Callable[[], object]) -> None:
        if not self.was_forked:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self.loop.call_soon_threadsafe(function)

    def join(self, seconds: float) -> None:
        # The garbage collector can get here from the thread itself.
        if not self.was_forked and threading.current_thread() is not self._thread:
            self._thread.join(seconds)

    def _run(self) -> None:
        with contextlib.closing(self.loop), contextlib.suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self.task)


def _before_fork() -> None:
    _forking[:] = [worker for worker in _workers if not worker.was_forked]
    for worker in _forking:
        worker.lock.acquire()


def _after_fork() -> None:
    while _forking:
        _forking.pop().lock.release()


def _in_child() -> None:
    for worker in _forking:
        worker.was_forked = True
        _inherited.append(worker.task)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)

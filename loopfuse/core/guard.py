"""The guard: loop protection, and nothing else."""

from __future__ import annotations

import heapq
import inspect
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from loopfuse.core import faults
from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.core.state import UNTRACKED, State
from loopfuse.core.status import Releasable, Selection, Status, pair_exchanges, room_exchanges
from loopfuse.core.trip_log import log_trip
from loopfuse.core.verdict import Reason, Trip, Verdict

if TYPE_CHECKING:
    from loopfuse.core.config import Config

log = logging.getLogger("loopfuse.guard")

MAX_ENTRIES = 150_000
_WARNING_INTERVAL_SECONDS = 60.0

_PERSON = Verdict(True, Reason.PERSON)
_OWN_MESSAGE = Verdict(True, Reason.OWN_MESSAGE)
_EXEMPT = Verdict(True, Reason.EXEMPT)
_DISABLED = Verdict(True, Reason.DISABLED)
_FAULT = Verdict(True, Reason.GUARD_FAULT)

CallbackT = TypeVar("CallbackT", bound=Callable[[Trip], object])


class Guard:
    """Decides whether a bot may answer a message. Thread-safe; `check` and `observe` never raise."""

    def __init__(
        self,
        config: Config,
        *,
        clock: Callable[[], float] = time.time,
        max_entries: int = MAX_ENTRIES,
    ) -> None:
        self.config = config
        self.clock = clock
        self._state = State(max_entries)
        self._lock = threading.Lock()
        self._trip_callbacks: list[Callable[[Trip], object]] = []
        self._warned_at: dict[str, float] = {}

    def check(self, facts: Facts, *, dry_run: bool = False) -> Verdict:
        """Decide on a message that the bot would answer, and count it. `dry_run` overrides the config."""
        try:
            limits = self.config.limits(facts)
            sender = facts.sender
            if sender == facts.receiver:
                self.observe(facts)
                return _OWN_MESSAGE
            if sender in limits.exempt:
                return _EXEMPT
            if not limits.is_bot(sender, facts.sender_is_bot):
                with self._lock:
                    self._state.hear_person(facts, awaits_answer=True)
                return _PERSON
            if not limits.enabled:
                return _DISABLED
            if dry_run:
                limits = replace(limits, dry_run=True)
            with self._lock:
                now = self.clock()
                verdict = self._state.judge(facts, limits, now)
            if verdict.tripped:
                self._announce(facts, verdict, limits, now)
            elif verdict is UNTRACKED:
                self._warn(
                    "the guard's memory holds only stopped exchanges, so new pairs pass untracked",
                    "release some, or raise Guard(max_entries=...)",
                )
        except Exception as error:
            self._warn("the guard failed and let a message through", faults.describe(error))
            return _FAULT
        return verdict

    async def acheck(self, facts: Facts, *, dry_run: bool = False) -> Verdict:
        """`check`, for async code."""
        return self.check(facts, dry_run=dry_run)

    def count(self, facts: Facts, *, dry_run: bool = False) -> None:
        """`check`, for a message that was answered without asking. It never waits for a verdict."""
        self.check(facts, dry_run=dry_run)

    def observe(self, facts: Facts) -> None:
        """Take note of the bot's own message, or of one it only overheard. Spends no budget."""
        try:
            limits = self.config.limits(facts)
            with self._lock:
                if facts.sender == facts.receiver:
                    self._state.hear_own(facts, self.clock())
                elif facts.sender in limits.exempt or limits.is_bot(facts.sender, facts.sender_is_bot):
                    self._state.hear_bot(facts)
                else:
                    self._state.hear_person(facts, awaits_answer=False)
        except Exception as error:
            self._warn("the guard failed to take note of a message", faults.describe(error))

    def status(self, *, most: int = 200) -> Status:
        """Every stopped exchange, and the `most` running ones that are nearest to a limit."""
        exchanges = [exchange for exchange, _ in self._exchanges()]
        running = (exchange for exchange in exchanges if not exchange.stopped)
        return Status(
            stopped=tuple(exchange for exchange in exchanges if exchange.stopped),
            running=tuple(heapq.nlargest(most, running, key=lambda e: e.used / e.limit)),
            tracked=len(self._state.pairs) + len(self._state.rooms),
        )

    def release(
        self,
        *,
        channel: str | None = None,
        account: str | None = None,
        conversation: str | None = None,
        thread: str | None = None,
        bot: str | None = None,
    ) -> int:
        """Lift the stops that match every argument given, and return how many. They start afresh."""
        selection = Selection(channel, account, conversation, thread, bot)
        chosen = [release for e, release in self._exchanges() if e.stopped and selection.covers(e)]
        for release in chosen:
            with self._lock:
                release()
        return len(chosen)

    def on_trip(self, callback: CallbackT) -> CallbackT:
        """Call `callback` once for each stop, in the thread that checked. Works as a decorator."""
        if inspect.iscoroutinefunction(callback):
            raise TypeError("on_trip takes a plain function; start a task from it for async work")
        self._trip_callbacks.append(callback)
        return callback

    def _exchanges(self) -> Iterator[Releasable]:
        with self._lock:
            now, pairs, rooms = self.clock(), self._state.pairs.items(), self._state.rooms.items()
        # One record at a time, so that messages do not wait for the whole listing.
        for pair_key, pair in pairs:
            with self._lock:
                found = list(pair_exchanges(pair_key, pair, now))
            yield from found
        for room_key, room in rooms:
            with self._lock:
                found = list(room_exchanges(room_key, room, now))
            yield from found

    def _announce(self, facts: Facts, verdict: Verdict, limits: Limits, now: float) -> None:
        trip = Trip(
            channel=facts.channel,
            account=facts.account,
            conversation=facts.conversation,
            thread=facts.thread,
            sender=facts.sender,
            receiver=facts.receiver,
            reason=verdict.reason,
            at=now,
            retry_after=verdict.retry_after,
            dry_run=verdict.dry_run,
        )
        log_trip(trip, limits, lambda key: self.config.key_path(facts, key))
        for callback in self._trip_callbacks:
            try:
                callback(trip)
            except Exception as error:
                log.error("an on_trip callback failed: %s", faults.describe(error))

    def _warn(self, problem: str, detail: str) -> None:
        # Not the injected clock, which may be the very thing that failed.
        now = time.monotonic()
        if problem not in self._warned_at or now - self._warned_at[problem] >= _WARNING_INTERVAL_SECONDS:
            self._warned_at[problem] = now
            log.warning("%s: %s", problem, detail)

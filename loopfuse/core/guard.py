"""The guard: loop protection, and nothing else."""

from __future__ import annotations

import contextlib
import inspect
import logging
import threading
import time
import weakref
from collections.abc import Callable, ItemsView, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeVar, overload

from loopfuse.core import faults
from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.core.rules.pair import ALLOWED, PairKey
from loopfuse.core.shared import Tentative, Unreachable, open_store
from loopfuse.core.state import UNTRACKED, Key, Record, State, room_key
from loopfuse.core.status import Exchange, Selection, Status, StopId, StoreState, exchanges_of, summarise
from loopfuse.core.trip_log import log_trip
from loopfuse.core.verdict import Reason, Trip, Verdict

if TYPE_CHECKING:
    from loopfuse.core.config import Config
    from loopfuse.core.shared.store import Store

log = logging.getLogger("loopfuse.guard")

MAX_ENTRIES = 150_000
_WARNING_INTERVAL_SECONDS = 60.0

_PERSON = Verdict(True, Reason.PERSON)
_OWN_MESSAGE = Verdict(True, Reason.OWN_MESSAGE)
_EXEMPT = Verdict(True, Reason.EXEMPT)
_DISABLED = Verdict(True, Reason.DISABLED)
_FAULT = Verdict(True, Reason.GUARD_FAULT)

T = TypeVar("T")
CallbackT = TypeVar("CallbackT", bound=Callable[[Trip], object])


class Guard:
    """Decides whether a bot may answer a message. Thread-safe; `check` and `observe` never raise."""

    def __init__(
        self,
        config: Config,
        *,
        clock: Callable[[], float] = time.time,
        max_entries: int = MAX_ENTRIES,
        use_store: bool = True,
    ) -> None:
        self.config = config
        self.clock = clock
        self._state = State(max_entries)
        self._lock = threading.Lock()
        self._trip_callbacks: list[Callable[[Trip], object]] = []
        self._warned_at: dict[str, float] = {}
        self._store: Store | None = None
        if use_store and (url := config.store.url) is not None:
            self._store = open_store(url.get_secret_value(), self._state, self._lock, clock)
            weakref.finalize(self, self._store.close)
        self.is_shared = self._store is not None  # so a verdict on a bot's message may have to wait

    @overload
    def check(self, facts: Facts, *, dry_run: bool = False) -> Verdict: ...
    @overload
    def check(self, facts: Facts, *, dry_run: bool = False, wait: Literal[False]) -> Verdict | Tentative: ...
    def check(self, facts: Facts, *, dry_run: bool = False, wait: bool = True) -> Verdict | Tentative:
        """Decide on a message that the bot would answer, and count it. `dry_run` overrides the config.

        Without `wait`, a verdict that the store has yet to confirm is returned as a `Tentative`.
        """
        # One function, because each further call would add a twentieth to a message's cost.
        try:
            limits = self.config.limits(facts)
            sender, receiver = facts.sender, facts.receiver
            if sender == receiver:
                self.observe(facts)
                return _OWN_MESSAGE
            if not (facts.sender_is_bot and limits.judges_every_bot):
                if sender in limits.exempt:
                    return _EXEMPT
                if not limits.is_bot(sender, facts.sender_is_bot):
                    self._hear(facts, limits, self._state.hear_person, True)
                    return _PERSON
                if not limits.enabled:
                    return _DISABLED
            if dry_run:
                limits = limits.as_dry_run()
            if sender < receiver:
                pair = facts.channel, facts.account, facts.conversation, sender, receiver
            else:
                pair = facts.channel, facts.account, facts.conversation, receiver, sender
            if self._store is not None:
                tentative = self._share(self._store, pair, facts, limits)
                return tentative.wait() if wait else tentative
            clock = self.clock
            with self._lock:
                now = clock()
                verdict = self._state.judge(pair, facts, limits, now)
            return verdict if verdict is ALLOWED else self._conclude(facts, limits, now, verdict)
        except Exception as error:
            self._warn("the guard failed and let a message through", faults.describe(error))
            return _FAULT

    async def acheck(self, facts: Facts, *, dry_run: bool = False) -> Verdict:
        """`check`, for async code. It never blocks the event loop."""
        decision = self.check(facts, dry_run=dry_run, wait=False)
        return decision if isinstance(decision, Verdict) else await decision.settled()

    def count(self, facts: Facts, *, dry_run: bool = False) -> None:
        """`check`, for a message that was answered without asking. It never waits for the store."""
        decision = self.check(facts, dry_run=dry_run, wait=False)
        if not isinstance(decision, Verdict):
            decision.change.then(decision.conclude)

    def observe(self, facts: Facts) -> None:
        """Take note of the bot's own message, or of one it only overheard. Spends no budget."""
        try:
            limits, state = self.config.limits(facts), self._state
            if facts.sender == facts.receiver:
                self._hear(facts, limits, state.hear_own, self.clock())
            elif facts.sender in limits.exempt or limits.is_bot(facts.sender, facts.sender_is_bot):
                self._hear(facts, limits, state.hear_bot)
            else:
                self._hear(facts, limits, state.hear_person, False)
        except Exception as error:
            self._warn("the guard failed to take note of a message", faults.describe(error))

    def status(self, *, most: int = 200) -> Status:
        """Every stopped exchange, and the `most` running ones that are nearest to a limit."""
        return replace(self._read(partial(summarise, most)), store=self.store_state)

    @property
    def store_state(self) -> StoreState:
        return "memory" if self._store is None else "unreachable" if self._store.is_alone else "shared"

    def sizes(self) -> dict[str, int]:
        """Entries in each of this process's tables. Unlike `status`, it costs nothing."""
        return {"pairs": len(self._state.pairs), "conversations": len(self._state.rooms)}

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
        keys = self._read(
            lambda records: {key for key, found in records if any(map(selection.covers, found))}
        )
        return self._release(keys, selection)

    def release_one(self, stop: Exchange | Trip | StopId) -> bool:
        """Lift this stop and no other. Returns whether it still held."""
        stop = stop if isinstance(stop, StopId) else StopId.of(stop)
        return self._release({stop.key}, stop) > 0

    def _release(self, keys: set[Key], selection: Selection | StopId) -> int:
        lifted, changes, now = 0, [], self.clock()
        for key in keys:
            release = partial(self._state.release, key, selection, now)
            with self._lock:
                if self._store is None:
                    lifted += release()
                else:
                    changes.append(
                        self._store.add((key,), release, is_awaited=True, subject=(key, selection))
                    )
        return lifted + sum(change.wait() for change in changes)

    def close(self) -> None:
        """Finish writing to the store, if there is one, and go on from memory. Exiting does this too."""
        if self._store is not None:
            self._store.close()

    def on_trip(self, callback: CallbackT) -> CallbackT:
        """Call `callback` once for each stop, in the thread that checked. Works as a decorator."""
        if inspect.iscoroutinefunction(callback):
            raise TypeError("on_trip takes a plain function; start a task from it for async work")
        self._trip_callbacks.append(callback)
        return callback

    def _share(self, store: Store, pair: PairKey, facts: Facts, limits: Limits) -> Tentative:
        keys = (pair, room_key(facts)) if limits.has_turn_rules else (pair,)
        with self._lock:
            now = self.clock()
            change = store.add(keys, partial(self._state.judge, pair, facts, limits, now), is_awaited=True)
        return Tentative(change, partial(self._conclude, facts, limits, now))

    def _conclude(self, facts: Facts, limits: Limits, now: float, verdict: Verdict) -> Verdict:
        if verdict.tripped:
            self._announce(facts, verdict, limits, now)
        elif verdict is UNTRACKED:
            self._warn(
                "the guard's memory holds only stopped exchanges, so new pairs pass untracked",
                "release some, or raise Guard(max_entries=...)",
            )
        return verdict

    def _hear(self, facts: Facts, limits: Limits, hear: Callable[..., None], *more: object) -> None:
        with self._lock:
            if self._store is None or not limits.has_turn_rules:
                hear(facts, *more)
            else:
                key, subject = room_key(facts), None
                if hear == self._state.hear_person and not facts.is_edit:
                    subject = key, facts.thread
                    # Dated, so that after an outage it cannot lift a stop that began long after it.
                    facts = facts if facts.timestamp else replace(facts, timestamp=self.clock())
                self._store.add((key,), partial(hear, facts, *more), subject=subject)

    def _read(self, use: Callable[[Iterator[tuple[Key, list[Exchange]]]], T]) -> T:
        """Call `use` with every process's exchanges, or this one's if the store is out of reach."""
        if self._store is not None:
            with contextlib.suppress(Unreachable):
                return use(self._exchanges(self._store.records()))
        records: dict[Key, Record] = {}
        parts: list[ItemsView[Key, Record]] = [*self._state.pairs.parts(), *self._state.rooms.parts()]
        for part in parts:
            with self._lock:
                records.update(part)
        return use(self._exchanges(records.items()))

    def _exchanges(self, records: Iterable[tuple[Key, Record]]) -> Iterator[tuple[Key, list[Exchange]]]:
        now = self.clock()
        # One record at a time, so that messages do not wait for the whole listing.
        for key, record in records:
            with self._lock:
                found = [exchange for exchange, _ in exchanges_of(key, record, now)]
            yield key, found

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

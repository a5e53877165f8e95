"""What stands between an existing bot's library and its handlers."""

from __future__ import annotations

import asyncio
import logging
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from loopfuse.core import faults
from loopfuse.core.facts import Facts
from loopfuse.core.guard import Guard
from loopfuse.core.latest import Latest
from loopfuse.core.policy import Limits
from loopfuse.core.recent import Recent
from loopfuse.core.shared import Tentative
from loopfuse.core.tasks import start_in
from loopfuse.core.verdict import Verdict
from loopfuse.sdk.quiet import Quiet

log = logging.getLogger("loopfuse.protect")

EventT = TypeVar("EventT")
Reader = Callable[[EventT], Facts | None]
"""A native event's facts, or None if it is no message."""

_LATELY_SECONDS = 120.0
# However long ago we posted, a bot's answer may be among its next messages: status lines often come first.
_ANSWER_WITHIN_MESSAGES = 5
_CONVERSATIONS, _SENDERS, _SUPPRESSED = 20_000, 64, 20_000


@dataclass(slots=True)
class _Presence:
    """The bot's part in one conversation."""

    has_posted: bool = False
    posted_at: float = -math.inf  # leaving out answers to people, which show no part in an exchange of bots
    bot_spoke_at: float | None = None  # another one, in the platform's time
    person_waits: bool = False
    # Each bot's allowed messages in a row since we posted.
    passed: Latest[str, int] = field(default_factory=lambda: Latest(_SENDERS))
    unchecked: Facts | None = None  # the last bot message since then that went by without a check


class Gate:
    """Given to `Channel.protect`. No method raises: on any fault, the message goes through.

    Each takes a reader and an event rather than facts, so that a fault in the reader is caught too.
    """

    def __init__(self, guard: Guard, channel: str, account: str, *, dry_run: bool = False) -> None:
        self.channel, self.account = channel, account
        self._guard = guard
        self._dry_run = dry_run
        self._lock = threading.Lock()
        self._quiet = Quiet()
        self.skips = self._quiet.skips
        self._presences: Latest[str, _Presence] = Latest(_CONVERSATIONS)
        self._suppressed = Recent(_SUPPRESSED)
        self._faults = Recent(100)
        self._waiting: set[asyncio.Task[None]] = set()

    def admits(self, read: Reader[EventT], event: EventT) -> bool:
        """Whether handlers may see an event. For code that runs in a thread of its own."""
        try:
            decision = self._screen(read(event))
            if isinstance(decision, Facts):
                return self._settle(decision, self._guard.check(decision, dry_run=self._dry_run))
        except Exception as error:
            return self._fail_open(error)
        return decision

    async def aadmits(self, read: Reader[EventT], event: EventT) -> bool:
        """`admits`, for async code."""
        try:
            decision = self._screen(read(event))
            if isinstance(decision, Facts):
                return self._settle(decision, await self._guard.acheck(decision, dry_run=self._dry_run))
        except Exception as error:
            return self._fail_open(error)
        return decision

    def pass_on(self, read: Reader[EventT], event: EventT, deliver: Callable[[], object]) -> None:
        """Call `deliver` if the event is admitted. For a plain function that the event loop calls."""
        try:
            decision = self._screen(read(event))
            if isinstance(decision, Facts):
                verdict = self._guard.check(decision, dry_run=self._dry_run, wait=False)
                if isinstance(verdict, Tentative):
                    start_in(self._waiting, self._pass_later(decision, verdict, deliver))
                    return
                decision = self._settle(decision, verdict)
        except Exception as error:
            decision = self._fail_open(error)
        if decision:
            deliver()

    def sent(self, read: Reader[EventT], event: EventT) -> None:
        """Take note of the bot's own post, where it is not echoed. Telling of one twice does no harm."""
        try:
            if (facts := read(event)) is not None and facts.sender == facts.receiver:
                self._note_own(facts)
        except Exception as error:
            self._fail_open(error)

    def suppressed(self, conversation: str, message_id: str) -> bool:
        """Whether it suppressed this message lately."""
        return (conversation, message_id) in self._suppressed

    async def _pass_later(self, facts: Facts, verdict: Tentative, deliver: Callable[[], object]) -> None:
        if self._settle(facts, await verdict.settled()):
            deliver()

    def _screen(self, facts: Facts | None) -> bool | Facts:
        """The decision, or the facts if it is the guard's to make."""
        if facts is None:
            return True
        if facts.sender == facts.receiver:
            self._note_own(facts)
            return True
        guard = self._guard
        limits = guard.config.limits(facts)
        if not limits.is_bot(facts.sender, facts.sender_is_bot):
            self._note_person(facts, limits)
            return True
        with self._lock:
            person_began_thread = self._quiet.leave(facts.conversation, facts.thread)
        if person_began_thread:
            guard.observe(replace(facts, sender="", sender_is_bot=False, id=None, is_edit=False))
        with self._lock:
            if facts.id and self.suppressed(facts.conversation, facts.id):
                return False
            presence = self._presence(facts.conversation)
            presence.bot_spoke_at = max(presence.bot_spoke_at or 0, facts.timestamp or guard.clock())
            if presence.has_posted:
                is_lately = guard.clock() - presence.posted_at < max(_LATELY_SECONDS, limits.window_seconds)
                due = min(_ANSWER_WITHIN_MESSAGES, limits.max_events_per_window)
                if is_lately or presence.passed.get(facts.sender, 0) < due:
                    return facts
            elif guard.is_shared and facts.sender not in presence.passed:
                return facts  # another process, or this one before a restart, may have stopped it
            if not facts.is_edit:
                presence.unchecked = facts
        guard.observe(facts)
        return True

    def _settle(self, facts: Facts, verdict: Verdict) -> bool:
        if not facts.is_edit:
            with self._lock:
                passed = self._presence(facts.conversation).passed
                in_a_row = passed.pop(facts.sender, 0) + 1
                if verdict.allowed:
                    passed[facts.sender] = in_a_row
                else:
                    self._suppressed.add((facts.conversation, facts.id))
        return verdict.allowed

    def _note_person(self, facts: Facts, limits: Limits) -> None:
        with self._lock:
            presence = self._presences.get(facts.conversation)
            leaves_no_stop = True
            if presence is not None and presence.bot_spoke_at is not None:
                presence.person_waits = True
                is_history = facts.timestamp is not None and facts.timestamp < presence.bot_spoke_at
                leaves_no_stop = not (is_history or facts.is_edit or facts.sender in limits.exempt)
            # Listed bots carry no flag, and other processes hear bots that this one does not.
            if leaves_no_stop and not (limits.bots or self._guard.is_shared):
                self._quiet.enter(facts.conversation, facts.thread)
        self._guard.observe(facts)

    def _note_own(self, facts: Facts) -> None:
        if not facts.is_edit:
            with self._lock:
                presence = self._presence(facts.conversation)
                answered, presence.unchecked = presence.unchecked, None
                if not presence.person_waits:
                    presence.posted_at = self._guard.clock()
                presence.has_posted, presence.person_waits = True, False
                presence.passed.clear()
                if presence.bot_spoke_at is not None:
                    self._quiet.leave(facts.conversation)
            if answered is not None:
                # It turns out to have begun an exchange, so it counts after all.
                self._guard.count(answered, dry_run=self._dry_run)
        self._guard.observe(facts)

    def _presence(self, conversation: str) -> _Presence:
        presence = self._presences.get(conversation)
        if presence is None:
            presence = self._presences[conversation] = _Presence()
        else:
            self._presences.move_to_end(conversation)
        return presence

    def _fail_open(self, error: Exception) -> bool:
        fault = faults.describe(error)
        with self._lock:
            is_new = self._faults.add(fault)
        if is_new:
            log.error("protect() failed on a %s event and let it through: %s", self.channel, fault)
        return True

"""What the guard decided, and why."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import StrEnum


class Reason(StrEnum):
    WITHIN_LIMITS = "within_limits"
    PERSON = "person"
    OWN_MESSAGE = "own_message"
    EXEMPT = "exempt"
    DISABLED = "disabled"
    UNTRACKED = "untracked"
    GUARD_FAULT = "guard_fault"
    FEED = "feed"
    PAIR_WINDOW = "pair_window"
    BOT_TURNS = "bot_turns"
    STALE_TURNS = "stale_turns"
    FEED_CHECK = "feed_check"
    EDIT_LOOP = "edit_loop"
    NOTICE = "notice"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.WITHIN_LIMITS: "The sender is a bot, and within every limit.",
    Reason.PERSON: "The sender is a person, and people are never suppressed.",
    Reason.OWN_MESSAGE: "The message is the bot's own.",
    Reason.EXEMPT: "The sender is listed in exempt.",
    Reason.DISABLED: "Loop protection is off here.",
    Reason.UNTRACKED: "The guard's memory is full of stopped exchanges, so this new pair is not counted.",
    Reason.GUARD_FAULT: "The guard failed on this message, logged the fault and let it through.",
    Reason.PAIR_WINDOW: "This pair passed maxEventsPerWindow, and its cooldown is running.",
    Reason.FEED: "The sender posts like this whether we answer or not, so this is no turn.",
    Reason.BOT_TURNS: "Bots have taken maxBotTurns turns here since a person spoke.",
    Reason.STALE_TURNS: "Nothing new was said for more than maxStaleTurns turns in a row.",
    Reason.FEED_CHECK: "The message is withheld to see whether a trusted feed still posts when we are silent.",
    Reason.EDIT_LOOP: "The sender has edited one message again and again, and we answered each time.",
    Reason.NOTICE: "The message is another loopfuse bot's notice, and notices are never answered.",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    allowed: bool
    reason: Reason
    retry_after: float | None = None  # seconds until the stop ends by itself
    dry_run: bool = False  # allowed only because of dryRun; `reason` names the rule that would suppress it
    # True on the one message that starts a stop, and not on a second copy of that message.
    tripped: bool = field(default=False, compare=False)
    # Set on a suppressed message that is worth keeping because its sender may yet prove a feed, and then,
    # with the same value, on the message that proves it. Unique within the conversation.
    exchange: Hashable | None = field(default=None, compare=False, repr=False)

    def __bool__(self) -> bool:
        # Without this, `if guard.check(facts):` would let everything through.
        return self.allowed


@dataclass(frozen=True, slots=True)
class Trip:
    """The start of a stop, as `Guard.on_trip` callbacks get it."""

    channel: str
    account: str
    conversation: str
    thread: str | None
    sender: str
    receiver: str
    reason: Reason
    at: float  # epoch seconds
    retry_after: float | None
    dry_run: bool

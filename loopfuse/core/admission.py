"""Whether a message is one that the bot should answer, loops aside."""

from __future__ import annotations

import logging
from enum import StrEnum
from typing import TYPE_CHECKING

from loopfuse.core.facts import Facts
from loopfuse.core.recent import Recent

if TYPE_CHECKING:
    from loopfuse.core.config import Config

log = logging.getLogger("loopfuse.dispatcher")

_REMEMBERED_ROOMS = 10_000


class Outcome(StrEnum):
    """What the dispatcher did with a message."""

    QUEUED = "queued"
    OWN = "own"
    EDIT = "edit"
    DUPLICATE = "duplicate"
    DENIED = "denied"
    BOTS_OFF = "bots_off"
    NOT_MENTIONED = "not_mentioned"
    SUPPRESSED = "suppressed"
    NO_RESPONDER = "no_responder"
    SHED = "shed"


class Admission:
    def __init__(self) -> None:
        self._told = Recent(_REMEMBERED_ROOMS)

    def refusal(self, config: Config, facts: Facts, *, from_bot: bool, has_fallback: bool) -> Outcome | None:
        """Why the message is not to be answered, or None if it is."""
        if facts.sender == facts.receiver:
            return Outcome.OWN
        if facts.is_edit:
            return Outcome.EDIT
        if (denial := config.refusal(facts)) is not None:
            return self._tell_once(facts, Outcome.DENIED, logging.WARNING, denial)
        policy = config.policy(facts)
        if from_bot and not policy.allow_bots:
            hint = 'it is a bot; set allowBots to "mentions" or true to answer bots'
            return self._tell_once(facts, Outcome.BOTS_OFF, logging.INFO, hint)
        needs_mention = policy.require_mention or (from_bot and policy.allow_bots == "mentions")
        if needs_mention and not (facts.mentioned or facts.is_direct):
            return Outcome.NOT_MENTIONED
        if policy.responder is None and not has_fallback:
            hint = 'nothing is set to answer; add responder: {callable: "module:function"} to the account'
            return self._tell_once(facts, Outcome.NO_RESPONDER, logging.WARNING, hint)
        return None

    def _tell_once(self, facts: Facts, outcome: Outcome, level: int, why: str) -> Outcome:
        if self._told.add((outcome, facts.channel, facts.account, facts.conversation)):
            log.log(level, "not answering %s: %s", whereabouts(facts), why)
        return outcome


def whereabouts(facts: Facts) -> str:
    """A message's sender and place, safe to log."""
    return f"{facts.sender!r} in {facts.conversation!r} ({repr(f'{facts.channel}/{facts.account}')[1:-1]})"

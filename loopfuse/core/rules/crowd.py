"""What the bots in one thread do together: the limits that they share, and whom our post answers."""

from __future__ import annotations

from itertools import islice

from loopfuse.core.policy import Limits
from loopfuse.core.rules.speaker import Speaker
from loopfuse.core.rules.thread import Thread
from loopfuse.core.verdict import Reason

NEWCOMERS = "\0"
IDLE_SECONDS = 7 * 24 * 3600.0
_MAX_SPEAKERS = 16
# A bot with less than one in this many of a thread's turns is a bystander when the thread runs out.
_BYSTANDER_SHARE = 10


def seat(thread: Thread, sender: str) -> Speaker:
    speakers = thread.speakers
    if len(speakers) >= _MAX_SPEAKERS:
        oldest = list(islice((name for name in speakers if name != NEWCOMERS), _MAX_SPEAKERS // 2))
        del speakers[next((name for name in oldest if speakers[name].stop is None), oldest[0])]
    speakers[sender] = speaker = Speaker(sender)
    return speaker


def _taking_turns(thread: Thread, at: float) -> list[Speaker]:
    return [
        speaker
        for name, speaker in thread.speakers.items()
        if speaker.stop is None and name != NEWCOMERS and not speaker.habits.has_ended(at - speaker.at)
    ]


def shared_rule(thread: Thread, speaker: Speaker, limits: Limits, at: float) -> Reason | None:
    """The rule that the thread's bots have reached together."""
    most, all_turns = limits.max_bot_turns, 0
    for other in thread.speakers.values():
        all_turns += other.turns
    # The plain total rules most messages out, at a fraction of the cost.
    if most and all_turns >= most and not _is_bystander(speaker, limits):
        partners = (other for other in _taking_turns(thread, at) if _counts_against(other, speaker))
        if sum(other.turns for other in partners) >= most:
            return Reason.BOT_TURNS
    # A bot that has had something to say here is not judged by the repeats of others.
    if (
        limits.max_stale_turns
        and thread.stale >= limits.max_stale_turns
        and speaker.turns <= speaker.stale + 2
    ):
        return Reason.STALE_TURNS
    return None


def stop_partners(thread: Thread, stopped: Speaker, thread_rule: Reason | None, limits: Limits) -> None:
    """Stop the others that would keep the exchange going."""
    rule, at = stopped.stop or Reason.BOT_TURNS, stopped.at
    if thread_rule is Reason.BOT_TURNS:
        for other in _taking_turns(thread, at):
            if not _is_bystander(other, limits) and _counts_against(stopped, other):
                other.halt(rule, at, other.own_wording, withheld=0)
    elif stopped.trust.doubt > 0:
        # What passed for its proof were late answers, so any other recent proof here is suspect too.
        for other in thread.speakers.values():
            if other is not stopped and other.trust.is_recent_feed and not other.habits.is_steady:
                other.halt(other.stop or rule, at, other.own_wording, withheld=0)
                other.trust.is_feed, other.trust.doubt = False, stopped.trust.doubt


def _counts_against(one: Speaker, other: Speaker) -> bool:
    # Or a feed that has not been checked yet would use up the turns of the real work beside it.
    return other.says_little or not one.says_little


def _is_bystander(speaker: Speaker, limits: Limits) -> bool:
    return speaker.turns * _BYSTANDER_SHARE < (limits.max_bot_turns or 0)


def is_waited_for(thread: Thread) -> bool:
    return thread.person_waits or any(speaker.is_open for speaker in thread.speakers.values())


def answer(thread: Thread, at: float) -> None:
    answered = [speaker for speaker in thread.speakers.values() if speaker.is_open]
    if turns := [speaker for speaker in answered if speaker.counts]:
        thread.stale = thread.stale + 1 if all(s.says_nothing_new(thread) for s in turns) else 0
    for speaker in answered:
        speaker.answer(at)


def is_idle(speaker: Speaker, now: float) -> bool:
    return speaker.arrived is not None and now - speaker.arrived >= IDLE_SECONDS

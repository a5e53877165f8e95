"""Tells a misspelling of one of our keys from a key that belongs to someone else."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache

# Keys that OpenClaw 2026.9 accepts on its main channels, and those of its other channels that resemble
# ours. None is a typo, however near it comes to a key of ours or of a plugin.
_OPENCLAW_KEYS = """
    accessToken accountSid accountUuid ackReaction ackReactionScope actions activities activity
    activityType activityUrl agentComponents allowPrivateNetwork apiRoot appPrincipal appToken
    applicationId audience audienceType autoJoin autoJoinAllowlist autoPresence autoTopicLabel avatarUrl
    botToken botUser capabilities channels commands configWrites contextVisibility customCommands
    dangerouslyAllowNameMatching defaultAccount defaultTo deviceId deviceName direct dmHistoryLimit dms
    encryption errorPolicy execApprovals groupSenderAllowFrom groups guilds healthMonitor
    heartbeatVisibility historyLimit homeserver implicitMentions inboundWorker initialSyncLimit intents
    joinIntro linkPreview markdown maxLinesPerMessage mediaMaxMb mentionAliases mentionPatterns mode
    name network password pluralkit postAs presenceEvents proxy reactionAllowlist reactionLevel
    reactionNotifications relay replyToMode replyToModeByChatType responsePrefix richMessages rooms
    serviceAccount serviceAccountFile serviceAccountRef signingSecret silentErrorReplies slashCommand
    startupVerification startupVerificationCooldownHours status streaming suppressEmbeds textChunkLimit
    thread threadBindings threadReplies timeoutSeconds token tokenFile trustedLocalFileRoots
    typingIndicator typingReaction unfurlLinks unfurlMedia userId userToken userTokenReadOnly voice
    webhookCertPath webhookHost webhookPath webhookPort webhookPublicUrl webhookSecret webhookUrl
"""
_REAL = frozenset(_OPENCLAW_KEYS.split())
# Real where they hold one value. Holding an object, they are a plural that lost its last letter.
_REAL_SINGULARS = frozenset({"account", "channel"})
# Words one letter from a channel's name. Someone who writes one means it.
_WORDS = frozenset({"black", "shack", "slick", "snack", "stack", "focal", "locale", "loyal", "vocal"})


def misspelt_channel(name: str, known: tuple[str, ...]) -> str | None:
    """The known channel that `name` was meant to be, if any."""
    meant = None if name in known or name in _WORDS else nearest(name, known, 0.83)
    if meant is None:
        return None
    # "matrix2", "matrix-js" and "discordpy" are other channels, named after a known one.
    added = name.lower().replace(meant, "", 1) if meant in name.lower() else ""
    return None if len(added) > 1 or added.isdigit() else meant


def misspelt(key: str, value: object, ours: Collection[str]) -> str | None:
    """The key of ours that `key` was meant to be, if any."""
    if key in ours or key in _REAL or key.startswith(("_", "//")):
        return None
    if key in _REAL_SINGULARS and not isinstance(value, dict):
        return None
    return nearest(key, tuple(ours), 0.83)


@lru_cache(maxsize=1024)
def nearest(key: str, ours: tuple[str, ...], likeness: float) -> str | None:
    by_letters = {_letters(name): name for name in ours}
    typed = _letters(key[:100])
    if typed in by_letters:
        return by_letters[typed]
    # Almost any word is close to a very short one.
    candidates = [letters for letters in by_letters if len(letters) > 3]
    close = get_close_matches(typed, candidates, n=1, cutoff=likeness)
    close += [letters for letters in candidates if _one_slip(typed, letters)]
    return by_letters[close[0]] if close else None


def _letters(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _one_slip(typed: str, meant: str) -> bool:
    """One wrong letter or two swapped, which in a short word leaves too little for a ratio to see."""
    if len(typed) != len(meant):
        return False
    wrong = [(got, wanted) for got, wanted in zip(typed, meant, strict=True) if got != wanted]
    return len(wrong) == 1 or (len(wrong) == 2 and wrong[0] == wrong[1][::-1])

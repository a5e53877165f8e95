"""The guard's records, and the order in which the rules are applied to them."""

from __future__ import annotations

from zlib import crc32

from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.core.rules.pair import MARK_BYTES, Pair, PairKey
from loopfuse.core.table import BoundedTable
from loopfuse.core.verdict import Reason, Verdict

UNTRACKED = Verdict(True, Reason.UNTRACKED)


class State:
    """Not thread-safe: the guard calls it under its lock."""

    __slots__ = ("pairs",)

    def __init__(self, max_entries: int) -> None:
        self.pairs: BoundedTable[PairKey, Pair] = BoundedTable(max_entries)

    def judge(self, facts: Facts, limits: Limits, now: float) -> Verdict:
        """Decide on a message from another bot."""
        sender, receiver = facts.sender, facts.receiver
        if sender < receiver:
            key = (facts.channel, facts.account, facts.conversation, sender, receiver)
        else:
            key = (facts.channel, facts.account, facts.conversation, receiver, sender)
        pair = self.pairs.get(key)
        if pair is None:
            pair = Pair(limits)
            if not self.pairs.add(key, pair, now):
                return UNTRACKED

        mark = None
        if facts.id:
            # Not hash(): that differs from one process to the next, and records may be shared.
            mark = crc32(facts.id.encode("utf-8", "surrogatepass")).to_bytes(MARK_BYTES)
            if mark in pair.marks:
                return pair.recall(mark)
        if facts.is_edit:
            return pair.peek(limits, now)

        verdict = pair.spend(facts.timestamp, limits, now)
        if verdict.tripped:
            self.pairs.hold(key, now)
        if mark is not None:
            pair.remember(mark, verdict)
        return verdict

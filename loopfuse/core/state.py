"""The guard's records, and the order in which the rules are applied to them."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits
from loopfuse.core.rules.notice import is_notice
from loopfuse.core.rules.pair import ALLOWED, MARK_BYTES, Pair, PairKey, suppress
from loopfuse.core.rules.room import Room, RoomKey
from loopfuse.core.status import Selection, StopId, exchanges_of
from loopfuse.core.table import BoundedTable
from loopfuse.core.verdict import Reason, Verdict

UNTRACKED = Verdict(True, Reason.UNTRACKED)
_ROOMS = 20_000

Key = tuple[str, ...]
Record = Pair | Room


class State:
    """Not thread-safe: the guard calls it under its lock."""

    __slots__ = ("pairs", "rooms")

    def __init__(self, max_entries: int) -> None:
        self.pairs: BoundedTable[PairKey, Pair] = BoundedTable(max_entries)
        # A conversation's turn state is several times the size of a pair's window, so fewer are kept.
        max_rooms = max(min(max_entries, _ROOMS), max_entries // 8)
        self.rooms: BoundedTable[RoomKey, Room] = BoundedTable(max_rooms)

    def judge(self, key: PairKey, facts: Facts, limits: Limits, now: float) -> Verdict:
        """Decide on a message from another bot."""
        if facts.text and is_notice(facts.text):
            return suppress(Reason.NOTICE, None, limits)
        pair = self.pairs.get(key)
        if pair is None:
            pair = Pair(limits)
            if not self.pairs.add(key, pair, now):
                return UNTRACKED

        mark = _mark(facts) if facts.id else None
        if mark is not None and pair.marks.find(mark) >= 0:  # `in` first tries to read it as a number
            return self._judge_again(facts, pair.recall(mark), limits)
        if facts.is_edit:
            return self._judge_again(facts, pair.peek(limits, now), limits)

        verdict = pair.spend(facts.timestamp, limits, now)
        if verdict.tripped:
            self.pairs.hold(key, now)
        if limits.has_turn_rules:
            verdict = self._apply_turn_rules(facts, mark, verdict, limits, now)
        if mark is not None:
            pair.remember(mark, verdict)
        return verdict

    def hear_bot(self, facts: Facts) -> None:
        room = self.rooms.get(room_key(facts))
        if room is not None and not is_notice(facts.text):
            room.hear_bot(facts, _mark(facts))

    def hear_own(self, facts: Facts, now: float) -> None:
        room = self.rooms.get(room_key(facts))
        if room is not None:
            room.hear_own(facts, _mark(facts), now, is_notice=is_notice(facts.text))

    def hear_person(self, facts: Facts, awaits_answer: bool) -> None:
        room = self.rooms.get(room_key(facts))
        if room is not None:
            room.hear_person(facts, _mark(facts), awaits_answer=awaits_answer)

    def release(self, key: Key, selection: Selection | StopId, now: float) -> int:
        """Lift one record's selected stops, and return how many."""
        record = self.table(key).get(key)
        found = () if record is None else exchanges_of(key, record, now)
        chosen = [release for exchange, release in found if selection.covers(exchange)]
        for release in chosen:
            release()
        return len(chosen)

    def table(self, key: Key) -> BoundedTable[Any, Any]:
        return self.pairs if is_pair(key) else self.rooms

    def adopt(self, key: Key, record: Record, now: float) -> None:
        """Take in a record that another process wrote, under a key that is not in use."""
        table = self.table(key)
        if table.add(key, record, now) and record.held_until > now:
            table.hold(key, now)

    def keep_stops(self, key: Key, ours: Any, now: float) -> None:
        """Carry the stops in `ours` over to the record that has taken its place, if one has."""
        table = self.table(key)
        if ours is None or ours.held_until <= now or (record := table.get(key)) is ours:
            return
        if record is None:
            self.adopt(key, ours, now)
        else:
            record.take_stops(ours)
            record.expires = max(record.expires, ours.expires)
            table.hold(key, now)

    def _judge_again(self, facts: Facts, verdict: Verdict, limits: Limits) -> Verdict:
        """A copy or an edit keeps its message's verdict. A copy may have a new text too."""
        self.hear_bot(facts)
        room = self.rooms.get(room_key(facts)) if facts.is_edit and verdict.allowed else None
        if room is not None and room.answers_every_edit(facts):
            return suppress(Reason.EDIT_LOOP, None, limits)
        return verdict

    def _apply_turn_rules(
        self, facts: Facts, mark: bytes | None, pair_verdict: Verdict, limits: Limits, now: float
    ) -> Verdict:
        key = room_key(facts)
        room = self.rooms.get(key)
        if pair_verdict is not ALLOWED:
            if room is not None:
                room.note_cut(facts)
            return pair_verdict
        if room is None:
            room = Room(limits)
            if not self.rooms.add(key, room, now):
                return UNTRACKED
        verdict = room.judge(facts, mark, limits, now)
        if room.held_until > now:
            self.rooms.hold(key, now)
        return verdict


def is_pair(key: Key) -> bool:
    return len(key) == 5


def room_key(facts: Facts) -> RoomKey:
    return facts.channel, facts.account, facts.conversation, facts.receiver


def _mark(facts: Facts) -> bytes | None:
    # Not hash(): that differs from one process to the next, and records may be shared.
    return crc32(facts.id.encode("utf-8", "surrogatepass")).to_bytes(MARK_BYTES) if facts.id else None

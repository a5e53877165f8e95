"""Format 1: the name that a record has on the server, and its bytes.

What a release stored must open in every later one, so the fields are listed here rather than taken from
the classes. Changing a list needs a new format, and a reader for this one.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import msgpack

from loopfuse.core.policy import Limits
from loopfuse.core.rules.habits import Habits
from loopfuse.core.rules.novelty import News, Said
from loopfuse.core.rules.pair import Pair
from loopfuse.core.rules.room import Room
from loopfuse.core.rules.speaker import Speaker
from loopfuse.core.rules.thread import Thread
from loopfuse.core.rules.trust import Trust
from loopfuse.core.state import Key, Record, is_pair
from loopfuse.core.verdict import Reason, Verdict

PREFIX = "loopfuse:1:"
STAMP_BYTES = 8  # a value starts with them, and they differ with each write
_REMEMBERED_DIGESTS = 4096

_Reader = Callable[[Any], Any]


class Layout:
    """An object as a list: first the fields that MessagePack gives back as they were, then the others."""

    def __init__(self, kind: type, plain: str, **readers: _Reader) -> None:
        self.kind = kind
        self.names = (*plain.split(), *readers)
        self.values_of = attrgetter(*self.names)
        self._readers = readers

    def __call__(self, values: tuple[Any, ...]) -> Any:
        fields = dict(zip(self.names, values, strict=True))
        for name, read in self._readers.items():
            if fields[name] is not None:
                fields[name] = read(fields[name])
        if self.kind in (Limits, Verdict):  # frozen, and stored only in part
            return self.kind(**fields)
        made: object = object.__new__(self.kind)
        for name, value in fields.items():
            setattr(made, name, value)
        return made


def _each(read: _Reader) -> _Reader:
    return lambda stored: {name: read(value) for name, value in stored.items()}


def _bit_set(stored: int | bytes) -> int:
    return stored if isinstance(stored, int) else int.from_bytes(stored)


# Only what status() shows: the rules are given each process's own settings.
_LIMITS = Layout(Limits, "max_events_per_window window_seconds max_bot_turns max_stale_turns dry_run")
_VERDICT = Layout(Verdict, "allowed retry_after dry_run exchange", reason=Reason)
_HABITS = Layout(Habits, "gaps lead longest part_gap parts recent shortest soonest total", wording=_bit_set)
_TRUST = Layout(
    Trust, "answers checks credit doubt heard is_feed longest_run proved_pace relapses was_proved"
)
_SAID = Layout(Said, "checksums in_order messages older")
_SPEAKER = Layout(
    Speaker,
    """sender place turns slight carried stale stopped_at answered_at debt owed at arrived mark added edited_at
    answered_edits in_backlog was_cut run is_open answered counts was_stale was_own own_at retries""",
    stop=Reason,
    refusal=Reason,
    news=News,
    earlier_news=News,
    own_wording=_bit_set,
    habits=_HABITS,
    trust=_TRUST,
)
_THREAD = Layout(
    Thread,
    """answered_at is_unanswered_opening person_waits post_times post_was_dated posted_at posts stale
    stray_post_at we_repeated we_work""",
    said=_SAID,
    speakers=_each(_SPEAKER),
)
_ROOM = Layout(Room, "expires held_until attended delay latest marks", limits=_LIMITS, threads=_each(_THREAD))
_PAIR = Layout(
    Pair,
    "expires held_until cooldown_ends latest marks",
    limits=_LIMITS,
    times=lambda times: array("d", times),
    refused=_each(_VERDICT),
)
LAYOUTS = (_PAIR, _ROOM, _THREAD, _SPEAKER, _SAID, _TRUST, _HABITS, _VERDICT, _LIMITS)


def _without_order(said: Said) -> object:
    if said.in_order:
        said.forget_order()
    return _SAID.values_of(said)


_WRITERS: dict[type, Callable[[Any], object]] = {
    **{layout.kind: layout.values_of for layout in LAYOUTS},
    Said: _without_order,
    array: array.tolist,
    int: lambda bits: bits.to_bytes((bits.bit_length() + 7) // 8),  # asked only for those over 64 bits
}


class Encoder:
    """Not thread-safe."""

    def __init__(self) -> None:
        packer = msgpack.Packer(
            default=lambda value: _WRITERS[type(value)](value), unicode_errors="surrogatepass"
        )
        self._pack: Callable[[object], bytes] = packer.pack
        self._digest = lru_cache(_REMEMBERED_DIGESTS)(self._compute_digest)

    def tag(self, key: Key) -> str:
        """What puts all of a conversation's keys in one Cluster slot, where one script can reach them."""
        return f"{{{self._digest(key[:3])}}}"

    def name(self, key: Key, tag: str | None = None) -> str:
        kind = "pair" if is_pair(key) else "turns"
        return f"{PREFIX}{tag or self.tag(key)}:{kind}:{self._digest(key[3:])}"

    def value(self, key: Key, record: Record, stamp: bytes) -> bytes:
        return stamp + self._pack((key, record))

    def _compute_digest(self, ids: tuple[str, ...]) -> str:
        return blake2b(self._pack(ids), digest_size=12).hexdigest()


def decode(value: bytes) -> tuple[Key, Record] | None:
    """None if something else wrote the value."""
    try:
        key, fields = msgpack.unpackb(
            value[STAMP_BYTES:], use_list=False, strict_map_key=False, unicode_errors="surrogatepass"
        )
        record: Record = (_PAIR if is_pair(key) else _ROOM)(fields)
    except (ValueError, TypeError, AttributeError):
        return None
    record.stamp = value[:STAMP_BYTES]
    return key, record

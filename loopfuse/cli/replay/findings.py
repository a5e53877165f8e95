"""What a replay found. Ids are the export's, and times are epoch seconds."""

from __future__ import annotations

from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from loopfuse.core.verdict import Reason

MAX_BROKEN_LISTED = 10_000
_MAX_WARNINGS, _MAX_NAME_CHARACTERS = 100, 80


class Place(NamedTuple):
    channel: str
    conversation: str


class Broken(NamedTuple):
    file: str
    line: int | None
    record: int | None  # its number in the file's list, from 1
    problem: str


@dataclass(slots=True, eq=False)
class Loop:
    place: Place
    rule: Reason  # the first to stop it
    start: float
    stopped_at: float
    end: float
    times: array[float] = field(default_factory=lambda: array("d"))  # of its messages, in no order
    bots: Counter[str] = field(default_factory=Counter)  # and their messages
    threads: dict[str | None, None] = field(default_factory=dict)
    suppressed: Counter[tuple[str, str]] = field(default_factory=Counter)  # by sender and receiver
    saved: int = 0
    could_be_feed: bool = False
    person_at: float = 0.0  # when a person had last spoken there, at its stop
    openers: Counter[str] = field(default_factory=Counter)  # how often each bot began it of its own accord

    def absorb(self, later: Loop) -> None:
        self.start, self.end = min(self.start, later.start), max(self.end, later.end)
        self.openers.update(later.openers)
        self.times += later.times
        self.bots.update(later.bots)
        self.threads |= later.threads
        self.suppressed.update(later.suppressed)
        self.saved += later.saved


@dataclass(slots=True)
class Feed:
    """A sender whose messages the guard would withhold, though no reply causes them."""

    place: Place
    sender: str
    messages: int  # all that it posted there
    receivers: dict[str, None] = field(default_factory=dict)
    withheld: Counter[Reason] = field(default_factory=Counter)


class Near(NamedTuple):
    """The most that one bot's messages used of one of another's limits."""

    place: Place
    thread: str | None
    sender: str
    receiver: str
    rule: Reason
    used: int
    limit: int
    at: float


@dataclass(slots=True)
class Findings:
    formats: dict[str, None] = field(default_factory=dict)
    messages: int = 0
    conversations: int = 0
    start: float | None = None
    end: float | None = None
    other_records: Counter[str] = field(default_factory=Counter)  # those that are no message, by kind
    bots: Counter[tuple[str, str]] = field(default_factory=Counter)  # by channel and id, with their messages
    names: dict[tuple[str, str], str] = field(default_factory=dict)  # by channel and id
    suppressed: int = 0
    loops: list[Loop] = field(default_factory=list)
    feeds: list[Feed] = field(default_factory=list)
    near: list[Near] = field(default_factory=list)
    broken: list[Broken] = field(default_factory=list)
    broken_count: int = 0
    warnings: dict[str, None] = field(default_factory=dict)

    def add_broken(self, broken: Broken) -> None:
        self.broken_count += 1
        if len(self.broken) < MAX_BROKEN_LISTED:
            self.broken.append(broken)

    def forget_records(self) -> None:
        """Before the same files are read again."""
        self.other_records.clear()
        self.broken, self.broken_count = [], 0

    def warn(self, problem: str) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings[problem] = None

    def label(self, channel: str, id: str) -> str:
        """A name is anyone's to take, so the id goes with it."""
        name = self.names.get((channel, id), id)
        return id if name == id else f"{name[:_MAX_NAME_CHARACTERS]} ({id})"

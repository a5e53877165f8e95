"""One room's messages, kept in columns because there may be millions, and put in order."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from sys import intern

from loopfuse.cli.replay.findings import Place
from loopfuse.core.facts import Facts
from loopfuse.core.policy import Limits


class History:
    """A message is an index into the columns. People's words are not kept, as the guard never reads them."""

    def __init__(self, first: Facts, limits: Sequence[Limits], marked_bots: Collection[str]) -> None:
        self.place = Place(first.channel, first.conversation)
        self.parent, self.is_direct = first.parent, first.is_direct
        self.accounts: dict[str, str] = {}  # of the receivers that the export names
        self.roots: dict[str, int] = {}  # the message that each thread starts from
        self.times = array("d")
        self.senders: list[str] = []
        self.is_bot = bytearray()
        self.threads: list[str | None] = []
        self.addressees: list[str] = []
        self.texts: list[str | None] = []
        self._ids: list[str | None] = []
        self._edits: dict[tuple[str | None, str], tuple[float, str | None]] = {}  # by id and sender
        self._limits = limits
        self._marked_bots = marked_bots
        self.known_senders: dict[tuple[str, bool], bool] = {}  # whether a bot, by id and the export's flag

    def add(self, facts: Facts, at: float) -> None:
        sender = intern(facts.sender)
        is_bot = self.known_senders.get((sender, facts.sender_is_bot))
        if is_bot is None:
            flagged = facts.sender_is_bot or sender in self._marked_bots
            is_bot = any(sender in each.exempt or each.is_bot(sender, flagged) for each in self._limits)
            self.known_senders[sender, facts.sender_is_bot] = is_bot
        if facts.is_edit:
            if at >= self._edits.get((facts.id, sender), (0.0,))[0]:
                self._edits[facts.id, sender] = at, facts.text
            return
        self.times.append(at)
        self.senders.append(sender)
        self.is_bot.append(is_bot)
        self.threads.append(facts.thread and intern(facts.thread))
        self.addressees.append(intern(facts.receiver))
        self.texts.append(facts.text if is_bot else None)
        self._ids.append(facts.id)

    def settle(self) -> int:
        """Sort by time, give each message its final text, and drop copies. Returns how many there were."""
        ids, senders, addressees = self._ids, self.senders, self.addressees
        kept, firsts = array("I"), dict[object, int]()
        for index in sorted(range(len(ids)), key=self.times.__getitem__):
            key = ids[index] or (senders[index], self.times[index], self.texts[index])
            first = firsts.setdefault(key, index)
            is_same_view = addressees[first] == addressees[index]
            # With no id, only a line for another receiver can be told to be the same message.
            if first == index or senders[first] != senders[index] or (is_same_view and not ids[index]):
                kept.append(index)
            elif addressees[first] == senders[first]:
                addressees[first] = addressees[index]
            elif not is_same_view and addressees[index] != senders[index]:
                addressees[first] = ""
        for (edited, sender), (_, text) in self._edits.items():
            original = firsts.get(edited)
            if original is not None and senders[original] == sender and self.is_bot[original]:
                self.texts[original] = text
        copies = len(ids) - len(kept)
        del firsts

        self.times = array("d", map(self.times.__getitem__, kept))
        self.is_bot = bytearray(map(self.is_bot.__getitem__, kept))
        self.senders = [senders[index] for index in kept]
        self.addressees = [addressees[index] for index in kept]
        self.threads = [self.threads[index] for index in kept]
        self.texts = [self.texts[index] for index in kept]
        threads = set(self.threads)
        self.roots = {root: n for n, index in enumerate(kept) if (root := ids[index]) and root in threads}
        self._ids, self._edits = [], {}
        return copies

    def bot_posts(self) -> Counter[str]:
        return Counter(sender for sender, is_bot in zip(self.senders, self.is_bot, strict=True) if is_bot)

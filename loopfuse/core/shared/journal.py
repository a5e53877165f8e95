"""What this process has done to its records that the server has not confirmed yet.

Rules run on the local records first, exactly as they do without a store. If another process turns out to
have written in the meantime, its records replace ours and the same calls run again on them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from loopfuse.core.shared.change import Change
from loopfuse.core.shared.records import STAMP_BYTES, Encoder, decode
from loopfuse.core.shared.server import Conflict, Group, Write
from loopfuse.core.state import Key, Record, State

_SHORTEST_LIFETIME_SECONDS, _LONGEST_LIFETIME_SECONDS = 1.0, 1e9  # the server refuses some beyond these


@dataclass(slots=True)
class Batch:
    """The changes to one conversation that are committed together."""

    changes: list[Change[Any]]
    has_conflicted: bool = False
    seen: dict[Key, bytes] = field(default_factory=dict)  # stamps from the last conflict
    sent: dict[Key, Record | None] = field(default_factory=dict)

    @property
    def keys(self) -> list[Key]:
        return list({key: None for change in self.changes for key in change.keys})


class Journal:
    """Not thread-safe: the store calls it under the guard's lock."""

    def __init__(self, state: State, encoder: Encoder) -> None:
        self.size = 0
        self._state = state
        self._encoder = encoder
        self._unsent: dict[Key, Batch] = {}
        self._sent: dict[Key, Batch] = {}

    def add(self, change: Change[Any]) -> None:
        self.size += 1
        conversation = change.keys[0][:3]
        if (batch := self._unsent.get(conversation)) is None:
            self._unsent[conversation] = Batch([change])
        else:
            batch.changes.append(change)

    def changes(self) -> list[Change[Any]]:
        batches = *self._sent.values(), *self._unsent.values()
        return [change for batch in batches for change in batch.changes]

    def clear(self) -> None:
        self._sent, self._unsent, self.size = {}, {}, 0

    def due(self, most: int) -> list[Key]:
        """The conversations that have waited longest."""
        # Half of a long line, so that those callers can work while the server handles the other half.
        return list(islice(self._unsent, min(most, max(most // 4, len(self._unsent) // 2))))

    def send(self, conversation: Key, stamp: bytes, now: float) -> Group:
        batch = self._sent[conversation] = self._unsent.pop(conversation)
        batch.sent = {key: self._state.table(key).get(key) for key in batch.keys}
        tag, writes = self._encoder.tag(conversation), []
        for key, record in batch.sent.items():
            name, seen = self._encoder.name(key, tag), batch.seen.get(key)
            if record is None:
                writes.append(Write(name, seen or b"", b"", 0))
                continue
            lifetime = min(max(record.expires - now, _SHORTEST_LIFETIME_SECONDS), _LONGEST_LIFETIME_SECONDS)
            value = self._encoder.value(key, record, stamp)
            writes.append(Write(name, seen or record.stamp, value, int(1000 * lifetime)))
        return Group(tag, writes, claims_turn=batch.has_conflicted)

    def settle(self, conversation: Key, stamp: bytes, conflict: Conflict, now: float) -> list[Change[Any]]:
        """Take the server's answer, and return the changes whose results now stand."""
        batch = self._sent.pop(conversation)
        if conflict:
            # A stopped loop must not keep the processes fighting over its record. One that may have won its
            # turn goes on, to give that up.
            may_give_way = not batch.has_conflicted and conversation not in self._unsent
            self._rebase(conversation, batch, conflict, now)
            if not (may_give_way and all(change.can_go_unwritten for change in batch.changes)):
                self._unsent[conversation] = batch
                return []
        else:
            for record in batch.sent.values():
                if record is not None:
                    record.stamp = stamp
        self.size -= len(batch.changes)
        for change in batch.changes:
            change.is_settled = True
        return batch.changes

    def _rebase(self, conversation: Key, batch: Batch, conflict: Conflict, now: float) -> None:
        """Take the server's records, and make the unconfirmed changes again on them."""
        if (later := self._unsent.pop(conversation, None)) is not None:
            batch.changes += later.changes
        for key in batch.keys:
            self._state.table(key).discard(key)
        batch.has_conflicted, batch.seen = True, {}
        for key, value in zip(batch.sent, conflict, strict=True):
            if value is not None:
                # Kept apart from the record, so that one that cannot be read or held is still written over.
                batch.seen[key] = value[:STAMP_BYTES]
                if (stored := decode(value)) is not None:
                    self._state.adopt(key, stored[1], now)
        for change in batch.changes:
            change.result = change.redo()

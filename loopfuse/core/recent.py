"""A set that forgets its oldest members."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable


class Recent:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._members: OrderedDict[Hashable, None] = OrderedDict()

    def __contains__(self, member: Hashable) -> bool:
        return member in self._members

    def discard(self, member: Hashable) -> None:
        self._members.pop(member, None)

    def add(self, member: Hashable) -> bool:
        """True if it was not there yet."""
        if member in self._members:
            return False
        self._members[member] = None
        if len(self._members) > self._capacity:
            self._members.popitem(last=False)
        return True

"""A mapping that cannot grow without end."""

from __future__ import annotations

from collections import OrderedDict
from typing import TypeVar

KeyT = TypeVar("KeyT")
ValueT = TypeVar("ValueT")


class Latest(OrderedDict[KeyT, ValueT]):
    """Keeps the `capacity` keys that were set most recently."""

    def __init__(self, capacity: int = 4096) -> None:
        super().__init__()
        self._capacity = capacity

    def __setitem__(self, key: KeyT, value: ValueT) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._capacity:
            self.popitem(last=False)

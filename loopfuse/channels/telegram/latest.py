"""A mapping that cannot grow without end."""

from __future__ import annotations

from collections import OrderedDict
from typing import TypeVar

ValueT = TypeVar("ValueT")

_SIZE = 4096


class Latest(OrderedDict[str, ValueT]):
    """Keeps the keys that were set most recently."""

    def __setitem__(self, key: str, value: ValueT) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > _SIZE:
            self.popitem(last=False)

"""The rule behind the write and session limiters: so many calls in a window that opens with the first."""

from __future__ import annotations


class Quota:
    __slots__ = ("expires", "held_until", "spent", "was_used")

    def __init__(self) -> None:
        self.spent, self.was_used = 0, False
        self.expires = self.held_until = float("-inf")

    def spend(self, now: float, seconds: float) -> int:
        """Count a call, and return how many the window now holds."""
        if now >= self.expires:
            self.spent, self.expires = 0, now + seconds
        self.spent += 1
        return self.spent

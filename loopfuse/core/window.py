"""A sliding window over event times."""

from __future__ import annotations

from array import array
from bisect import bisect_right


def new_window() -> array[float]:
    """Times in ascending order, packed: a quarter of the memory of a list."""
    return array("d")


def slide(times: array[float], now: float, seconds: float) -> int:
    """Drop the events that have left the window, as one exactly `seconds` old has, and count the rest."""
    if times and times[0] <= now - seconds:
        del times[: bisect_right(times, now - seconds)]
    return len(times)


def count(times: array[float], now: float, seconds: float) -> int:
    """What `slide` would return, changing nothing."""
    return len(times) - bisect_right(times, now - seconds)

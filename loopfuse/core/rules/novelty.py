"""Whether a message adds anything to what a thread has said lately."""

from __future__ import annotations

from enum import IntEnum

from loopfuse.core.rules.phrases import Phrases


class News(IntEnum):
    NONE = 0
    LITTLE = 1  # a few new words
    MUCH = 2  # a new sentence, or a new label


_SENTENCE_PHRASES = 12
_LONG_PHRASES = 20
_SENTENCE_LENGTHS = range(7, 60)

_FILTER_BYTES = 1024
_TWO_BITS = [(1 << one) | (1 << other) for one in range(8) for other in range(8)]
# A generation closes at whichever comes first: full enough to give false matches, or no longer recent.
_GENERATION_PHRASES = 400
_GENERATION_MESSAGES = 20
_EMPTY = bytes(_FILTER_BYTES)


class Said:
    """Two generations of a Bloom filter over phrases. No text can be read back from it."""

    __slots__ = ("messages", "older", "phrases", "recent")

    def __init__(self) -> None:
        self.recent = bytearray(_FILTER_BYTES)
        self.older: bytes | bytearray = _EMPTY
        self.phrases = self.messages = 0

    def absorb(self, message: Phrases) -> list[int]:
        """Remember a message, and return its phrases and labels that had not been said."""
        if self.phrases >= _GENERATION_PHRASES or self.messages >= _GENERATION_MESSAGES:
            self.older, self.recent = self.recent, bytearray(_FILTER_BYTES)
            self.phrases = self.messages = 0
        phrases, values, labels = message
        recent, older, new = self.recent, self.older, []
        for phrase in phrases + values + labels:
            slot, bits = phrase % _FILTER_BYTES, _TWO_BITS[phrase >> 26]
            if recent[slot] & bits != bits:
                recent[slot] |= bits
                if older[slot] & bits != bits:
                    new.append(phrase)
        self.phrases += len(phrases) + len(values)
        self.messages += 1
        return new


def weigh(new: list[int], message: Phrases) -> News:
    """How much a message says, given those of its phrases and labels that are new."""
    phrases, values, labels = message
    if not new:
        return News.NONE
    if labels and not set(labels).isdisjoint(new):
        return News.MUCH
    is_long = len(phrases) >= _LONG_PHRASES
    if 2 * len(new) > len(set(phrases)) + len(values) or _has_run(new, phrases, 4 if is_long else 6):
        return News.MUCH if is_long or len(new) >= _SENTENCE_PHRASES else News.LITTLE
    return News.NONE


def _has_run(new: list[int], phrases: list[int], length: int) -> bool:
    # Changes that are scattered through old text, as in a damaged echo or a filled-in notice, make no run.
    return len(new) >= length and b"\x01" * length in bytes(map(set(new).__contains__, phrases))


def fills_a_blank(new: list[int], message: Phrases) -> bool:
    """Whether a sentence that has been said before has a new word in it."""
    phrases = message[0]
    return len(phrases) in _SENTENCE_LENGTHS and 3 * len(new) <= len(phrases) and _has_run(new, phrases, 2)

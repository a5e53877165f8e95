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
# Changes that are scattered through old text, as in a damaged echo or a filled-in notice, make no run.
_RUN_IF_LONG, _RUN_IF_SHORT = 4, 6

# A generation closes at whichever comes first: full enough to give false matches, or no longer recent.
_GENERATION_PHRASES = 400
_GENERATION_MESSAGES = 20


class Said:
    """The checksums of two generations of messages."""

    __slots__ = ("checksums", "in_order", "messages", "older")

    def __init__(self) -> None:
        self.checksums = ""
        self.older = 0  # how many of them, at the start, are the older generation's
        self.in_order = 0  # how many, at the end, still stand in the order in which they were said
        self.messages = 0

    def absorb(self, message: Phrases, its_own: str = "") -> tuple[News, str]:
        """Remember a message. Returns how much it says, and the new checksums that show it.

        For an edit, `its_own` is what was returned for the version before, and counts as new again.
        """
        said = self.checksums
        if len(said) - self.older >= _GENERATION_PHRASES or self.messages >= _GENERATION_MESSAGES:
            said = said[self.older :]
            self.older, self.messages = len(said), 0
        phrases, values, labels = message
        self.checksums = f"{said}{phrases}{values}{labels}"
        self.in_order += len(self.checksums) - len(said)
        self.messages += 1
        for checksum in its_own:
            said = said.replace(checksum, "")

        is_long = len(phrases) >= _LONG_PHRASES
        new, run, has_run = "", 0, False
        for phrase in phrases:
            if phrase in said:
                run = 0
                continue
            new += phrase
            run += 1
            if is_long and run == _RUN_IF_LONG:
                return News.MUCH, new  # most real work ends here, after a few words
            has_run = has_run or run == _RUN_IF_SHORT
        new_labels = {label for label in labels if label not in said}
        new = "".join({*new, *new_labels, *(value for value in values if value not in said)})
        if new_labels:
            return News.MUCH, new
        if has_run or (new and 2 * len(new) > len(set(phrases)) + len(values)):
            return (News.MUCH if is_long or len(new) >= _SENTENCE_PHRASES else News.LITTLE), new
        return News.NONE, new

    def forget_order(self) -> None:
        """The rules have no use for it, and in order the checksums could be read back with a dictionary."""
        said, start = self.checksums, max(0, len(self.checksums) - self.in_order)
        middle = max(start, self.older)
        self.checksums = "".join([said[:start], *sorted(said[start:middle]), *sorted(said[middle:])])
        self.in_order = 0


def fills_a_blank(new: str, message: Phrases) -> bool:
    """Whether a sentence that has been said before has a new word in it, which makes two new phrases."""
    phrases = message[0]
    return (
        len(phrases) in _SENTENCE_LENGTHS
        and 2 <= len(new) <= len(phrases) / 3
        and b"\x01\x01" in bytes(map(new.__contains__, phrases))
    )

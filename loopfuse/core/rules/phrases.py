"""Turns text into checksums of its phrases, in any script and with no word list."""

from __future__ import annotations

import re
import string
import struct
import unicodedata
from codecs import utf_32_le_decode
from functools import lru_cache
from itertools import filterfalse
from zlib import crc32

Phrases = tuple[str, str, str]
"""A message's phrases, its values (numbers and ids) and its labels.

A phrase is two neighbouring words, where the edge of a clause counts as a word and emoji do not. Within
phrases, all values and labels read as the same word.

Each checksum is 15 bits, held as one character, because Python searches a string faster than anything else
that is as small.
"""
NO_PHRASES: Phrases = ("", "", "")

# What is new in a long message is at its start or, under a quotation, at its end.
_HEAD, _TAIL = 800, 400

CHECKSUMS = 1 << 15  # with twice as many, some would be surrogates
_CHECKSUM_BITS = CHECKSUMS - 1
# Those bits of every 32 in a number, for more words than a message can have. One character can fold to three.
_EACH_CHECKSUM = int.from_bytes(_CHECKSUM_BITS.to_bytes(4, "little") * 4 * (_HEAD + _TAIL), "little")

_BREAKS = b".,!?;:\n"
_JOINERS = b"'-_"  # removed, so that a UUID stays one token
_GAPS = bytes(c for c in range(128) if not chr(c).isalnum() and c not in _BREAKS + _JOINERS)
_ASCII = bytes.maketrans(
    string.ascii_uppercase.encode() + _BREAKS + _GAPS,
    string.ascii_lowercase.encode() + b"." * len(_BREAKS) + b" " * len(_GAPS),
)
_DIGITS = string.digits.encode()
_DIGIT = re.compile(rb"[0-9]")
_BREAK_IN_NUMBER = re.compile(rb"\.(?=[0-9])(?<=[0-9]\.)")
# A move or a grid cell, such as Nf3. Counters and ids outgrow this shape at once.
_LABEL = re.compile(rb"[a-z]{1,3}[0-9]")
# How Slack spells emoji.
_SHORTCODES = re.compile(r":(?<![\w:]:)(?:[a-z0-9_+'-]+::?)+(?!\w)")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^a-zA-Z]*")

# Scripts written without spaces, by the start of their characters' Unicode names, and a word's usual length.
_WORD_LENGTHS = {"CJK": 2, "HIRAGANA": 3, "KATAKANA": 3, "THAI": 5, "LAO": 5, "KHMER": 5, "MYANMAR": 5}
_MAX_CACHED_CHARACTERS = 50_000


class _Characters(dict[int, str]):
    """A `str.translate` table that does for any character what `_ASCII` does for ASCII."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        name = unicodedata.name(character, "")
        if code < 128:
            result = character
        elif category == "Nd":
            result = str(unicodedata.digit(character))
        elif category == "Cf" or character == "’" or name.startswith("VARIATION"):
            result = ""
        elif category[0] in "LM" and category != "Me":
            # Cutting after certain characters, not at fixed steps, gives the same words wherever a
            # sentence stands in a message.
            length = _WORD_LENGTHS.get(name.partition(" ")[0])
            ends_word = length is not None and crc32(character.encode()) % length == 0
            result = character + " " if ends_word else character.casefold()
        else:
            result = "." if category == "Po" and not name.startswith("TIBETAN MARK INTER") else " "
        if len(self) < _MAX_CACHED_CHARACTERS:
            self[code] = result
        return result


_CHARACTERS = _Characters()


def _fold(match: re.Match[str]) -> str:
    return match[0].translate(_CHARACTERS)


def phrases_of(text: str) -> Phrases:
    return _phrases_of(text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]}.{text[-_TAIL:]}")


# Each of a process's bots in a room asks about the same message, one after the other.
@lru_cache(maxsize=2)
def _phrases_of(text: str) -> Phrases:
    is_plain = text.isascii()
    if ":" in text and text.count(":") > 1:
        text, shortcodes = _SHORTCODES.subn(" ", text)
        is_plain = is_plain and not shortcodes
    if not is_plain:
        text = _BEYOND_ASCII.sub(_fold, text)
    data = text.encode().translate(_ASCII, _JOINERS)
    has_digits = len(data.translate(None, _DIGITS)) != len(data)
    if has_digits:
        data = _BREAK_IN_NUMBER.sub(b"", data)
    if not (data := data.rstrip(b". ")):
        return NO_PHRASES
    words = (b". %b ." % data.replace(b".", b" . ")).split()

    values = labels = ""
    if has_digits:
        position = -1
        for word in [*filter(_DIGIT.search, filterfalse(bytes.isalpha, words))]:
            if _LABEL.fullmatch(word):
                labels += chr(crc32(word) & _CHECKSUM_BITS)
            else:
                values += chr(crc32(word) & _CHECKSUM_BITS)
            position = words.index(word, position + 1)
            words[position] = b"0"
        if words.count(b".") + len(values) + len(labels) == len(words):
            # With no words around it, a number is what the message says. Beside an emoji it is a counter.
            return ("", "", values + labels) if labels or is_plain else NO_PHRASES
    return _neighbours(words), values, labels


def _neighbours(words: list[bytes]) -> str:
    """A checksum for each word and the next: the low half of one's CRC mixed with the high half of the other's."""
    # As one long number, so that no Python code runs for each word.
    crcs = int.from_bytes(struct.pack(f"<{len(words)}I", *map(crc32, words)), "little")
    mixed = (crcs ^ crcs >> 48) & _EACH_CHECKSUM
    return utf_32_le_decode(mixed.to_bytes(4 * len(words), "little"))[0][:-1]

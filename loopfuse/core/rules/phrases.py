"""Turns text into checksums of its phrases, in any script and with no word list."""

from __future__ import annotations

import re
import string
import unicodedata
from zlib import crc32

Phrases = tuple[list[int], list[int], list[int]]
"""A message's phrases, its values (numbers and ids) and its labels.

A phrase is two neighbouring words, where the edge of a clause counts as a word and emoji do not. Within
phrases, all values and labels read as the same word.
"""
NO_PHRASES: Phrases = ([], [], [])

# What is new in a long message is at its start or, under a quotation, at its end.
_HEAD, _TAIL = 800, 400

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
    if len(text) > _HEAD + _TAIL:
        text = f"{text[:_HEAD]}.{text[-_TAIL:]}"
    is_plain = text.isascii()
    if text.count(":") > 1:
        text, shortcodes = _SHORTCODES.subn(" ", text)
        is_plain = is_plain and not shortcodes
    if not is_plain:
        text = _BEYOND_ASCII.sub(_fold, text)
    data = text.encode().translate(_ASCII, _JOINERS)
    has_digits = len(data.translate(None, _DIGITS)) != len(data)
    if has_digits:
        data = _BREAK_IN_NUMBER.sub(b"", data)
    words = (b". %b ." % data.rstrip(b". ").replace(b".", b" . ")).split()

    values: list[int] = []
    labels: list[int] = []
    if has_digits:
        for position, word in enumerate(words):
            if not word.isalpha() and _DIGIT.search(word):
                (labels if _LABEL.fullmatch(word) else values).append(crc32(word))
                words[position] = b"0"
    if words.count(b".") + len(values) + len(labels) == len(words):
        # With no words around it, a number is what the message says. Beside an emoji it is a counter.
        return ([], [], values + labels) if labels or is_plain else NO_PHRASES
    return [*map(crc32, words[1:], map(crc32, words))], values, labels

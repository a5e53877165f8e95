"""Respells everyday JSON5 as JSON, because the json5 package takes seconds for what `json` reads at once."""

from __future__ import annotations

import re

# Both patterns step over strings. One left open, like a comment left open, is kept and runs to the end of
# the text, which keeps the time linear.
_STRING = r""" "(?:[^"\\]++|\\.)*+"? | '(?:[^'\\]++|\\.)*+'? """
_COMMENTS = re.compile(
    rf"{_STRING} | (?P<comment> //[^\n\r\u2028\u2029]* | /\*.*?\*/ ) | /\*.*", re.VERBOSE | re.DOTALL
)
_SPELLINGS = re.compile(
    rf"""
      '(?P<single_quoted> [^'"\\]*+ )'
    | {_STRING}
    | (?<![\w$]) (?P<bare_key> [A-Za-z_$][\w$]*+ ) (?=\s*+:)
    | [\[{{] \s*+ ,  # a comma with nothing before it is no trailing one
    | (?P<trailing_comma> , ) (?=\s*+[\]}}])
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def as_plain_json(text: str) -> str:
    """Rarer spellings, such as `0x1f`, are left as they are and so are mistakes: `json` refuses both."""
    return _SPELLINGS.sub(_respelt, _COMMENTS.sub(lambda found: " " if found["comment"] else found[0], text))


def _respelt(found: re.Match[str]) -> str:
    if found.lastgroup is None:
        return found[0]
    return "" if found.lastgroup == "trailing_comma" else f'"{found[found.lastgroup]}"'

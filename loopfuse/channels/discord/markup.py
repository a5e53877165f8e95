"""Discord reads every message as Markdown. These turn plain text into that, and back."""

from __future__ import annotations

import re

# A link is left alone, because a backslash would become part of its address.
_MARKUP = re.compile(
    r"(?P<link>https?://[^\s<>\\`\[\]*|]+)"
    r"|(?P<lead>^ *(?=[#>-])|^ *\d+(?=\.\s))?(?P<sign>(?(lead).|[\\*_~|`\[<]))",
    re.MULTILINE,
)
_ESCAPED = re.compile(r"(?P<code>```.*?```|`[^`]+`)|\\(?P<sign>[\\*_~|`\[<#>.-])", re.DOTALL)


def escape(text: str) -> str:
    """What to post so that readers see exactly `text`."""
    return _MARKUP.sub(lambda found: found["link"] or f"{found['lead'] or ''}\\{found['sign']}", text)


def unescape(content: str) -> str:
    """Without the backslashes that readers do not see. Inside code they do see them."""
    return _ESCAPED.sub(lambda found: found["code"] or found["sign"], content)

"""The line that `notice: true` posts, and how every loopfuse bot knows one when it hears it."""

from __future__ import annotations

from loopfuse.core.verdict import Reason, Verdict

# Letters and spaces only, so that no platform's escaping or markup changes it.
_SIGNATURE = "loopfuse paused a bot exchange here"
# Room for a bridge's prefix, but not for real work that quotes a notice further down.
_SIGNATURE_WITHIN = 100


def notice_for(verdict: Verdict) -> str:
    if verdict.reason is Reason.PAIR_WINDOW:
        return f"{_SIGNATURE} because it was too fast. It may resume in {verdict.retry_after:g} s."
    return f"{_SIGNATURE} because it looks like a loop. A message from a person in this thread resumes it."


def is_notice(text: str | None) -> bool:
    return text is not None and _SIGNATURE in text[:_SIGNATURE_WITHIN]

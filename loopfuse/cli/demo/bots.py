"""The demo's bots, by account name."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from loopfuse.core.facts import Facts
from loopfuse.core.reply import Reply

Bot = Callable[[Facts], Reply]

_REVIEW = (
    "The first draft of the export job is ready for you.",
    "Dates come out in local time. Could they be UTC?",
    "Fixed, and I added a test around midnight.",
    "A large account would not fit in memory like this.",
    "Rows now stream to disk, a thousand per batch.",
    "What happens when the upload fails halfway through?",
    "We resume from whichever chunk was confirmed last.",
    "Customers' email addresses still appear in debug logs.",
    "Good catch: only their ids get written there now.",
    "One migration lacks an index on created_at.",
    "Added concurrently, so no table will lock.",
    "Please mention the new flag in our release notes.",
    "See the paragraph under Reporting, with an example.",
)


def ticket_bots() -> dict[str, Bot]:
    """A ticket bot and an out-of-office bot set each other off."""
    tickets = itertools.count(101)

    def helpdesk(heard: Facts) -> Reply:
        if "status" in (heard.text or ""):
            return Reply("Still here. Your printer is next in line.", (heard.sender,))
        return Reply(f"Ticket #{next(tickets)} opened. Can you take it?", ("autoreply",))

    def autoreply(heard: Facts) -> Reply:
        subject = (heard.text or "").partition(".")[0]
        return Reply(f"Re: {subject}. I am away today.", (heard.sender,))

    return {"helpdesk": helpdesk, "autoreply": autoreply}


def polite_bots() -> dict[str, Bot]:
    """Two assistants thank each other for ever."""
    lines = {
        "planner": itertools.cycle(
            ["Thanks! All set.", "Great, thanks. Standing by.", "Thanks! Standing by."]
        ),
        "coder": itertools.cycle(["Done. All set here.", "Great. Standing by.", "Thanks! All set here."]),
    }

    def assistant(heard: Facts) -> Reply:
        if not heard.sender_is_bot:
            return Reply("Please fix the login page.", ("coder",))
        return Reply(next(lines[heard.account]), (heard.sender,))

    return dict.fromkeys(lines, assistant)


def working_bots() -> dict[str, Bot]:
    """An author and a reviewer get real work done, and then report to maya."""
    following = dict(itertools.pairwise(_REVIEW))

    def colleague(heard: Facts) -> Reply:
        if not heard.sender_is_bot:
            return Reply(_REVIEW[0], ("reviewer",))
        if heard.text in following:
            return Reply(following[heard.text], (heard.sender,))
        return Reply("Approved. It is yours to merge.", ("maya",))

    return {"author": colleague, "reviewer": colleague}
